"""The tools with which a model hands work to sub-agents, and looks after them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sqlmodel import func, select

from app.agent.transcript import Text, ToolEntry
from app.calls.built_in import BuiltIn, Effect, Outcome, Suspended, done
from app.calls.errand import Errand
from app.calls.models import Call
from app.core import tracing
from app.core.db.models import Owner
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Invalid
from app.core.ids import new_id
from app.core.runtime import Runtime
from app.runs import accepting, lifecycle, planning
from app.runs.agents import service as agents
from app.runs.agents.models import Agent
from app.runs.children import family, limits, oversight
from app.runs.children.reports import ChildStarted, outcome_of
from app.runs.harness import Feature
from app.runs.models import Run
from app.runs.schemas import Plan
from app.work import events

_DELEGATE = (
    "Hands a task to a sub-agent, which starts with none of this conversation, and returns its answer. "
    "Several calls in one turn run at the same time."
)
_ONLY_WAYS_TO_OTHER_TOOLS = ("read_result", "search_tools", "run_code")
_TASK = {"type": "string", "minLength": 1, "description": "The whole task, with all that the sub-agent must know."}
_BACKGROUND = {"type": "boolean", "description": "Return at once. The answer comes later, as a message."}
_FOR_COPIES = {
    "instructions": {"type": "string", "description": "Without `agent`: added to your own instructions."},
    "tools": {
        "type": "array",
        "items": {"type": "string", "minLength": 1, "maxLength": 256},
        "maxItems": 1000,
        "description": "Without `agent`: the only tools that it gets, by name. Default: all of yours.",
    },
}


class Children(Feature):
    @classmethod
    async def check(cls, rt: Runtime, owner: Owner, plan: Plan) -> None:
        if plan.sub_agents and "sub_agents" not in plan.pinned:
            named = await rt.db.read(
                lambda session: [agents.resolve(session, owner.user_id, name) for name in plan.sub_agents]
            )
            plan.pinned["sub_agents"] = [
                agent.model_dump(include={"name", "description", "version", "fields"}) for agent in named
            ]
            for agent in named:
                limits.named(agent, plan, limit=rt.settings.max_body_bytes)

    async def set_up(self) -> None:
        self._named = {each["name"]: Agent(**each) for each in self.plan.pinned.get("sub_agents", ())}
        if (self._named or self.plan.spawn_agents) and len(self.plan.ancestors) < limits.MAX_DEPTH:
            for tool in (self._delegate_tool(), *oversight.tools()):
                self.harness.toolbox.add(tool)

    def _delegate_tool(self) -> BuiltIn:
        properties: dict[str, Any] = {"task": _TASK, "background": _BACKGROUND}
        lines = [_DELEGATE]
        if self._named:
            properties["agent"] = {"type": "string", "enum": list(self._named)}
            lines += ["The agents:", *(f"- {name}: {agent.description}" for name, agent in self._named.items())]
        if self.plan.spawn_agents:
            properties |= _FOR_COPIES
            lines.append("Without `agent`, the sub-agent is a copy of you.")
        required = ["task"] if self.plan.spawn_agents else ["task", "agent"]
        schema = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
        return BuiltIn("delegate", "\n".join(lines), schema, self._delegate, concurrent=True)

    async def _delegate(self, errand: Errand) -> Effect:
        children = await self.rt.db.read(lambda session: family.children(session, self.run))
        if child := next((child for child in children if child.parent_call_id == errand.call.id), None):
            return partial(self._collect, child.id)
        return partial(self._start, await self._plan_for(errand.call.arguments), tracing.traceparent())

    async def _plan_for(self, arguments: dict[str, Any]) -> Plan:
        if "agent" in arguments:
            fields = limits.named(self._named[arguments["agent"]], self.plan, limit=self.rt.settings.max_body_bytes)
        else:
            fields = limits.spawned(self.plan, arguments)
            if "tools" in arguments:
                fields["allow_tools"] = self._qualified(arguments["tools"])
                fields["deny_tools"] = [*fields["deny_tools"], *self._built_ins_but(arguments["tools"])]
        plan = limits.within(fields, self.run, self.plan, self.journal.spent, self.journal.seconds_worked)
        if "agent" not in arguments and self._named:
            plan.pinned["sub_agents"] = self.plan.pinned["sub_agents"]
        await planning.check(self.rt, self.run.owner, plan, map(type, self.harness.features))
        return plan

    def _qualified(self, names: Sequence[str]) -> list[str]:
        targets = self.harness.toolbox.targets
        if unknown := [name for name in names if name not in targets]:
            raise Invalid("unknown_tool", f"You have no tool `{unknown[0]}` to pass on. Name only your own tools.")
        return [targets[name].tool for name in names]

    def _built_ins_but(self, names: Sequence[str]) -> list[str]:
        """An allow list does not bind built-in tools, so the rest are denied."""
        kept, targets = {*names, *_ONLY_WAYS_TO_OTHER_TOOLS}, self.harness.toolbox.targets
        return [target.tool for name, target in targets.items() if target.built_in and name not in kept]

    def on_result(self, call: Call, entry: ToolEntry) -> ToolEntry:
        def stop_its_child(tx: Tx, run: Run) -> None:
            for child in family.children(tx, run):
                if child.parent_call_id == call.id and child.finished_at is None:
                    lifecycle.cancel(tx, child, call.actor)

        if call.status == "denied" and call.has_begun:
            self.journal.with_next_write(stop_its_child)
        return entry

    def _start(self, plan: Plan, traceparent: str | None, tx: Tx, call: Call) -> Outcome:
        parent = tx.get_one(Run, self.run.id)
        _require_room(tx, parent)
        parent.has_children = self.run.has_children = True
        conversation = accepting.new_session(tx, parent.owner, title=None, metadata=parent.meta)
        conversation.parent_run_id = parent.id
        child = accepting.accept(
            tx,
            parent.owner,
            call.actor,
            conversation,
            plan,
            [Text(text=call.arguments["task"])],
            id=new_id("run"),
            parent_run_id=parent.id,
            parent_call_id=call.id,
            root_run_id=parent.root_run_id or parent.id,
            in_background=call.arguments.get("background", False),
            traceparent=traceparent,
        )
        started = ChildStarted(
            child_run_id=child.id, call_id=call.id, agent=child.agent, background=child.in_background
        )
        events.emit(tx, parent.source, started)
        return self._collect(child.id, tx, call)

    def _collect(self, child_id: str, tx: Tx, call: Call) -> Outcome:
        child = tx.get_one(Run, child_id)
        ui = {"run_id": child.id}
        if child.in_background:
            return done(f"The sub-agent {child.id} has started. Its answer will come as a message.", ui=ui)
        if child.finished_at is None:
            tx.after_commit(lambda: self.journal.awaited.add(child_id))
            return Suspended()
        return done(outcome_of(child), is_error=child.status != "completed", ui=ui)


def _require_room(session: Session, parent: Run) -> None:
    if len(family.unfinished_children(session, parent)) >= limits.MAX_AT_ONCE:
        raise Conflict("too_many_agents", f"{limits.MAX_AT_ONCE} sub-agents are at work. Wait for one, or stop one.")
    in_tree = select(func.count()).where(Run.root_run_id == (parent.root_run_id or parent.id))
    if session.exec(in_tree).one() >= limits.MAX_IN_TREE:
        raise Conflict(
            "too_many_agents", f"This run has used its {limits.MAX_IN_TREE} sub-agents. Do the rest yourself."
        )
