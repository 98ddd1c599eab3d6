"""URLs as vendors print them, and poolers."""

import asyncio
import socket
from urllib.parse import parse_qs, urlsplit

import pytest
from sqlalchemy import text

from app.core.db import postgres_url
from app.core.db.postgres_connector import Connector
from app.core.errors import SetupError
from app.core.settings import Settings
from app.main import open_storage
from tests.support.databases import needs_postgres
from tests.support.http import bind_loopback, free_port
from tests.support.obedient_model import obey, orders
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres_proxy import postgres_proxy
from tests.support.tls import trusted_for

NOTE = {"key": "k", "text": "t"}


@pytest.fixture
def url(deployment):
    return deployment.environ["DEPUTIZE_DATABASE_URL"]


async def ask(deployment, url, query="SELECT 1"):
    async with open_storage(Settings.load(deployment.variables(database_url=url))) as services:
        return await services.db.read(lambda session: session.scalar(text(query)))


@pytest.mark.parametrize(
    ("query", "mode"),
    [
        ("sslmode=require&channel_binding=require", "verify-full"),
        ("sslmode=require&channel_binding=prefer", "require"),
        ("sslrootcert=system", "verify-full"),
        ("sslaccept=strict", "verify-full"),
        ("ssl=true", "require"),
        ("requiressl=1&sslmode=prefer", "require"),
        ("ssl=true&sslmode=verify-ca", "verify-ca"),
        ("sslmode=no-verify", "require"),
    ],
)
def test_the_strictest_tls_that_is_asked_for_holds(query, mode):
    [dsn] = postgres_url.parse(f"postgres://u:p@db/x?{query}").dsns
    assert parse_qs(urlsplit(dsn).query)["sslmode"] == [mode]


@pytest.mark.parametrize(
    "query",
    [
        "gssencmode=require",
        "require_auth=scram-sha-256",
        "channel_binding=required",
        "sslmode=disable&channel_binding=require",
        "connect_timeout=10s",
        "port=1,2,3&host=a,b",
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(query):
    with pytest.raises(SetupError, match=f"DEPUTIZE_DATABASE_URL.*{query.partition('=')[0]}") as refusal:
        postgres_url.parse(f"postgres://u:hunter2@/x?{query}")
    assert "hunter2" not in str(refusal.value)


@needs_postgres
async def test_libpqs_and_vendors_parameters_start_and_take_effect(deployment, url):
    query = (
        "connect_timeout=10&sslmode=prefer&channel_binding=prefer&gssencmode=disable&application_name=a%20b+c"
        "&options=-c%20work_mem%3D5MB&keepalives=1&keepalives_idle=77&client_encoding=utf8&pgbouncer=true"
        "&connection_limit=1&schema=public&supa=base-pooler.x&target_session_attrs=read-write&sslcert=&"
    )
    settings = "SELECT current_setting('application_name') || ' ' || current_setting('work_mem')"
    assert await ask(deployment, f"{url}?{query}", settings) == "a b+c 5MB"

    connection = await Connector(f"{url}?{query}", timeout=30).connect()
    assert connection.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 77
    await connection.close()


@needs_postgres
@pytest.mark.parametrize(("query", "named"), [("sslmdoe=require", "sslmdoe"), ("sslmode=requir", "sslmode")])
async def test_a_misspelt_parameter_stops_the_start(deployment, url, query, named):
    with pytest.raises(SetupError, match=named):
        await ask(deployment, f"{url}?{query}")


@needs_postgres
@pytest.mark.parametrize("form", ["postgres@{pairs}{path}?", "postgres@{path}?host={hosts}&port={ports}&"])
async def test_hosts_that_are_down_or_silent_are_passed_over(deployment, url, form):
    with bind_loopback() as silent:
        silent.listen()
        ports = [free_port(), silent.getsockname()[1], urlsplit(url).port]
        listed = form.format(
            pairs=",".join(f"127.0.0.1:{port}" for port in ports),
            hosts=",".join(["127.0.0.1"] * 3),
            ports=",".join(map(str, ports)),
            path=urlsplit(url).path,
        )
        assert await ask(deployment, f"postgresql://{listed}connect_timeout=2") == 1


@needs_postgres
async def test_channel_binding_starts_only_on_a_trusted_certificate(deployment, url, tmp_path):
    query = "?sslmode=require&channel_binding=require"
    with pytest.raises(SetupError, match="SSL"):
        await ask(deployment, url + query)
    with trusted_for("localhost", tmp_path):
        pem = (tmp_path / "trusted.pem").read_text()
        tls = {"client_tls_sslmode": "require", "client_tls_key_file": "tls.pem", "client_tls_cert_file": "tls.pem"}
        async with pgbouncer(url, files={"tls.pem": pem}, **tls) as pooled:
            assert await ask(deployment, pooled.replace("127.0.0.1", "localhost") + query) == 1
            with pytest.raises(SetupError, match=r"not trusted.*channel_binding.*sslrootcert"):
                await ask(deployment, pooled + query)


@needs_postgres
async def test_a_direct_connection_keeps_its_prepared_statements(deployment, url):
    assert await ask(deployment, url, "SELECT count(*) FROM pg_prepared_statements") > 0


@needs_postgres
@pytest.mark.parametrize("mode", ["session", "transaction"])
@pytest.mark.empty_database
async def test_the_service_migrates_and_works_through_pgbouncer(deployment, url, vendor, model, mode):
    async with (
        pgbouncer(url, mode) as pooled,
        postgres_proxy(pooled) as proxy,
        deployment.running(database_url=proxy.url) as service,
    ):
        users = [service.admin.as_user() for _ in range(4)]

        async def work(user):
            await user.connect(vendor.url)
            await user.allow("notes.write_note")
            calls = await asyncio.gather(*(user.call("notes.write_note", NOTE) for _ in range(5)))
            assert {call["status"] for call in calls} == {"succeeded"}
            assert len(await user.list("/v1/calls")) == 5

        await asyncio.gather(*map(work, users))
        model.respond = obey
        assert (await users[0].run(orders(("notes__write_note", NOTE))))["status"] == "completed"

        counts = []
        for _ in range(15):
            before = proxy.round_trips
            await users[1].call("notes.write_note", NOTE)
            counts.append(proxy.round_trips - before)
        assert min(counts) == 2, counts
        assert len(vendor.calls) == 36
        assert (await service.admin.post("/v1/ledger/verify"))["intact"]


@needs_postgres
async def test_pgbouncer_adds_no_statement_of_its_own(url):
    async with postgres_proxy(url) as proxy, pgbouncer(proxy.url) as pooled:
        connection = await Connector(pooled, timeout=30).connect()
        before = proxy.round_trips
        for _ in range(10):
            await connection.execute("SELECT 1")
        await connection.close()
        assert proxy.round_trips - before == 10
