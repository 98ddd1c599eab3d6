"""The client as users get it, its manual, and its generator."""

import asyncio
import json
import tomllib

import pytest

from app.api.application import ROUTERS, describe
from scripts import python_client
from tests.clients.examples import ROOT, python_blocks
from tests.clients.test_requests import SECRET, signed
from tests.end_to_end.test_installed import UV, shell
from tests.providers import Call, Say
from tests.support.client import ADMIN_KEY

SCRIPT = (Call("notes__read_note", {"key": "a"}), Call("notes__write_note", {"key": "a", "text": "b"}), Say("Saved."))
MAIN_JOB = "Saved. ['notes.write_note', 'notes.read_note']"
MISSING_EXTRAS = """
import importlib
for name in ("openai_agents", "langchain", "pydantic_ai"):
    try:
        importlib.import_module(f"deputize_client.{name}")
    except ImportError as error:
        print(error)
"""


async def test_an_installed_wheel_runs_every_example_in_the_manual(deployment, model, vendor, tmp_path):
    venv, service = tmp_path / "venv", await deployment.start()
    await shell(UV, "build", "--out-dir", tmp_path / "dist", "clients/python")
    await shell(UV, "venv", "--python", UV.with_name("python"), venv)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    await shell(UV, "pip", "install", "--python", venv, "--constraint", ROOT / "requirements.lock", wheel)
    assert list(venv.glob("lib/*/site-packages/deputize_client/py.typed"))

    bob = service.admin.as_user("bob")
    await bob.connect(vendor.url)
    await bob.call("notes.write_note", {"key": "b", "text": "c"})
    async with bob.stream("/v1/events", after=0) as events:
        body = json.dumps(await anext(events))
    given = {"url": service.url, "api_key": ADMIN_KEY, "server_url": vendor.url, "webhook_secret": SECRET}
    program = [
        f"import asyncio; globals().update({given!r}, saved_cursor=None, save=lambda records, cursor: print('saved'))",
        *python_blocks("docs/clients.md", "Python"),
        f"asyncio.run(main()); receive({body.encode()!r}, {signed(body)!r})",
        *python_blocks("clients/python/README.md"),
        MISSING_EXTRAS,
    ]
    model.script(*SCRIPT, *SCRIPT)
    printed = (await shell(venv / "bin/python", "-I", "-c", "\n".join(program), cwd=tmp_path)).splitlines()

    assert printed[:6] == [
        MAIN_JOB,
        "saved",
        "It waits for ['approval']",
        "denied",
        "succeeded ['notes']",
        "Tell bob about notes.write_note",
    ]
    assert printed[6].startswith(MAIN_JOB[:-1])
    for line, extra in zip(printed[7:], ("openai-agents", "langchain", "pydantic-ai"), strict=True):
        assert f"deputize-client[{extra}]" in line
    assert [call.name for call in vendor.calls].count("write_note") == 2


async def test_a_route_with_no_method_fails_the_generator():
    document = await asyncio.to_thread(describe(ROUTERS).openapi)
    routes = tomllib.loads((ROOT / "clients/routes.toml").read_text())
    assert "steer_run" in python_client.covered_operations(document, routes)

    del routes["methods"]["runs"]["steer"]
    with pytest.raises(SystemExit, match=r"Name a method.*steer_run"):
        python_client.covered_operations(document, routes)
    routes["left_out"]["Old"] = ["steer_run", "nudge_run"]
    with pytest.raises(SystemExit, match=r"no such operations.*nudge_run"):
        python_client.covered_operations(document, routes)
