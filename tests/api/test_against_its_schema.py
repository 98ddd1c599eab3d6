"""Schemathesis over the whole API: no 500, and no reply that breaks its schema. FUZZ_EXAMPLES makes it longer."""

import asyncio
import os
import socket
import sys
from pathlib import Path

import pytest

from app.core.outbound.dialer import Dialer
from tests.providers import Say
from tests.support.client import ADMIN_KEY

EXAMPLES = os.environ.get("FUZZ_EXAMPLES", "4")
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


@pytest.fixture
def confined(monkeypatch, vendor):
    """Generated URLs may name any host, so nothing but the vendor is ever looked up or dialled."""

    async def only_the_vendor(self, destination):
        if (destination.host, destination.port) != ("127.0.0.1", vendor.port):
            raise socket.gaierror(socket.EAI_NONAME, "the name does not resolve")
        return ["127.0.0.1"]

    monkeypatch.setattr(Dialer, "_checked_addresses", only_the_vendor)


@pytest.mark.fuzz
@pytest.mark.timeout(3000)
@pytest.mark.parametrize("as_user", [True, False], ids=["user", "admin"])
async def test_generated_requests_find_no_fault(confined, deployment, vendor, model, tmp_path, as_user):
    service = await deployment.start(allow_hosts=f"127.0.0.1:{vendor.port}")
    user = service.admin.as_user("fuzzed")
    model.respond = lambda request: Say("Done.")
    connection, run = await user.connect(vendor.url), await user.run()
    call = await user.call("notes.write_note", {"key": "a", "text": "b"})
    real_ids = {
        "connections": connection["id"],
        "runs": run["id"],
        "sessions": run["session_id"],
        "calls": call["id"],
        "approvals": call["approval_id"],
    }
    (tmp_path / "schemathesis.toml").write_text(
        "".join(
            f'[[operations]]\ninclude-path-regex = "^/v1/{noun}/.id./"\nparameters = {{ "path.id" = "{id}" }}\n'
            for noun, id in real_ids.items()
        )
    )

    fuzzer = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("schemathesis"),
        *("run", f"{service.url}/openapi.json", f"--checks={CHECKS}", f"--max-examples={EXAMPLES}", "--seed=1"),
        *("--phases=fuzzing", "--suppress-health-check=all", "--generation-database=none", "--no-color"),
        *("--request-timeout=70", "--max-redirects=0", "--exclude-path=/v1/events"),  # That stream never ends.
        *("-H", f"Authorization: Bearer {ADMIN_KEY}", *(["-H", "Deputize-User: fuzzed"] if as_user else [])),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )
    report = (await fuzzer.communicate())[0].decode()

    print(report)
    assert fuzzer.returncode == 0
