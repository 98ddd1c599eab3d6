import json
import secrets

import pytest
from starlette.requests import Request
from starlette.responses import Response

from deputize_client import AsyncDeputize
from tests.clients.proxy import Proxy
from tests.support.client import ADMIN_KEY, http_client
from tests.support.http import serving


@pytest.fixture(scope="session")
async def deputize(service):
    async with AsyncDeputize(service.url, ADMIN_KEY) as client:
        yield client


@pytest.fixture
def ada(deputize, user):
    """The same user as `user`."""
    return deputize.user(user.name)


@pytest.fixture
def team():
    return f"team-{secrets.token_hex(4)}"


@pytest.fixture
async def proxy(service):
    async with Proxy(service.url) as proxy:
        yield proxy


@pytest.fixture
async def proxied(proxy, user):
    """The same user as `user`, through `proxy`."""
    async with AsyncDeputize(proxy.url, ADMIN_KEY) as client:
        yield client.user(user.name)


def make_acceptable(items):
    """A server whose model repeats ids or writes broken JSON takes them back, which the model server would refuse."""
    latest = {}
    for place, item in enumerate(items):
        if item.get("type") == "function_call":
            latest[item["call_id"]] = f"call_at_{place}"
            item["arguments"] = item["arguments"] if item["arguments"].endswith("}") else "{}"
        if "call_id" in item:
            item["call_id"] = latest[item["call_id"]]


@pytest.fixture(scope="module")
async def model_url(model_server):
    """The model server only streams. This gives a request that wants no stream the reply in its last event."""

    async def answer(scope, receive, send):
        request = Request(scope, receive)
        body, headers = await request.json(), {"authorization": request.headers["authorization"]}
        if isinstance(body["input"], str):
            body["input"] = [{"role": "user", "content": body["input"]}]
        make_acceptable(body["input"])
        reply = await http.post(scope["path"], json=body, headers=headers)
        content, kind = reply.content, reply.headers["content-type"]
        if reply.is_success and not body.get("stream"):
            content, kind = json.dumps(json.loads(reply.text.rpartition("data: ")[2])["response"]), "application/json"
        await Response(content, reply.status_code, media_type=kind)(scope, receive, send)

    async with http_client(base_url=model_server.url) as http, serving(answer) as url:
        yield url
