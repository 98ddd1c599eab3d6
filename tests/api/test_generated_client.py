"""openapi-python-client, on its default settings. frontend/scripts/client.js checks openapi-typescript."""

import asyncio
import json
import os
import re
from pathlib import Path

import jsonschema_rs
import pytest

from app.api.application import ROUTERS, describe
from app.api.routes.events import EVENT_TYPES
from tests.providers import Call, Say
from tests.support.deployment import clean_environ

GENERATOR = Path(__file__).parents[2] / ".tools/openapi-python-client/bin"
PROGRAM = Path(__file__).with_name("generated_client_program.txt")


@pytest.fixture(scope="module")
def spec():
    return describe(ROUTERS).openapi()


async def output_of(program, *arguments, cwd):
    assert GENERATOR.exists(), "Run `make test-clients`."
    environ = clean_environ() | {
        "PATH": f"{GENERATOR}{os.pathsep}{os.environ['PATH']}"
    }  # It formats with its own ruff.
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(GENERATOR / program, *arguments, cwd=cwd, env=environ, **pipes)
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0, output
    return output


async def test_a_generated_client_is_whole_and_reads_a_live_service(service, user, notes, model, tmp_path):
    spec = await user.get("/openapi.json")
    (tmp_path / "openapi.json").write_text(json.dumps(spec))

    await output_of("openapi-python-client", "generate", "--path=openapi.json", "--fail-on-warning", cwd=tmp_path)

    package = tmp_path / "deputize-client/deputize_client"
    classes = set(re.findall(r'^    "(\w+)",$', (package / "models/__init__.py").read_text(), re.MULTILINE))
    assert set(spec["components"]["schemas"]) - classes == {"Event"}  # A union, which gets no class.
    assert {name for name in classes if "ProblemDocument" in name} == {"ProblemDocument"}
    operations = [each["operationId"] for methods in spec["paths"].values() for each in methods.values()]
    assert sorted(file.stem for file in package.glob("api/*/[a-z]*.py")) == sorted(set(operations))

    model.script(Say("Done."))
    key = (await user.post("/v1/keys", {}))["key"]
    read = json.loads(await output_of("python", "-c", PROGRAM.read_text(), service.url, key, cwd=package.parent))

    assert read == {
        "agent": ["AgentDetail", "Keeps notes.", 2],
        "run": ["RunPublic", "completed", "Done.", 1],
        "found": {"7": [True], "8": []},
        "last_event": "Done.",
        "error": ["ProblemDocument", "not_found"],
        "has_tool": True,
        "requests": 1,
        "has_ledger": True,
    }


def test_a_request_needs_little_and_a_reply_has_everything(spec):
    schemas = spec["components"]["schemas"]

    assert schemas["RunCreate"]["required"] == ["input"]
    assert "required" not in schemas["Budget"]
    for name in ("RunPublic", "RunPage", "Wait", "Usage", "BudgetOutput"):
        assert schemas[name]["required"] == list(schemas[name]["properties"])
    assert "day" not in schemas["UsageGroup"]["required"]
    assert [name for name in schemas if not name.isalnum()] == []


async def test_real_events_fit_the_union_that_their_type_names(spec, user, notes, model):
    mapping = spec["components"]["schemas"]["Event"]["discriminator"]["mapping"]
    assert set(mapping) == {each.type for each in EVENT_TYPES}
    model.script(Call("notes__write_note", {"key": "a", "text": "b"}), Say("Done."))
    run = await user.run()
    await user.approve(run["waiting_on"][0]["approval_id"])

    events = await user.events(run)

    assert len({event["type"] for event in events}) >= 8
    for event in events:
        jsonschema_rs.validate({"$ref": mapping[event["type"]], "components": spec["components"]}, event)
