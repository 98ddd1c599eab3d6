"""Sends a request as each of another team's people, and judges the replies."""

import json
import re
import secrets
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import cycle, product

ID = re.compile(r"[a-z]+_[0-9a-f]{30}")
_VARIES = re.compile(
    r"""
    \d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)         # A time
    | n[0-9a-f]{8} | [\w-]{28,}                      # A sample's name; an id, a secret or a signature
    | "(hint|\w+_ms|timestamp|version|live_version)":[^,}]+
    | [ ]Did[ ]you[ ]mean[ ]`[^`]*`\?                # It depends on the invented name's letters
    """,
    re.VERBOSE,
)
_FAILED = re.compile(r'"error":\{"code":-|"isError":true|RUN_ERROR')


@dataclass(frozen=True)
class Reply:
    status: int
    text: str

    def __str__(self):
        return f"{self.status} {self.text[:1000]}"

    @property
    def succeeded(self):
        return self.status < 400 and not _FAILED.search(self.text)

    @property
    def comparable(self):
        """Without what differs between any two replies."""
        return self.status, _VARIES.sub("", self.text)


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict = field(default_factory=dict)
    headers: dict = field(default_factory=dict)
    body: object = None
    read_until: str | None = None
    """For a stream that has no end."""

    @property
    def text(self):
        return json.dumps([self.path, self.query, self.headers, None if isinstance(self.body, bytes) else self.body])

    def replacing(self, replacements):
        path, query, headers, body = json.loads(_replace_all(self.text, replacements))
        return replace(self, path=path, query=query, headers=headers, body=self.body if body is None else body)

    async def build(self, person):
        """The same for everyone."""
        return self

    async def send(self, client):
        content = {"content" if isinstance(self.body, bytes) else "json": self.body}
        options = {"params": self.query or None, "headers": client.headers | self.headers, **content}
        async with client.http.stream(self.method, self.path, **options) as response:
            text = response.headers.get("location", "")
            async for chunk in response.aiter_text():
                text += chunk
                if self.read_until and self.read_until in text:
                    break
        return Reply(response.status_code, text)


def _replace_all(text, replacements):
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text


class Prober:
    """`first` is the team that must stay hidden from `other`. A "build" makes a request for the person who sends it."""

    def __init__(self, first, other):
        self.first, self.other, self.faults = first, other, []
        self.hidden_ids = set()
        self._marked = re.compile(rf"[\w-]*{first.marker}[\w-]*")
        self._samples, self._controls = {}, []
        self._replies_for_invented = defaultdict(set)

    async def own_sample(self, person, operation):
        if (key := (person.samples, operation)) not in self._samples:
            self._samples[key] = await person.samples.of(operation.method, operation.path)
        return self._samples[key]

    def check(self, label, person, reply, sent=""):
        """The reply has no id, name or text of the first team's, except those that were sent."""
        found = {*self._marked.findall(reply.text), *self.hidden_ids.intersection(ID.findall(reply.text))}
        if shown := sorted(each for each in found if each not in sent):
            self.faults.append(f"{label}, as the {person.title}, shows {shown[:3]}: {reply}")
        if reply.status >= 500:
            self.faults.append(f"{label}, as the {person.title}, fails: {reply}")

    async def send(self, label, person, request):
        self.check(label, person, reply := await request.send(person.client), request.text)
        return reply

    async def probe(self, label, builds, *, may_be_taken=False):
        """The other team's admin sends each of the requests, and the rest of its people one each, in turn."""
        for person, build in zip(self.other.people, cycle(reversed(builds))):
            for each in builds if person is self.other.admin else [build]:
                await self.compare(label, person, each, may_be_taken=may_be_taken)

    async def compare(self, label, person, build, *, may_be_taken=False):
        """Sends the request, and then the same for invented ids and names. The replies must be alike."""
        request = await build(person)
        reply, is_read = await self.send(label, person, request), request.method == "GET"
        # A list's filters share their known replies. A write is always repeated, which takes the marker out again.
        known = self._replies_for_invented[person.title, label.partition(" `")[0] if is_read else label]
        if self._unmarked(reply) in known and (is_read or not reply.succeeded):
            return
        await self._undo(person, request, reply)
        request = await build(person)
        invented = {id: id[:-8] + secrets.token_hex(4) for id in ID.findall(request.text) if id in self.hidden_ids}
        invented |= {self.first.marker: f"x{secrets.token_hex(3)}", self.first.mcp.session: secrets.token_urlsafe(32)}
        expected = await request.replacing(invented).send(person.client)
        await self._undo(person, request, expected)
        expected = replace(expected, text=_replace_all(expected.text, {new: old for old, new in invented.items()}))
        known.add(self._unmarked(expected))
        if reply.comparable != expected.comparable and not (may_be_taken and "name_taken" in reply.text):
            self.faults.append(f"{label}, as the {person.title}, gives {reply}\n  For what never existed: {expected}")

    def _unmarked(self, reply):
        return replace(reply, text=self._marked.sub("", reply.text)).comparable

    async def _undo(self, person, request, reply):
        """A POST uses its sample up. What it made goes if it took a name, or would show in later replies."""
        if request.method != "POST" or not reply.succeeded:
            return
        self._samples = {key: sample for key, sample in self._samples.items() if key[1].method != "POST"}
        name = request.body.get("name") if isinstance(request.body, dict) else None
        if request.path == "/v1/policies" or any(name in names for names in self.first.names.values()):
            made, collection = json.loads(reply.text), "/".join(request.path.split("/")[:3])
            await person.client.delete(f"{collection}/{made['name' if collection == '/v1/servers' else 'id']}")

    def add_control(self, label, builds, people=None, accept=()):
        """One of the requests must succeed for one of the first team's own people, or get a code in `accept`."""
        self._controls.append((label, builds, people or [self.first.member, self.first.admin], accept))

    async def run_controls(self):
        """Shows that the requests were valid, so that only the team kept them from succeeding. It uses things up."""

        def order(control):
            """Deletions come after what needs their objects, and the team's own suspension and erasure last."""
            label = control[0]
            deletes = "DELETE" in label or label == "POST /v1/policies `replaces`"
            return label == "DELETE /v1/teams/{team}", label == "PATCH /v1/teams/{team}", deletes

        for label, builds, people, accept in sorted(self._controls, key=order):
            replies = []
            for person, build in product(people, builds):
                request = await build(person)
                replies.append(reply := await request.send(person.client))
                if reply.succeeded and request.method != "GET":
                    self._samples.clear()
                if reply.succeeded or any(code in reply.text for code in accept):
                    break
            else:
                self.faults.append(
                    f"{label} fails for the first team too, so it shows nothing. Correct its sample in "
                    f"tests/api/samples.py, or add to COMPANIONS in inputs.py: {replies[0]}\n  {replies[-1]}"
                )
