"""A request that succeeds, for each operation, with the real things that it needs.

The fuzzer and the test of team isolation start from these.
"""

import secrets
from dataclasses import dataclass, field

from tests.accounts.helpers import PASSWORD, token_of
from tests.gateway.helpers import OAuthClient
from tests.ledger.helpers import OutsideActor
from tests.providers import Call, Say
from tests.runs.features.skills.helpers import SKILL, zipped
from tests.support.client import Client, http_client
from tests.support.waiting import until
from tests.vendor.oauth import RETURN_URL, connect_with_consent, query_of, visit

NOTE = {"key": "a", "text": "b"}
_TOOL_CALLS = {
    "input": Call("ask_user", {"question": "Now?"}),
    "result": Call("locate"),
    "remember": Call("remember", {"text": "Likes tea."}),
}
_FOR_ADMINS = (
    "names",
    "accounts",
    "invitations",
    "quotas",
    "teams",
    "users",
    "servers",
    "webhooks",
    "metrics",
    "ledger/keys",
)


def respond(request):
    """The model: a run whose input names one of `_TOOL_CALLS` makes that call."""
    return (not request.tool_results and _TOOL_CALLS.get(request.messages[0].text)) or Say("Done.")


@dataclass
class Sample:
    path: dict = field(default_factory=dict)
    body: object = None
    headers: dict | None = None


class Samples:
    """Each sample is for a new user, unless one is given. Then it must work beside those that were made before.

    `admin` stands in for the operator, `shared` shares agents and skills, and `marker` goes into names and texts.
    """

    def __init__(self, service, vendor, guarded, *, user=None, admin=None, shared=False, marker=""):
        self.service, self.admin, self.vendor, self.guarded = service, admin or service.admin, vendor, guarded
        self._given_user, self._sharing, self._marker = user, {"shared": True} if shared else {}, marker
        self._text, self._notes = f"Text{marker}", f"notes{marker}"
        self._connected = None
        vendor.add_resource("note://a", self._text)
        vendor.add_prompt("greet", self._text)

    def _name(self):
        return f"n{secrets.token_hex(4)}{self._marker}"

    def _email(self):
        return f"{self._name()}@example.com"

    async def of(self, method, path):
        self.user = self._given_user or self.admin.as_user(team=self._name())
        path = path.removeprefix("/v1").removeprefix("/")
        noun, _, rest = path.partition("/")
        make = getattr(self, f"_{noun.replace('-', '_')}", None)
        sample = await make(method, rest) if make else Sample()
        if sample.headers is None:
            sample.headers = (self.admin if path.startswith(_FOR_ADMINS) else self.user).headers
        return sample

    async def _plain(self, client, path, body, rest, change=None):
        """The samples for a resource that is created, listed, read, changed and deleted."""
        if not rest:
            return Sample(body=body)
        return Sample({"id": (await client.post(path, body))["id"]}, change)

    async def _tool(self, name):
        if self._connected is not self.user:
            await self.user.connect(self.vendor.url, self._notes)
            self._connected = self.user
        return f"{self._notes}.{name}"

    async def _awaiting_approval(self):
        return await self.user.call(await self._tool("write_note"), NOTE | {"text": self._text})

    async def _agent(self):
        return (await self.user.post("/v1/agents", {"name": self._name()}))["name"]

    async def _calls(self, method, rest):
        verb = rest.partition("/")[2]
        if verb in ("input", "result"):
            [wait] = (await self.user.run(verb, ask_user=True, host_tools=[{"name": "locate"}]))["waiting_on"]
            answer = {"action": "accept", "content": {"answer": "Yes."}} if verb == "input" else {"content": "Here."}
            return Sample({"id": wait["call_id"]}, answer)
        if not rest:
            return Sample(body={"tool": await self._tool("read_note"), "arguments": NOTE})
        return Sample({"id": (await self._awaiting_approval())["id"]})

    async def _approvals(self, method, rest):
        id = (await self._awaiting_approval())["approval_id"]
        if rest == "decide":
            return Sample(body={"decisions": [{"id": id, "decision": "approve"}]})
        return Sample({"id": id}, {})

    async def _runs(self, method, rest):
        if method == "POST" and not rest:
            return Sample(body={"input": "Go."})
        run = await self.user.run("input" if method == "POST" else self._text, ask_user=True)
        return Sample({"id": run["id"], "n": "1"}, {"input": "And this."})

    async def _agui(self, method, rest):
        message = {"id": "m", "role": "user", "content": "Hi."}
        return Sample(body={"threadId": self._name(), "runId": "r", "messages": [message]})

    async def _sessions(self, method, rest):
        if not rest:
            return Sample(body={})
        id = (await self.user.run(self._text))["session_id"]
        if "files" in rest:
            assert (await self.user.send("PUT", f"/v1/sessions/{id}/files/a.txt", content=self._text)).is_success
        if method == "PATCH":
            return Sample({"id": id}, {"title": self._text})
        return Sample({"id": id, "path": "a.txt"}, b"Text." if method == "PUT" else {"keep_tokens": 0})

    async def _agents(self, method, rest):
        if rest == "import":
            return Sample(body={"markdown": f"---\nname: {self._name()}\n---\nKeep notes."})
        body = {"name": self._name(), "instructions": self._text} | self._sharing
        change = {"version": 1} if rest.endswith("publish") else {"description": "New."}
        return await self._plain(self.user, "/v1/agents", body, rest, change)

    async def _memories(self, method, rest):
        await self.user.run("remember", memory=True)
        [memory] = await self.user.list("/v1/memories")
        return Sample({"id": memory["id"]}, {"text": "Likes coffee."})

    async def _skills(self, method, rest):
        content = SKILL.replace("refunds", self._name())
        if rest == "upload":
            return Sample(body=zipped({"SKILL.md": content}))
        body = {"content": content, "files": {"a.txt": self._text}} | self._sharing
        sample = await self._plain(self.user, "/v1/skills", body, rest, {})
        sample.path["path"] = "a.txt"
        return sample

    async def _schedules(self, method, rest):
        body = {"agent": await self._agent(), "cron": "0 0 1 7 *", "input": self._text}
        return await self._plain(self.user, "/v1/schedules", body, rest, {"paused": True})

    async def _connections(self, method, rest):
        verb = rest.partition("/")[2]
        if not rest:
            return Sample(body={"name": self._name(), "url": self.vendor.url})
        if verb == "complete":
            begun = await self.user.connect(self.guarded.url, self._name(), return_url=RETURN_URL)
            page = await visit(await self.guarded.auth.consent(begun["authorize_url"]))
            return Sample({"id": begun["id"]}, {"ticket": query_of(page.headers["location"])["ticket"]})
        if verb in ("authorize", "refresh"):
            return Sample({"id": (await connect_with_consent(self.user, self.guarded, self._name()))["id"]}, {})
        id = (await self.user.connect(self.vendor.url, self._name()))["id"]
        if verb.endswith("accept"):
            tool = (await self.user.list(f"/v1/connections/{id}/tools"))[0]
            return Sample({"id": id, "name": tool["name"]}, {"digest": tool["digest"]})
        name = self._name() if method == "PATCH" else "greet"
        return Sample({"id": id}, {"uri": "note://a"} if verb == "resources/read" else {"name": name})

    async def _servers(self, method, rest):
        if rest == "inspect":
            return Sample(body={"url": self.guarded.url})
        if rest == "preview":
            return Sample(body={"openapi": '{"openapi": "3.1.0", "paths": {"/notes": {"get": {}}}}'})
        body = {"name": self._name(), "url": f"{self.vendor.origin}/listed"}
        body |= {"teams": ["fuzzed"]} if self.admin is self.service.admin else {}
        if not rest:
            return Sample(body=body)
        return Sample({"name": (await self.admin.post("/v1/servers", body))["name"]}, {"title": "CRM"})

    async def _policies(self, method, rest):
        if rest == "explain":
            return Sample(body={"tool": await self._tool("write_note")})
        body = {"tool": await self._tool(f"{self._name()}*"), "effect": "allow"}
        if rest == "test":
            return Sample(body={"rule": body})
        return await self._plain(self.user, "/v1/policies", body, rest)

    async def _quotas(self, method, rest):
        user = await self.admin.post("/v1/users", {"user": self._name()})
        body = {"user": user["user"], "metric": "cost_usd", "period": "day", "limit": 5}
        if rest == "reached":
            await self.admin.post("/v1/quotas", body | {"limit": 0})
            return Sample()
        return await self._plain(self.admin, "/v1/quotas", body, rest, {"limit": 6})

    async def _usage(self, method, rest):
        await self.user.run()
        return Sample(body={"model": "openai:gpt-5", "input_tokens": 1, "output_tokens": 1})

    async def _ledger(self, method, rest):
        if rest.startswith("actors"):
            actor = OutsideActor(self.user)
            if rest == "actors":
                return Sample(body={"public_key": actor.key.public_key().public_bytes_raw().hex()})
            return Sample({"id": (await actor.register()).id}, actor.signed({"n": 1}))
        call = await self._awaiting_approval()
        if rest.startswith("calls"):
            return Sample({"id": call["id"]})
        [entry] = await self.user.list("/v1/ledger", kind="approval.requested", limit=1)
        return Sample({"id": entry["id"]}, {"content": {"arguments": NOTE}} if rest.endswith("check") else {})

    async def _webhooks(self, method, rest):
        body = {"url": f"{self.vendor.origin}/hook", "team": self.user.headers["Deputize-Team"]}
        body |= {"description": self._text, "types": ["quota.reached"]}
        await self.user.get("/v1/me")
        sample = await self._plain(self.admin, "/v1/webhooks", body, rest, {})
        if "deliveries" in rest:
            path = f"/v1/webhooks/{sample.path['id']}"
            await self.admin.post(f"{path}/test")
            sample.path["delivery_id"] = (await until(lambda: self.admin.list(f"{path}/deliveries")))[0]["id"]
        return sample

    async def _users(self, method, rest):
        return await self._plain(self.admin, "/v1/users", {"user": self._name()}, rest, {"disabled": True})

    async def _teams(self, method, rest):
        await self.user.get("/v1/me")
        if "model-keys" in rest:
            team, key = self.user.headers["Deputize-Team"], {"api_key": "a-key", "base_url": self.vendor.origin}
            await self.admin.put(f"/v1/teams/{team}/model-keys/openai", key)
            return Sample({"team": team, "provider": "openai"}, key)
        if not rest:
            return Sample(body={"team": self._name()})
        return Sample({"team": self.user.headers["Deputize-Team"]}, {"disabled": True})

    async def _keys(self, method, rest):
        return await self._plain(self.user, "/v1/keys", {"name": self._name()}, rest)

    async def _tokens(self, method, rest):
        return Sample(body={})

    _login_links = _tokens

    async def _gateway(self, method, rest):
        await OAuthClient(self.service).sign_in(self.user)
        return Sample({"id": (await self.user.list("/v1/gateway/clients"))[0]["id"]})

    async def _invitations(self, method, rest):
        if rest not in ("inspect", "accept"):
            return await self._plain(self.admin, "/v1/invitations", {"email": self._email()}, rest)
        token = token_of(await self.admin.post("/v1/invitations", {"email": self._email()}))
        return Sample(body={"token": token} | ({"password": PASSWORD} if rest == "accept" else {}), headers={})

    async def _signed_in(self):
        """An account's email, and the headers of its browser."""
        invitation = await self.admin.post("/v1/invitations", {"email": self._email()})
        async with http_client(base_url=self.service.url) as http:
            body = {"token": token_of(invitation), "password": PASSWORD}
            await Client(http, {}).post("/v1/invitations/accept", body)
            cookie = "; ".join(map("=".join, http.cookies.items()))
        return invitation["email"], {"Cookie": cookie, "Sec-Fetch-Site": "same-origin"}

    async def _sign_in(self, method, rest):
        return Sample(body={"email": (await self._signed_in())[0], "password": PASSWORD}, headers={})

    async def _account(self, method, rest):
        body = {"current_password": PASSWORD, "new_password": f"{PASSWORD} anew"}
        return Sample(body=body, headers=(await self._signed_in())[1])

    _logout = _account
