"""The requests by which one team's people could reach another team's objects, a step for each kind."""

import json
import re
from dataclasses import replace
from functools import partial

from app.upstream.messages import TASKS_EXTENSION
from tests.gateway.helpers import MODERN, OLDER, Mcp, OAuthClient
from tests.support.client import Client
from tests.teams.isolation import inputs
from tests.teams.isolation.prober import ID, Prober, Reply, Request
from tests.teams.isolation.teams import Person, signed_in

EVENT_STREAM = "GET /v1/events"
VERIFY = Request("POST", "/v1/ledger/verify", body={})

_ONLY_IF_FOUND = ("name_taken", "invalid_filter", "not_a_rest_api")
"""Refusals which show that the name was understood."""


class Walk(Prober):
    def __init__(self, first, other):
        super().__init__(first, other)
        self._operations = [each for each in inputs.operations() if str(each) != EVENT_STREAM]
        self._lists = [each for each in self._operations if each.method == "GET" and "{" not in each.path]
        self._first_samples, self._cursors = {}, {}

    async def add_first_samples(self):
        """The first team gets an object for each route. Connections come last, since each slows the samples' runs."""
        for operation in sorted(self._operations, key=lambda each: "connections" in each.path):
            if operation.parameters or not (operation.method == "GET" or operation.naming_inputs):
                sample = await self.first.member.samples.of(operation.method, operation.path)
                assert sample.path.keys() >= set(operation.parameters), f"Add {operation} to tests/api/samples.py."
                self._first_samples[operation] = sample
                owner = Person("owner", Client(self.first.key.http, sample.headers), None)
                build = _request(operation, sample).build
                self.add_control(str(operation), [build], self._operator_if_needed(operation) or [owner])

    async def read_first_lists(self):
        """Each has something to hide. Reading them also waits for the connections' tools to be listed."""
        for operation in (each for each in self._lists if "cursor" in each.filters):
            people = (self.first.key, self.first.member.client)
            pages = [(await each.send("GET", operation.path)).json().get("data") for each in people]
            assert any(pages), f"The first team has nothing in {operation}. Add one in `Team.add_things`."
            if id := ID.search(json.dumps(pages)):
                self._cursors[operation] = id[0]

    def _operator_if_needed(self, operation, name=None):
        return [self.first.operator] if operation.look_up(inputs.FOR_THE_OPERATOR, name) else None

    async def read_lists(self):
        """Every list, report and export, plain and with each value of the filters that name no object."""
        replies = {}
        for operation in self._lists:
            values = {name: listed or inputs.FILTER_VALUES.get(name, []) for name, listed in operation.filters.items()}
            for person in self.other.people:
                for query in [{}, *({name: value} for name in values for value in values[name])]:
                    label, request = f"{operation} {query}", Request("GET", operation.path, query)
                    replies[label, person.title] = reply = await self.send(label, person, request)
                    if not (query or reply.succeeded):
                        break
        for person in self.other.people:
            replies[VERIFY.path, person.title] = await self.send(VERIFY.path, person, VERIFY)
        return replies

    async def counts(self, before):
        """No reply has changed since `read_lists` was called, before the first team existed."""
        for (label, title), reply in (await self.read_lists()).items():
            if reply.comparable != before[label, title].comparable:
                self.faults.append(f"{label}, as the {title}, gives {reply}\n  Before: {before[label, title]}")

    async def events(self, streams):
        """Reads each stream up to an event of its own team's, which comes after all of the first team's."""
        call, run = await self.other.ask_the_team(), await self.other.people[-1].client.run()
        for person, events in streams:
            async for event in events:
                self.check(EVENT_STREAM, person, reply := Reply(200, json.dumps(event)))
                if call["id"] in reply.text or run["id"] in reply.text:
                    break
        replay = Request("GET", "/v1/events", {"after": "0-0"}, read_until=self.first.marker)
        self.add_control(EVENT_STREAM, [replay.build], [self.first.approver])

    async def filters(self):
        """Each filter that names an object, and a cursor from the first team's list."""
        for operation in self._operations:
            if operation.method == "GET":
                await self._naming_inputs(operation)
        for operation, id in self._cursors.items():
            await self.probe(f"{operation} `cursor`", [Request("GET", operation.path, {"cursor": id}).build])

    async def bodies(self):
        """Each field that names an object, in a request that would otherwise succeed for the person who sends it."""
        for operation in (each for each in self._operations if each.method != "GET"):
            await self._naming_inputs(operation)
            for person in self.other.people if not (operation.parameters or operation.naming_inputs) else ():
                await self.send(str(operation), person, _request(operation, await self.own_sample(person, operation)))

    async def _naming_inputs(self, operation):
        async def build(name, value, person):
            request = Request("GET", operation.path)
            if operation not in self._lists:
                request = _request(operation, await self.own_sample(person, operation))
            if name not in operation.fields:
                return replace(request, query=request.query | {name: value})
            companions = inputs.COMPANIONS.get(operation.look_up(inputs.COMPANIONS, name), {})
            body = {key: each for key, each in ((request.body or {}) | companions).items() if each is not None}
            return replace(request, body=_with_field(body, name, value))

        for name, kind in operation.naming_inputs.items():
            label, builds = f"{operation} `{name}`", [partial(build, name, value) for value in self.first.names[kind]]
            await self.probe(label, builds, may_be_taken=kind in inputs.NAMES_ARE_UNIQUE)
            self.add_control(label, builds, self._operator_if_needed(operation, name), _ONLY_IF_FOUND)

    async def paths(self):
        """Each route with the first team's object in its path: also with each flag, by name, and below one's own."""

        async def below_own(operation, inner, person):
            own = await self.own_sample(person, operation)
            return _request(operation, replace(own, path=own.path | inner))

        for operation in (each for each in self._operations if each.parameters):
            sample, (outer, *inner) = self._first_samples[operation], operation.parameters
            if "ticket" in operation.fields:  # A ticket is a credential, and ends its flow when someone else shows it.
                sample = replace(sample, body={"ticket": "a guess"})
            queries = [{name: True} for name, values in operation.filters.items() if values == [True, False]]
            queries += [{"team": self.first.name}] if "team" in operation.filters else []
            names = self.first.in_paths.get(operation.path.split("/")[2], [])
            for builds in (
                [_request(operation, sample).build],
                [_request(operation, sample, **query).build for query in queries],
                [_request(operation, replace(sample, path=sample.path | {outer: name})).build for name in names],
                [partial(below_own, operation, {n: sample.path[n]}) for n in inner if ID.fullmatch(sample.path[n])],
            ):
                await self.probe(str(operation), builds)

    async def headers(self):
        """The other team's key for the first team's user, on every route. Then the other headers that hold a name."""
        [user], key = self.first.names["user"], Person("team key", self.other.key, None)
        for operation in self._operations:
            sample = self._first_samples.get(operation)
            request = _request(operation, sample) if sample else Request(operation.method, operation.path)
            reply = await self.send(str(operation), key, replace(request, headers={"Deputize-User": user}))
            if "name_taken" not in reply.text:
                self.faults.append(f"{operation}, as the team key for the first team's user, gives {reply}")
        for team in self.first.names["team or id"]:
            headers = {"Deputize-User": self.other.member.client.name, "Deputize-Team": team}
            await self.compare("Deputize-Team", key, Request("GET", "/v1/me", headers=headers).build)
        await self.probe("Idempotency-Key", [Request("POST", "/v1/sessions", {}, self.first.idempotency, {}).build])

    async def checkpoint(self):
        """One that the first team saved tells the other nothing about those chains now."""
        request = replace(VERIFY, body={"checkpoint": self.first.checkpoint})
        for person in self.other.people:
            reply, own = await self.send("A checkpoint", person, request), await VERIFY.send(person.client)
            if reply.succeeded and json.loads(reply.text)["total"] != json.loads(own.text)["total"]:
                self.faults.append(f"A checkpoint, as the {person.title}, counts other chains: {reply}")
        self.add_control("A checkpoint", [request.build], [self.first.admin])

    async def pages(self):
        """The pages that a signed-in browser visits."""
        await (client := OAuthClient(self.first.service)).register()
        consent = Request("GET", client.authorize_url())
        connect = [Request("GET", f"/connect/{id}").build for id in self.first.names["connection id"]]
        for person in (self.other.member, self.other.approver, self.other.admin):
            browser = await signed_in(person)
            for build in connect:
                await self.compare("GET /connect/{id}", browser, build)
            await self.send("The gateway's consent page", browser, consent)
        self.add_control("GET /connect/{id}", connect, [self.first.browser])

    async def gateway(self):
        """Each method, on /mcp with the first team's connection in its params, and on that connection's own URL."""
        older_clients = {}

        async def build(path, method, params, person):
            if method in inputs.MODERN_METHODS or method == "initialize":
                return _mcp_request(
                    Mcp(person.client, OLDER if method == "initialize" else MODERN), path, method, params
                )
            if person.client not in older_clients:
                older_clients[person.client] = await _older_client(person.client)
            return _mcp_request(older_clients[person.client], path, method, params)

        async def probe(method, *paths_and_params):
            builds = [partial(build, path, method, params) for path, params in paths_and_params]
            await self.probe(label := f"{method} on {paths_and_params[0][0]}", builds)
            self.add_control(label, builds)

        names, tasks = self.first.names["connection"], self.first.tasks
        for method, plain in inputs.gateway_requests(None, *tasks).items():
            await probe(method, *(("/mcp", inputs.gateway_requests(name, *tasks)[method]) for name in names))
            if method in inputs.MODERN_METHODS or method == "initialize":
                await probe(method, *((f"/mcp/{name}", plain) for name in names))
        search, call = "/mcp?tools=search", inputs.gateway_requests(names[1])["tools/call"]
        await probe("tools/list", (search, {}))
        await probe("tools/call", (search, {"name": "search_tools", "arguments": {"query": "note"}}))
        await probe("tools/call", (search, {"name": "call_tool", "arguments": call}))

        ping = _mcp_request(self.first.mcp, "/mcp", "ping", {})
        for request in (ping, *(replace(ping, method=each, body=None, read_until="\n") for each in ("GET", "DELETE"))):
            await self.probe(f"{request.method} /mcp in the first team's session", [request.build])
        self.add_control("A ping in the first team's session", [ping.build])


def _request(operation, sample, **query):
    if operation.method == "POST" and "wait" in operation.filters:
        query["wait"] = 60  # So that the reply does not depend on how far the work has got.
    body = sample.body if operation.has_body else None
    return Request(operation.method, operation.path.format(**sample.path), query, body=body)


def _with_field(body, path, value):
    """`path` is one of `Operation.fields`."""
    name, _, rest = path.partition(".")
    key, body = re.sub(r"\W", "", name), body or {}
    if name.endswith("[]"):
        return body | {key: [_with_field((body.get(key) or [{}])[0], rest, value) if rest else value]}
    if rest:
        return body | {key: _with_field(body.get(key), rest, value)}
    return body | {key: {value: {}} if name.endswith("{}") else value}


async def _older_client(client):
    mcp = Mcp(client, OLDER)
    reply = await mcp.post(mcp.message("initialize", inputs.gateway_requests()["initialize"]))
    mcp.session = reply.headers.get("mcp-session-id")  # None for someone who may not use the gateway.
    return mcp


def _mcp_request(mcp, path, method, params):
    mcp.capabilities = {"extensions": {TASKS_EXTENSION: {}}}
    message = mcp.message(method, params) | {"id": 1}
    headers = mcp.headers(message) | ({"mcp-name": params["taskId"]} if "taskId" in params else {})
    return Request("POST", path, {}, headers, message, read_until="acknowledged")
