"""A team that has one of everything, with a marker in every name, text and secret."""

import json
from dataclasses import dataclass

from starlette.responses import Response

from tests.accounts.helpers import accept
from tests.api.samples import NOTE, Samples
from tests.gateway.helpers import OLDER, Mcp, browser_of
from tests.runs.features.skills.helpers import SKILL
from tests.support.client import Client, http_client
from tests.vendor import Vendor


class TeamVendor(Vendor):
    """The team's MCP server, which also takes its webhooks."""

    def __init__(self, marker):
        super().__init__(instructions=f"Text{marker}")
        self.notes["a"] = f"Text{marker}"
        self.tools["read_note"]["description"] = f"Text{marker}"
        self.add_template("note://{key}", str, name=f"Text{marker}")
        self.methods["resources/subscribe"] = lambda params, ctx: {}

    def _about(self):
        about = super()._about()
        about["capabilities"]["resources"] = {"subscribe": True}
        return about

    async def __aenter__(self):
        await super().__aenter__()
        self.app.add_route("/hook", lambda request: Response(status_code=204), ["POST"])
        return self


@dataclass
class Person:
    """A caller, and the samples that are their own. A caller who cannot make any has someone else's."""

    title: str
    client: Client
    samples: Samples


async def signed_in(person):
    async with browser_of(person.client) as browser:
        cookie = "; ".join(map("=".join, browser.cookies.items()))
    return Person(f"{person.title} in a browser", Client(person.client.http, {"Cookie": cookie}), None)


class Team:
    def __init__(self, service, vendor, guarded, marker):
        self.service, self.vendor, self._guarded, self.marker = service, vendor, guarded, marker
        self.name, self.text = f"team{marker}", f"Text{marker}"
        self.names = {}
        """For each kind of object, the ids and names of a member's own and of the team's."""

    async def add_people(self):
        operator = self.service.admin
        key = await operator.post("/v1/keys", {"team": self.name, "name": self.text})
        self.key = operator.with_key(key["key"])
        self.member, self.admin = await self._person("member"), await self._person("team_admin")
        self.approver, auditor = await self._person("approver"), await self._person("auditor")
        user = await self._person("member", through=self.key)
        self.operator = Person(
            "operator", operator, Samples(self.service, self.vendor, self._guarded, marker=self.marker)
        )
        self.browser = await signed_in(self.member)
        self.people = [
            self.member,
            self.approver,
            Person("auditor", auditor.client, self.member.samples),
            self.admin,
            Person("team key", self.key, self.admin.samples),
            Person("team key for its user", user.client, user.samples),
        ]

    async def _person(self, role, through=None):
        name = f"{'keyed' if through else role}{self.marker}"
        await self.key.post("/v1/users", {"user": name, "role": role})
        client = (through or self.service.admin).as_user(name, self.name)
        options = {"user": client, "admin": self.key, "shared": role == "team_admin", "marker": self.marker}
        return Person(role.replace("_", " "), client, Samples(self.service, self.vendor, self._guarded, **options))

    def _add(self, kind, *names):
        self.names.setdefault(kind, []).extend(names)

    async def add_things(self):
        """What filters and body fields can name. `Samples` makes the rest."""
        operator, member, marker = self.service.admin, self.member.client, self.marker
        me, team = await member.get("/v1/me"), await self.key.get(f"/v1/teams/{self.name}")
        for kind, found in (("user", me), ("team", team)):
            self._add(kind, found[kind])
            self._add(f"{kind} or id", found[kind], found["id"])
        account = await self.key.post("/v1/invitations", {"email": f"ada{marker}@example.com"})
        async with http_client(base_url=self.service.url) as browser:
            await accept(Client(browser, {}), account)
        self._add("email", account["email"])
        self._add("email", (await self.key.post("/v1/invitations", {"email": f"new{marker}@example.com"}))["email"])
        server = {"url": self.vendor.url, "headers": {"X-Key": self.text}, "title": self.text}
        await self.key.post("/v1/servers", server | {"name": f"own{marker}"})
        await operator.post("/v1/servers", server | {"name": f"bought{marker}", "teams": [self.name]})
        self._add("server", f"own{marker}", f"bought{marker}")
        for client, name, shared in ((member, f"mine{marker}", False), (self.key, f"ours{marker}", True)):
            body = {"name": name, "shared": shared}
            connection = await client.post("/v1/connections", body | {"server": f"own{marker}"})
            agent = await client.post("/v1/agents", body | {"instructions": self.text, "memory": True})
            skill = await client.post("/v1/skills", {"content": SKILL.replace("refunds", name), "shared": shared})
            self._add("connection", connection["name"])
            self._add("connection id", connection["id"])
            self._add("tool", f"{connection['name']}.read_note")
            self._add("agent", name, agent["id"])
            self._add("skill", name)
            self._add("skill id", skill["id"])
        rule = {"level": "team", "server": f"own{marker}", "tool": "write_note", "effect": "ask", "approver": "team"}
        when = {"properties": {"key": {"const": "for the team"}}}
        self._add("rule", (await self.key.post("/v1/policies", rule | {"when": when}))["id"])
        await operator.post("/v1/policies", rule | {"team": self.name, "server": f"bought{marker}", "tool": self.text})
        await self.key.post("/v1/quotas", {"level": "team", "metric": "tokens", "period": "month", "limit": 10**9})
        await self.key.post("/v1/quotas", {"user": f"stopped{marker}", "metric": "tokens", "period": "day", "limit": 0})
        await self._add_history(member)

    async def _add_history(self, member):
        model, metadata = f"anthropic:claude{self.marker}", {"case": self.text}
        run = await member.run(self.text, agent=self.names["agent"][0], model=model, metadata=metadata)
        assert run["status"] == "completed", run
        await member.call(self.names["tool"][0], {"key": "a"}, metadata=metadata)
        message = {"id": "m", "role": "user", "content": self.text}
        thread = {"threadId": f"thread{self.marker}", "runId": "r", "messages": [message]}
        assert (await member.send("POST", "/v1/agui", json=thread)).is_success
        self.mcp, self.idempotency = await Mcp(member, OLDER).begin(), {"Idempotency-Key": self.text}
        await member.post("/v1/sessions", {}, headers=self.idempotency)
        self.tasks = [await self._start_task(tool) for tool in ("read_note", "write_note")]
        """The ids of one that ends, and of one that waits."""
        await self.mcp.result("tasks/result", taskId=self.tasks[0])
        checkpoint = await self.key.send("GET", "/v1/ledger/checkpoint")
        self.checkpoint = [json.loads(line) for line in checkpoint.text.splitlines()]
        self._add("run", run["id"])
        self._add("session", run["session_id"])
        self._add("model", model)
        self._add("metadata", self.text)
        self._add("thread", thread["threadId"])
        self._add("approval", (await self.ask_the_team())["approval_id"])
        self._add("chain", (await member.list("/v1/ledger", limit=1))[0]["chain"])

    async def _start_task(self, tool):
        started = await self.mcp.call(f"{self.names['connection'][0]}__{tool}", NOTE | {"text": self.text}, task={})
        return started["task"]["taskId"]

    @property
    def in_paths(self):
        """By the first word of a path, what else it takes in place of a sample's id."""
        names = self.names
        return {
            "users": names["user or id"],
            "teams": names["team or id"][1:],
            "agents": names["agent"],
            "servers": names["server"],
            "skills": names["skill"] + names["skill id"][1:],
            "connections": names["connection id"][1:],
        }

    async def ask_the_team(self):
        """A member's call that waits for the team's approvers."""
        tool = f"{self.names['connection'][0]}.write_note"
        return await self.member.client.call(tool, {"key": "for the team", "text": self.text})
