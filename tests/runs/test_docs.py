"""Runs the examples of docs/agents.md, in order."""

import asyncio
import json
import re
from pathlib import Path

import pytest

from tests.interop.processes import HERE, NODE
from tests.providers import Call, Say
from tests.runs.helpers import WRITE
from tests.support.client import ADMIN_KEY

pytestmark = pytest.mark.one_database

PAGE = (Path(__file__).parents[2] / "docs" / "agents.md").read_text(encoding="utf-8")
FIRST_TURNS = {
    "Save a note that says hello.": WRITE,
    "Count my notes.": Say('{"count": 1}'),
    "Where am I?": Call("locate"),
    "Pick a colour with me.": Call("ask_user", {"question": "Which colour?"}),
    "Have my note reviewed.": Call("delegate", {"agent": "reviewer", "task": "Review it."}),
    "Review it.": Say("No mistakes."),
}


def respond(request):
    return Say("Done.") if request.tool_results else FIRST_TURNS[request.messages[0].text]


def examples(language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL))


async def test_the_python_examples_run(deployment, vendor, model, monkeypatch):
    service = await deployment.start(config='[servers.crm]\nurl = "https://crm.example.com/mcp"')
    user = service.admin.as_user()
    await user.connect(vendor.url)
    model.respond = respond
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    names = {"URL": service.url, "KEY": ADMIN_KEY, "USER": user.name}

    try:
        await asyncio.to_thread(exec, examples("python"), names)
    finally:
        names["api"].close()

    assert {request.messages[0].text for request in model.requests} == set(FIRST_TURNS)


async def test_the_agui_example_runs(service, user, notes, model):
    model.respond = respond
    await user.post("/v1/agents", {"name": "helper"})
    token = (await user.post("/v1/tokens", {"agents": ["helper"], "scopes": ["runs", "approvals"]}))["token"]
    given = f'import {{ HttpAgent }} from "@ag-ui/client"; const [URL, token] = {json.dumps([service.url, token])};'

    node = await asyncio.create_subprocess_exec(*NODE, "--input-type=module", "-e", given + examples("js"), cwd=HERE)

    assert await node.wait() == 0
    assert [run["output"] for run in await user.list("/v1/runs")] == ["Done."]
