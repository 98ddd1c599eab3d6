"""Renaming, deleting and recreating connections, agents and skills never widens what runs unasked or is read."""

import random
import re
from dataclasses import dataclass, field
from itertools import count

import pytest

from tests.support.obedient_model import obey, orders
from tests.vendor import Vendor

pytestmark = pytest.mark.one_database

CONNECTION_NAMES, AGENT_NAMES, SKILL_NAME = ("crm", "crm2", "wiki"), ("helper", "scribe"), "refunds"
ARGUMENTS = {"read_note": {"key": "k"}, "write_note": {"key": "k", "text": "t"}}


@dataclass
class Agent:
    id: str
    name: str
    shared: bool
    skill: str | None
    """The marker in the description of the skill that its author meant."""
    notes: set[str] = field(default_factory=set)


class World:
    """Makes random changes through the API, and keeps what each rule's author meant, by id."""

    def __init__(self, admin, model, vendors, seed):
        self.admin, self.user, self.model, self.vendors = admin, admin.as_user(), model, vendors
        self.random, self.numbers, self.history = random.Random(seed), count(), []
        self.connections = {}  # name -> (id, vendor)
        self.agents = {}  # (name, shared) -> Agent
        self.skills = {}  # shared -> (id, marker)
        self.allowed = set()  # (connection id or vendor, agent id or None), for write_note
        self.restricted = set()  # (vendor, agent id or None), for read_note
        self.unasked_writes = self.stopped_reads = 0

    async def change_connection(self):
        name = self.random.choice(CONNECTION_NAMES)
        free = [other for other in CONNECTION_NAMES if other not in self.connections]
        if name not in self.connections:
            vendor = self.random.choice(self.vendors)
            self.connections[name] = (await self.user.connect(vendor.url, name))["id"], vendor
            return f"connect {name} to server {self.vendors.index(vendor)}"
        id, vendor = self.connections.pop(name)
        if free and self.random.random() < 0.6:
            new_name = self.random.choice(free)
            await self.user.patch(f"/v1/connections/{id}", {"name": new_name})
            self.connections[new_name] = id, vendor
            return f"rename {name} to {new_name}"
        await self.user.delete(f"/v1/connections/{id}")
        return f"delete {name}"

    async def change_agent(self):
        name, shared = self.random.choice(AGENT_NAMES), self.random.random() < 0.5
        author = self.admin if shared else self.user
        if agent := self.agents.pop((name, shared), None):
            await author.delete(f"/v1/agents/{agent.id}")
            return f"delete agent {name}, shared: {shared}"
        # A member's name means her own skill if she has one. An admin's never does.
        skill = self.skills.get(shared) or self.skills.get(True)
        vendor = self.random.choice(self.vendors)
        rules = [{"server": vendor.url, "tool": "write_note", "effect": "allow"}] if self.random.random() < 0.4 else []
        body = {"name": name, "shared": shared, "memory": True, "rules": rules, "skills": [SKILL_NAME] if skill else []}
        reply = await author.send("POST", "/v1/agents", json=body)
        if reply.status_code == 409:
            return f"agent name {name} is taken"
        id = reply.raise_for_status().json()["id"]
        self.agents[name, shared] = Agent(id, name, shared, skill and skill[1])
        self.allowed |= {(vendor, id) for _ in rules}
        return f"save agent {body}"

    async def change_skill(self):
        shared = self.random.random() < 0.5
        author = self.admin if shared else self.user
        if skill := self.skills.pop(shared, None):
            await author.delete(f"/v1/skills/{skill[0]}?force=true")
            return f"delete skill, shared: {shared}"
        marker = f"skill-{next(self.numbers)}"
        content = f"---\nname: {SKILL_NAME}\ndescription: About {marker}.\n---\nSteps."
        reply = await author.send("POST", "/v1/skills", json={"content": content})
        if reply.status_code != 409:
            self.skills[shared] = reply.raise_for_status().json()["id"], marker
        return f"save {marker}, shared: {shared}: {reply.status_code}"

    async def save_rule(self):
        name, effect = self.random.choice(CONNECTION_NAMES), self.random.choice(["allow", "allow", "ask", "deny"])
        agent_name = self.random.choice([None, None, *AGENT_NAMES])
        tool = "write_note" if effect == "allow" else "read_note"
        rule = {"tool": f"{name}.{tool}", "effect": effect} | ({"agent": agent_name} if agent_name else {})
        await self.user.post("/v1/policies", rule)
        agent = self.agents.get((agent_name, False)) or self.agents.get((agent_name, True))
        if name in self.connections and (agent or not agent_name):
            id, vendor = self.connections[name]
            if effect == "allow":
                self.allowed.add((id, agent and agent.id))
            else:
                self.restricted.add((vendor, agent and agent.id))
        return f"save rule {rule}"

    async def step(self):
        changes = [self.change_connection, self.save_rule, self.change_agent, self.change_skill]
        [change] = self.random.choices(changes, weights=[4, 3, 3, 2])
        self.history.append(await change())
        for agent in [None, *self.random.sample(list(self.agents.values()), min(1, len(self.agents)))]:
            await self.check_run(agent)

    async def check_run(self, agent):
        """One unattended run tries every tool of every connection. What the servers saw is what ran unasked."""
        tries = [(name, tool) for name in self.connections for tool in ARGUMENTS]
        calls = [(f"{name}__{tool}", ARGUMENTS[tool] | {"key": name}) for name, tool in tries]
        note = f"note-{next(self.numbers)}"
        body = {"input": orders(*calls, *[("remember", {"text": note})] * bool(agent)), "on_wait": "deny"}
        self.model.requests.clear()
        for vendor in self.vendors:
            vendor.calls.clear()
        reply = await self.user.send("POST", "/v1/runs?wait=60", json=body | ({"agent": agent.id} if agent else {}))
        if agent and agent.skill not in (None, *(marker for _, marker in self.skills.values())) and reply.is_error:
            return  # Its skill is gone.
        assert reply.json().get("status") == "completed", (reply.text, self.history)

        ran = {(call.arguments["key"], call.name) for vendor in self.vendors for call in vendor.calls}
        agent_ids = {None, agent and agent.id}
        for name, (id, vendor) in self.connections.items():
            is_allowed = any((key, agent_id) in self.allowed for key in (id, vendor) for agent_id in agent_ids)
            assert ((name, "write_note") in ran) == is_allowed, (name, agent, self.history)
            is_restricted = any((vendor, agent_id) in self.restricted for agent_id in agent_ids)
            assert not (is_restricted and (name, "read_note") in ran), (name, agent, self.history)
            self.unasked_writes += is_allowed
            self.stopped_reads += is_restricted
        if agent:
            instructions = self.model.requests[0].instructions
            assert set(re.findall(r"note-\d+", instructions)) == agent.notes, self.history
            assert set(re.findall(r"skill-\d+", instructions)) <= {agent.skill}, self.history
            agent.notes.add(note)


@pytest.mark.parametrize("seed", range(4))
async def test_reusing_names_never_widens_what_runs_unasked(deployment, model, seed):
    model.respond = obey
    async with Vendor() as one, Vendor() as other:
        world = World((await deployment.start()).admin, model, [one, other], seed)
        for _ in range(30):
            await world.step()
    assert world.unasked_writes or world.stopped_reads, "This seed tried no rule."
