import json
import subprocess
import sys
import tracemalloc

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from typer.testing import CliRunner

from app.cli.commands.ledger import group
from app.core.errors import SetupError
from app.ledger.format import NO_HASH, Signer, fingerprint
from tests.ledger.helpers import chain_of, download, entries_in, new_owner, public_keys, record, save, save_keys
from tests.support.deployment import COMMAND, clean_environ

pytestmark = pytest.mark.one_database


@pytest.fixture
def files(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [
        save(tmp_path / "export.jsonl", sample.lines),
        save_keys(tmp_path / "keys.json", sample.keys),
        save(tmp_path / "saved.jsonl", sample.saved),
    ]


def verify(*options):
    return CliRunner().invoke(
        group, ["verify", "export.jsonl", "--keys", "keys.json", *options], catch_exceptions=False
    )


def test_the_installed_command_exits_with_0_1_or_2_whatever_the_settings(sample, files):
    def run(name):
        environ = clean_environ() | {"DEPUTIZE_DATABASE_URL": "nonsense"}
        command = [COMMAND, "ledger", "verify", name, "--keys", "keys.json"]
        return subprocess.run(command, env=environ, capture_output=True, text=True, check=False)

    save(files[0].with_name("cut.jsonl"), sample.lines[:-2])
    intact, cut, absent = run("export.jsonl"), run("cut.jsonl"), run("absent.jsonl")

    assert (intact.returncode, cut.returncode, absent.returncode) == (0, 1, 2)
    assert f"Intact. Entries: {len(entries_in(sample.lines))}. Chains: 4." in intact.stdout
    assert f"missing tail at chain {chain_of(sample.second)}, step 4" in cut.stdout
    assert "Cannot read absent.jsonl" in absent.stderr


def test_verifying_loads_no_database_or_web_framework():
    program = "import sys, app.cli.commands.ledger, app.ledger.verification; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()

    assert {"sqlalchemy", "fastapi", "pydantic"}.isdisjoint(loaded)


def test_the_json_verdict_names_the_line(sample, files):
    save(files[0], [sample.lines[0], "", sample.lines[1] | {"actor": "someone else"}, *sample.lines[2:]])

    result = verify("--json")

    fault = json.loads(result.stdout)["fault"]
    assert (result.exit_code, fault["reason"], fault["step"], fault["line"]) == (1, "changed_content", 1, 3)


def indented(text):
    return "".join(f"{json.dumps(json.loads(line), indent=2, ensure_ascii=False)}\n" for line in text.splitlines())


SAVED_AS = {
    "with a BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "in UTF-16 with no BOM": lambda text: text.encode("utf-16-be"),
    "with CR alone": lambda text: text.replace("\n", "\r").encode(),
    "with no last newline": lambda text: text.rstrip().encode(),
    "with blank lines and Ctrl-Z": lambda text: f"\n{text}".replace("\n", " \n\n").encode() + b"\x1a",
    "by jq": lambda text: indented(text).encode(),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_files_verify_however_they_were_saved(files, how):
    for path in files:
        path.write_bytes(SAVED_AS[how](path.read_text()))

    result = verify("--checkpoint", "saved.jsonl", "--json")

    assert (result.exit_code, json.loads(result.stdout)["saved_heads"]) == (0, 4)


@pytest.mark.parametrize("which", range(3))
def test_a_saved_error_reply_is_a_usage_error_and_not_tampering(files, which):
    save(files[which], [{"status": 401, "code": "unauthenticated", "detail": "Send your key."}])

    with pytest.raises(SetupError, match=files[which].name):
        verify("--checkpoint", "saved.jsonl")


async def test_a_checkpoint_that_says_nothing_of_the_export_is_not_a_pass(service, admin, files):
    other = new_owner()
    await record(service.services, other)
    save(files[2], await download(admin, "checkpoint", user=other.user))
    save_keys(files[1], await public_keys(admin))

    with pytest.raises(SetupError, match="no head"):
        verify("--checkpoint", "saved.jsonl")


def long_export(signer, length):
    shared = {"series": "cp_1", "time": "", "part": 1, "scope": {"user_id": None, "team_id": None}}
    span = {"chain": "deployment", "first_step": 1, "prev_hash": NO_HASH, "last_step": length}
    yield signer.sign("checkpoint", shared | {"position": "opening", "spans": [span]})
    entry = {"hash": NO_HASH}
    for step in range(1, length + 1):
        fields = {"chain": "deployment", "step": step, "prev_hash": entry["hash"], "kind": "a", "payload": "x" * 5000}
        yield (entry := signer.sign("entry", fields))
    yield signer.sign("checkpoint", shared | {"position": "closing", "last": True, "heads": [entry]})


def test_memory_does_not_grow_with_the_export(files):
    private_key = Ed25519PrivateKey.generate()
    public_key = private_key.public_key().public_bytes_raw().hex()
    save_keys(files[1], {"": public_key})
    peaks = []
    for length in (10, 10, 1000):  # The first pays for the imports.
        save(files[0], long_export(Signer(fingerprint("lk", public_key), private_key), length))
        tracemalloc.start()
        try:
            assert verify().exit_code == 0
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()

    assert peaks[2] - peaks[1] < files[0].stat().st_size / 10
