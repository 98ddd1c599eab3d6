"""A bare MCP client of either generation, and a browser that consents."""

import base64
import hashlib
import itertools
import json
import re
import secrets
from contextlib import asynccontextmanager
from urllib.parse import urlencode

from tests.support.client import http_client
from tests.support.waiting import until
from tests.vendor.oauth_flow import query_of

MODERN, OLDER = "2026-07-28", "2025-11-25"
WRITE = {"key": "plan", "text": "Ship it."}
REDIRECT_URI = "http://127.0.0.1/signed-in"
"""Never visited: the redirect to it is only read."""


class Mcp:
    """`user` is an API client, whose address and headers are used. An older one must `begin` first."""

    def __init__(self, user, version=MODERN, path="/mcp", elicitation=None):
        self.user, self.version, self.path = user, version, path
        self.capabilities = {} if elicitation is None else {"elicitation": elicitation}
        self.session = None
        self._ids = itertools.count(1)

    async def begin(self):
        if self.version != MODERN:
            client = {"name": "test", "version": "1"}
            params = {"protocolVersion": self.version, "capabilities": self.capabilities, "clientInfo": client}
            self.session = (await self.post(self.message("initialize", params))).headers["mcp-session-id"]
        return self

    def message(self, method, params=None):
        params = dict(params or {})
        if self.version == MODERN:
            params["_meta"] = params.get("_meta", {}) | {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
            }
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}

    def headers(self, message=None):
        params = (message or {}).get("params", {})
        headers = {
            "accept": "application/json, text/event-stream",
            "mcp-protocol-version": self.version,
            "mcp-session-id": self.session,
            "mcp-method": (message or {}).get("method"),
            "mcp-name": params.get("name") or params.get("uri"),
        }
        return {name: value for name, value in headers.items() if value}

    async def post(self, message, **headers):
        return await self.user.send("POST", self.path, self.headers(message) | headers, json=message)

    async def exchange(self, method, params=None):
        """Every message that answers the request, the reply last."""
        response = await self.post(self.message(method, params))
        if response.headers["content-type"] == "application/json":
            return [response.json()]
        return [json.loads(data) for data in re.findall(r"^data: (.+)$", response.text, re.MULTILINE)]

    async def result(self, method, **params):
        reply = (await self.exchange(method, params))[-1]
        assert "result" in reply, reply
        return reply["result"]

    async def error(self, method, **params):
        return (await self.exchange(method, params))[-1]["error"]

    async def call(self, name, arguments=None, **params):
        return await self.result("tools/call", name=name, arguments=arguments or {}, **params)

    async def tool_names(self):
        return [tool["name"] for tool in (await self.result("tools/list"))["tools"]]

    async def notify(self, method, **params):
        assert (await self.post({"jsonrpc": "2.0", "method": method, "params": params})).status_code == 202

    @asynccontextmanager
    async def stream(self, message=None, after=None):
        """POSTs the message, or GETs the session's stream."""
        headers = self.user.headers | self.headers(message) | ({"last-event-id": after} if after else {})
        async with self.user.http.stream("POST" if message else "GET", self.path, headers=headers, json=message) as got:
            assert got.headers["content-type"] == "text/event-stream", await got.aread()
            events = Events(got.aiter_raw())
            try:
                yield events
            finally:
                await events.chunks.aclose()


class Events:
    def __init__(self, chunks):
        self.chunks, self.last_id, self._pending = chunks, None, b""

    async def block(self):
        while b"\n\n" not in self._pending:
            if (chunk := await anext(self.chunks, None)) is None:
                return None
            self._pending += chunk
        block, _, self._pending = self._pending.partition(b"\n\n")
        fields = dict(line.split(": ", 1) for line in block.decode().split("\n"))
        self.last_id = fields.get("id", self.last_id)
        return fields

    async def next(self):
        """The next message, or None at the stream's end."""
        while (fields := await self.block()) is not None:
            if fields.get("data"):
                return json.loads(fields["data"])
        return None

    async def until(self, method):
        while (message := await self.next()).get("method") != method:
            pass
        return message


def first_text(result):
    return result["content"][0]["text"]


async def pending_approval(user):
    [approval] = await until(lambda: user.list("/v1/approvals", status="pending"))
    return approval


@asynccontextmanager
async def browser_of(user):
    async with http_client() as browser:
        await browser.get((await user.post("/v1/login-links", {}))["url"])
        yield browser


async def decide(user, url, *, leave_out=(), later=False, replace=False, decision="allow"):
    """Answers the consent page as `user`, and returns what the redirect to the client carries."""
    async with browser_of(user) as browser:
        page = await browser.get(url)
        assert page.status_code == 200, page.text
        offered = re.findall(r'name="connection" value="(\w+)"', page.text)
        form = {
            "proof": re.search(r'name="proof" value="(\w+)"', page.text)[1],
            "connection": [id for id in offered if id not in leave_out],
            "decision": decision,
        }
        if replace:
            form["replace"] = "yes"
        if later or not offered:
            form["later"] = "yes"
        return query_of((await browser.post(url, data=form)).headers["location"])


class OAuthClient:
    def __init__(self, service, client_id=None):
        self.service, self.http, self.id = service, service.admin.http, client_id
        self.verifier = secrets.token_urlsafe(40)

    async def register(self, **fields):
        document = {"client_name": "Editor", "redirect_uris": [REDIRECT_URI], "token_endpoint_auth_method": "none"}
        response = await self.http.post("/oauth/register", json=document | fields)
        self.id = response.json().get("client_id")
        return response

    def authorize_url(self, **changes):
        challenge = base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).decode().rstrip("=")
        query = {
            "response_type": "code",
            "client_id": self.id,
            "redirect_uri": REDIRECT_URI,
            "code_challenge": challenge,
            "code_challenge_method": "S256",
            "state": "kept",
            "resource": f"{self.service.url}/mcp",
        }
        return f"{self.service.url}/oauth/authorize?" + urlencode({k: v for k, v in (query | changes).items() if v})

    async def token(self, grant_type, **form):
        return (
            await self.http.post("/oauth/token", data={"grant_type": grant_type, "client_id": self.id} | form)
        ).json()

    async def exchange(self, code, **changes):
        form = {"code": code, "code_verifier": self.verifier, "redirect_uri": REDIRECT_URI}
        return await self.token("authorization_code", **form | changes)

    async def sign_in(self, user, path="/mcp", **choices):
        if self.id is None:
            await self.register()
        url = self.authorize_url(resource=self.service.url + path)
        return await self.exchange((await decide(user, url, **choices))["code"])
