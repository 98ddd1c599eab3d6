"""Runs the manual's shorter examples against one service, which has the demo's tracker and scripted model."""

import ast
import asyncio
import hmac
import json
import re
import sys
from pathlib import Path
from subprocess import PIPE, STDOUT
from types import SimpleNamespace
from typing import Annotated
from uuid import uuid4

import httpx
import jsonschema
import pytest
from fastapi import Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from standardwebhooks import WebhookVerificationError

from app.demo import scripted_model
from app.ledger import digests
from app.wrappers.shapes import Shapes
from deputize_client import Deputize
from tests.clients.test_requests import SECRET, signed
from tests.demo.helpers import connect_tracker, running_tracker
from tests.docs.pages import blocks, code
from tests.support.client import ADMIN_KEY
from tests.support.deployment import clean_environ, new_deployment
from tests.support.http import serving
from tests.support.stalling import READ_ONLY
from tests.vendor import Vendor

CURL_BLOCKS = [block for block in blocks("sh") if re.search(r"\bcurl ", block.code)]
RULE_BLOCKS = [
    block for block in blocks("json", "policy.md") + blocks("json", "data-flow.md") if '"effect"' in block.code
]
SCHEMAS = {
    "api.md#Editing without overwriting": "MemoryUpdate",
    "policy.md#Trying a rule on the past": "RuleTestResult",
    "data-flow.md#The default": "ApprovalPublic",
    "policy.md#Tools and pinning": "Difference",
}
"""The shape in the OpenAPI document that each of these JSON examples shows, whole or in part."""


@pytest.fixture(scope="module")
async def service(tmp_path_factory, vendor):
    """Its own, since the examples make rules, quotas and webhooks that apply to every user."""
    async with new_deployment(tmp_path_factory.mktemp("manual")) as deployment:
        service = await deployment.start(config=f'servers.payroll.url = "{vendor.origin}/payroll"')
        service.services.providers.add_fallback(scripted_model.MODEL, scripted_model.respond, scripted_model.PRICE)
        yield service


@pytest.fixture(scope="module")
async def tracker(tmp_path_factory):
    async with running_tracker(tmp_path_factory.mktemp("tracker")) as tracker:
        yield tracker


@pytest.fixture(scope="module")
async def vendor():
    async with Vendor() as vendor:
        yield vendor


@pytest.fixture
async def ada(admin):
    ada = admin.as_user(team="acme")
    await ada.post("/v1/agents", {"name": "digest"})
    return ada


@pytest.fixture
def localize(ada, vendor):
    """Gives an example a user of its own, and a local server in place of each host that it names."""
    return lambda text: re.sub(r"https://[\w.-]+", vendor.origin, re.sub(r"\bada\b", ada.name, text))


@pytest.fixture
async def shell(service, ada, localize, tmp_path):
    """Has the variables that docs/embedding.md sets. An HTTP error fails the script."""
    environ = clean_environ() | {
        "DEPUTIZE_URL": service.url,
        "ADMIN_KEY": ADMIN_KEY,
        "DEPUTIZE_API_KEY": (await service.admin.post("/v1/keys", {"act_as_only": True}))["key"],
        "DEPUTIZE_USER": ada.name,
        "RESPONSE_ID": str(uuid4()),
    }
    prelude = f'PATH={Path(sys.executable).parent}:$PATH; curl() {{ command curl -sS --fail-with-body "$@"; }}\n'

    async def run(script):
        script = re.sub(r"^export .*=….*", "", localize(script), flags=re.MULTILINE)  # The reader fills those in.
        script = prelude + script.replace("curl -fsS", "curl")
        process = await asyncio.create_subprocess_exec(
            "bash", "-euc", script, env=environ, cwd=tmp_path, stdout=PIPE, stderr=STDOUT
        )
        output = (await process.communicate())[0].decode()
        assert process.returncode == 0, output
        return output

    return run


@pytest.mark.parametrize("block", CURL_BLOCKS, ids=str)
async def test_each_curl_request_succeeds(block, shell, ada, tracker):
    if "tracker" in block.code:
        await connect_tracker(ada, tracker)
    assert await shell(block.code) or "-X DELETE" in block.code


@pytest.mark.parametrize("block", RULE_BLOCKS, ids=str)
async def test_each_rule_is_accepted(block, admin, ada, localize):
    for text in re.split(r"\n(?=\{)", localize(block.code)):
        rule = json.loads(text)
        author = admin if rule.get("level") == "deployment" else ada
        saved = await author.post("/v1/policies", rule)
        await author.delete(f"/v1/policies/{saved['id']}")
        assert saved["effect"] == rule["effect"]


@pytest.mark.parametrize(("where", "name"), SCHEMAS.items())
async def test_each_json_example_has_the_apis_shape(where, name, admin):
    components = (await admin.get("/openapi.json"))["components"]
    partial = components["schemas"][name] | {"required": [], "additionalProperties": False}
    jsonschema.validate(json.loads(code("json", where)), partial | {"components": components})


async def test_the_wrappers_are_generated_typed_and_called(shell, ada, tracker, localize, tmp_path):
    await connect_tracker(ada, tracker)
    (tmp_path / "main.py").write_text(localize(code("python", "wrappers.md#Typed wrappers")))

    listed = await shell(code("sh", "wrappers.md#Typed wrappers") + "python main.py")
    await shell(code("sh", "wrappers.md#Return types"))

    assert "Export to CSV" in listed
    assert list(Shapes.read((tmp_path / "shapes.json").read_text()).tools) == ["get_issue"]
    assert list(Shapes.read(code("json", "wrappers.md#Return types")).tools) == ["get_issue"]
    signature = code("python", "wrappers.md#Callers").removesuffix(" ...\n")
    assert signature in ast.unparse(ast.parse((tmp_path / "tracker_tools.py").read_text()))


async def test_the_sign_in_route_redirects_to_a_login_link(service, ada, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    current_user = Annotated[object, Depends(lambda: SimpleNamespace(id=ada.name))]
    with Deputize(service.url, ADMIN_KEY) as deputize:
        names = {"app": FastAPI(), "deputize": deputize, "CurrentUser": current_user}
        exec(code("python", "sign-in.md"), names | {"RedirectResponse": RedirectResponse})
        async with httpx.AsyncClient(transport=httpx.ASGITransport(names["app"]), base_url="http://host") as host:
            link = (await host.get("/deputize/sign-in?next=/connect")).headers["location"]

    async with httpx.AsyncClient(trust_env=False) as browser:
        assert (await browser.get(link)).headers["location"] == f"{service.url}/connect"


def test_the_ledgers_digest_is_the_services():
    names, value = {"json": json, "hmac": hmac}, {"b": ["é", 2**70], "a": None}
    exec(code("python", "ledger.md#Digests"), names)
    assert names["digest"](salt := digests.new_salt(), "result", value) == digests.digest(salt, "result", value)


def test_the_webhook_check_accepts_only_a_signed_body():
    check, names = code("python", "webhooks.md"), {"secret": SECRET, "raw_body": '{"id": "evt_1"}'}
    names["headers"] = signed(names["raw_body"])
    exec(check, names)
    assert names["event"] == {"id": "evt_1"}
    with pytest.raises(WebhookVerificationError):
        exec(check, names | {"raw_body": "{}"})


async def test_the_hooks_block_redact_and_get_the_body_that_is_shown(deployment, tmp_path, monkeypatch):
    (tmp_path / "manual_hooks.py").write_text(code("python", "hooks.md#In Python"))
    monkeypatch.syspath_prepend(tmp_path)
    received = []

    async def endpoint(scope, receive, send):
        received.append(await Request(scope, receive).json())
        await Response(status_code=204)(scope, receive, send)

    async with Vendor() as vendor, serving(endpoint) as url:
        vendor.add_tool("deploy", lambda arguments, ctx: "BEGIN PRIVATE KEY", annotations=READ_ONLY)
        config = f"""
            hooks.before_tool = [{{python = "manual_hooks:check"}}, {{url = "{url}", secret = "{SECRET}"}}]
            hooks.after_tool = [{{python = "manual_hooks:redact"}}]
        """
        user = (await deployment.start(config=config)).admin.as_user()
        await user.connect(vendor.url)
        blocked = await user.call("notes.deploy", metadata={"environment": "production"})
        redacted = await user.call("notes.deploy")

    assert "release process" in blocked["error"]["detail"]
    assert "was removed" in str(redacted["result"])
    shown = json.loads(code("json", "hooks.md#Over HTTP"))
    assert (set(received[-1]), set(received[-1]["data"])) == (set(shown), set(shown["data"]))
