import json
import sqlite3
from contextlib import closing

from tests.support.databases import needs_postgres, new_encryption_key
from tests.support.http import bind_loopback
from tests.support.mail_server import mail_server
from tests.support.redis_server import needs_redis, redis_server
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth


async def run_doctor(terminal, expect):
    report = (await terminal("doctor", "--json", expect=expect)).json
    return {check["name"]: f"{check['status']}: {check['detail']}" for check in report["checks"]}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_doctor_creates_no_files_before_the_first_start(offline):
    found = await run_doctor(offline, 0)
    assert found["migrations"].startswith("warning")
    assert "ANTHROPIC_API_KEY" in found["providers"]
    assert not offline.data.exists()


async def test_a_deployment_is_checked_while_it_runs_and_after(offline, deployment):
    offline.export(**deployment.variables())
    async with deployment.running():
        assert (await run_doctor(offline, 0))["keys"].endswith("They open the database.")
    before = contents(deployment.folder / "data")
    found = await run_doctor(offline, 0)
    assert [found[name][:2] for name in ("database", "migrations", "keys", "providers")] == ["ok"] * 4

    offline.export(DEPUTIZE_ENCRYPTION_KEYS=new_encryption_key())
    assert "do not fit this database" in (await run_doctor(offline, 1))["keys"]
    assert contents(deployment.folder / "data") == before


async def test_the_mail_server_is_tried_and_sent_nothing(offline, deployment):
    offline.export(**deployment.variables())
    async with mail_server() as mailbox:
        offline.export(DEPUTIZE_SMTP_URL=mailbox.settings["smtp_url"], DEPUTIZE_MAIL_FROM="agents@example.com")
        assert (await run_doctor(offline, 0))["mail"].endswith("takes mail from agents@example.com.")
        offline.export(DEPUTIZE_SMTP_URL=f"smtp://me:hunter2@127.0.0.1:{mailbox.port}")
        found = await run_doctor(offline, 1)
    assert "DEPUTIZE_SMTP_URL" in found["mail"]
    assert "hunter2" not in json.dumps(found)
    assert mailbox.recipients_tried == []


async def test_every_fault_is_reported_with_its_fix(offline):
    offline.data.mkdir()
    (offline.data / "deputize.db").write_text("not a database " * 100)
    (offline.project / "bad.toml").write_text("[servers.wiki]\nuri = 1")
    with bind_loopback() as closed:
        redis = f"redis://:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        offline.export(DEPUTIZE_CONFIG="bad.toml", DEPUTIZE_REDIS_URL=redis, DEPUTIZE_DEFAULT_MODEL="openai:gpt")
        found = await run_doctor(offline, 1)
    fixes = {"config": "servers.wiki", "database": "backup", "queue": "REDIS_URL", "providers": "OPENAI_API_KEY"}
    for name, fix in fixes.items():
        assert found[name].startswith("failed")
        assert fix in found[name]
    assert "hunter2" not in json.dumps(found)

    offline.export(DEPUTIZE_LEASE_SECONDS="soon")
    assert "DEPUTIZE_LEASE_SECONDS" in (await offline("doctor", expect=1)).out


@needs_redis
async def test_a_redis_that_answers_but_takes_no_writes_fails_the_check(offline):
    async with redis_server() as redis:
        offline.export(DEPUTIZE_REDIS_URL=redis.url)
        assert (await run_doctor(offline, 0))["queue"].startswith("ok")
        await redis.tell("CONFIG", "SET", "maxmemory", 1)
        assert "maxmemory" in (await run_doctor(offline, 1))["queue"]
        await redis.tell("REPLICAOF", "127.0.0.1", redis.port)
        await redis.tell("CONFIG", "SET", "maxmemory", 0)
        assert "Name the primary" in (await run_doctor(offline, 1))["queue"]


async def test_a_newer_schema_is_named_even_if_its_tables_differ(offline):
    offline.data.mkdir()
    with closing(sqlite3.connect(offline.data / "deputize.db")) as database:
        database.executescript("CREATE TABLE alembic_version AS SELECT '9999' AS version_num")
    assert "newer Deputize" in (await run_doctor(offline, 1))["migrations"]


@needs_postgres
async def test_a_missing_postgres_database_is_named(offline, deployment):
    offline.export(**deployment.variables(database_url=deployment.environ["DEPUTIZE_DATABASE_URL"] + "_gone"))
    assert "does not exist" in (await run_doctor(offline, 1))["database"]


async def test_a_server_is_inspected_with_no_service(offline):
    async with Vendor(auth=OAuth()) as vendor:
        assert "would help: DEPUTIZE_ALLOW_HOSTS" in (await offline("doctor", vendor.url, expect=1)).out
        offline.export(DEPUTIZE_ALLOW_HOSTS="127.0.0.1")
        assert (await offline("doctor", vendor.url, "--json")).json["client"] == "dynamic"
        vendor.auth.metadata = {"code_challenge_methods_supported": None}
        assert "would help: assume_pkce" in (await offline("doctor", vendor.url, expect=1)).out
        vendor.auth.metadata_at = None
        assert f"Tried {vendor.origin}/.well-known/" in (await offline("doctor", vendor.url, expect=1)).out
    assert vendor.auth.registrations == []
    assert not offline.data.exists()


async def test_a_misspelt_setting_is_named_and_other_programs_variables_are_not(offline):
    offline.export(DEPUTIZE_LISTED_SERVER_ONLY="true", DEPUTIZE_SERVICE_HOST="10.0.0.1", DEPUTIZE_USER="ada")
    assert (await run_doctor(offline, 0))["settings"] == (
        "warning: DEPUTIZE_LISTED_SERVER_ONLY is not a setting, and is ignored. "
        "Did you mean DEPUTIZE_LISTED_SERVERS_ONLY?"
    )


async def test_rotating_keys_in_a_folder_with_no_database_makes_none(offline):
    (offline.data / "demo").mkdir(parents=True)
    assert "There is no database" in (await offline("rotate-keys", expect=2)).err
    assert contents(offline.data) == {}


async def test_the_version_matches_the_openapi_document(offline, admin):
    assert (await offline("--version")).out == f"deputize {(await admin.get('/openapi.json'))['info']['version']}\n"
