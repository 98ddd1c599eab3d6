"""The tools with which a model starts, reads, steers and stops sub-agents."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sqlmodel import Session, col, func, select

from app.agent.transcript import ENTRY, AssistantEntry, Text, ToolEntry, UserEntry
from app.calls.built_in import BuiltIn, BuiltInOutcome, BuiltInWrite, Suspended, at_once, done
from app.calls.context import CallContext
from app.calls.models import Call, CallData
from app.core import tracing
from app.core.db.columns import without_nul
from app.core.db.models import Owner
from app.core.db.statements import table_of
from app.core.db.transaction import UserTransaction
from app.core.errors import Conflict, Invalid, NotFound
from app.core.ids import new_id
from app.runs import agent_lookup, lifecycle, needed_servers, person_text, planning, run_tree, tool_lists, transcripts
from app.runs.audience import Audience
from app.runs.deps import RunServices
from app.runs.event_schemas import ChildStarted
from app.runs.execution import Feature
from app.runs.features.sub_agents import limits
from app.runs.features.sub_agents.limits import PinnedAgent
from app.runs.lifecycle import child_report
from app.runs.models import Conversation, Run, SessionMessage
from app.runs.person_text import PersonInput
from app.runs.schemas import ListNames, Plan, References
from app.work import events

_DELEGATE = (
    "Hands a task to a sub-agent, which starts with none of this conversation, and returns its answer. "
    "Several calls in one turn run at the same time."
)
_ALWAYS_KEPT_TOOLS = ("read_result", "search_tools", "run_code")
"""A copy may need these to reach the tools that it is given."""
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
_TEXT = {"type": "string", "minLength": 1}
_RECENT_ENTRIES = 12


class SubAgentsFeature(Feature):
    @classmethod
    async def check(cls, services: RunServices, owner: Owner, plan: Plan) -> None:
        if plan.sub_agents and "sub_agents" not in plan.pinned:
            plan.pinned["sub_agents"] = await services.db.read(partial(_pin_sub_agents, owner, plan))
            for agent in plan.pinned["sub_agents"]:
                limits.saved_agent_fields(PinnedAgent(**agent), plan, limit=services.settings.max_body_bytes)

    async def set_up(self) -> None:
        self._named = {each["name"]: PinnedAgent(**each) for each in self.plan.pinned.get("sub_agents", ())}
        if (self._named or self.plan.spawn_agents) and len(self.plan.ancestors) < limits.MAX_DEPTH:
            for tool in (self._delegate_tool(), *_management_tools()):
                self.execution.toolbox.add(tool)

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

    async def _delegate(self, context: CallContext) -> BuiltInWrite:
        of_call = col(Run.parent_call_id) == context.call.id
        if children := await self.services.db.read(lambda session: run_tree.children(session, self.run, of_call)):
            return partial(self._collect, children[0].id)
        plan = await self._plan_for(context.call.arguments)
        # A model wrote the task, and may have added to a copy's instructions.
        saved = await person_text.read(
            self.services, self.run.user_id, [], plan if "agent" in context.call.arguments else None
        )
        return partial(self._start, plan, saved, tracing.traceparent())

    async def _plan_for(self, arguments: dict[str, Any]) -> Plan:
        if "agent" in arguments:
            fields = limits.saved_agent_fields(
                self._named[arguments["agent"]], self.plan, limit=self.services.settings.max_body_bytes
            )
        else:
            fields = limits.copy_fields(self.plan, arguments)
            if "tools" in arguments:
                fields["allow_tools"] = self._qualified(arguments["tools"])
                fields["list_names"]["allow_tools"] = ListNames(version=self.execution.toolbox.names_version)
                fields["deny_tools"] = [*fields["deny_tools"], *self._built_ins_except(arguments["tools"])]
        plan = limits.child_plan(fields, self.run, self.plan, self.journal.spent, self.journal.seconds_worked)
        plan.names_version = self.plan.names_version
        if "agent" not in arguments:
            plan.pinned = {
                field: self.plan.pinned[field] for field in agent_lookup.REFERENCE_FIELDS if field in self.plan.pinned
            }
        access = await self.services.access_cache.recent(self.run.user_id)
        await planning.check(self.services, access, self.run.owner, plan, map(type, self.execution.features))
        return plan

    def _qualified(self, names: Sequence[str]) -> list[str]:
        by_alias = self.execution.toolbox.by_alias
        if unknown := [name for name in names if name not in by_alias]:
            raise Invalid("unknown_tool", f"You have no tool `{unknown[0]}` to pass on. Name only your own tools.")
        return [by_alias[name].qualified_name for name in names]

    def _built_ins_except(self, names: Sequence[str]) -> list[str]:
        """An allow list does not apply to built-in tools, so the rest are denied."""
        kept, by_alias = {*names, *_ALWAYS_KEPT_TOOLS}, self.execution.toolbox.by_alias
        return [
            run_tool.qualified_name for name, run_tool in by_alias.items() if run_tool.built_in and name not in kept
        ]

    def on_result(self, call: CallData, entry: ToolEntry) -> ToolEntry:
        def stop_its_child(tx: UserTransaction) -> None:
            for child in run_tree.unfinished_children(tx, tx.get_one(Run, self.run.id)):
                if child.parent_call_id == call.id:
                    lifecycle.cancel(tx, child, call.actor)

        if call.status == "denied" and call.has_begun:
            self.journal.with_next_write(stop_its_child)
        return entry

    def _start(
        self, plan: Plan, saved: PersonInput, traceparent: str | None, tx: UserTransaction, call: Call
    ) -> BuiltInOutcome:
        parent = tx.get_one(Run, self.run.id)
        _require_room(tx, parent)
        if "agent" in call.arguments:
            agent_lookup.require_usable(tx, parent.user_id, sub_agent_ids(plan))
        parent.has_children = self.run.has_children = True
        conversation = lifecycle.new_session(parent.owner, title=None, metadata=parent.meta)
        conversation.parent_run_id = parent.id
        child = lifecycle.accept_run(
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
            restored_at=parent.restored_at,
            **parent.requester_columns,
        )
        saved.record(tx, parent.session_id)
        started = ChildStarted(
            child_run_id=child.id, call_id=call.id, agent=child.agent, background=child.in_background
        )
        events.emit(tx, parent.source, started)
        return self._collect(child.id, tx, call)

    def _collect(self, child_id: str, tx: UserTransaction, call: Call) -> BuiltInOutcome:
        child = tx.get_one(Run, child_id)
        ui = {"run_id": child.id}
        if child.in_background:
            return done(
                f"The sub-agent {child.id} has started. Its answer will come as a message.", ui=ui, author="mixed"
            )
        if child.finished_at is None:
            tx.after_commit(lambda: self.journal.awaited.add(child_id))
            return Suspended()
        return done(child_report(tx, child), is_error=child.status != "completed", ui=ui, author="mixed")


def sub_agent_ids(plan: Plan) -> list[str]:
    return [agent["id"] for agent in plan.pinned.get("sub_agents", ())]


def _pin_sub_agents(owner: Owner, plan: Plan, session: Session) -> list[dict[str, Any]]:
    bound = plan.references.get("sub_agents", References())
    audience = agent_lookup.audience_of(bound, Audience.of(owner))
    pinned: dict[str, PinnedAgent] = {}
    for name in plan.sub_agents:
        agent = agent_lookup.look_up(session, audience, bound.ids.get(name, name))
        if agent is None:
            raise agent_lookup.reference_not_found("sub_agents", name, bound)
        bindings = {"references": agent_lookup.references_of(session, agent), "list_names": tool_lists.names_of(agent)}
        pin = PinnedAgent.model_validate(
            agent.model_dump() | bindings | {"server_refs": needed_servers.of_agent(agent)}
        )
        if pinned.setdefault(agent.name, pin).id != agent.id:
            raise Invalid("invalid_agent", f"Two of the `sub_agents` are called `{agent.name}`. Leave one out.")
    return [pin.model_dump() for pin in pinned.values()]


def _require_room(session: Session, parent: Run) -> None:
    if len(run_tree.unfinished_children(session, parent)) >= limits.MAX_UNFINISHED:
        raise Conflict("too_many_agents", f"{limits.MAX_UNFINISHED} sub-agents are at work. Wait for one, or stop one.")
    in_tree = select(func.count()).where(Run.root_run_id == (parent.root_run_id or parent.id))
    if session.exec(in_tree).one() >= limits.MAX_IN_TREE:
        raise Conflict(
            "too_many_agents", f"This run has used its {limits.MAX_IN_TREE} sub-agents. Do the rest yourself."
        )


def _management_tools() -> list[BuiltIn]:
    return [
        _tool("list_agents", "Lists your sub-agents, and how far each has got.", _list_agents, read_only=True),
        _tool("read_agent", "Gives a sub-agent's answer, or else its latest steps.", _read_agent, "id", read_only=True),
        _tool("steer_agent", "Sends a message to a sub-agent that is still at work.", _steer_agent, "id", "message"),
        _tool("stop_agent", "Stops a sub-agent. What it has already done stands.", _stop_agent, "id"),
    ]


def _tool(name: str, description: str, effect: BuiltInWrite, *parameters: str, read_only: bool = False) -> BuiltIn:
    schema: dict[str, Any] = {
        "type": "object",
        "properties": dict.fromkeys(parameters, _TEXT),
        "required": [*parameters],
    }
    return BuiltIn(name, description, schema, at_once(effect), read_only)


def _list_agents(tx: UserTransaction, call: Call) -> BuiltInOutcome:
    runs, sessions = table_of(Run), table_of(Conversation)
    shown = *runs.c["id", "agent", "status", "turns"], sessions.c.title.label("task")
    joined = runs.join(sessions, sessions.c.id == runs.c.session_id).select().with_only_columns(*shown)
    children = joined.where(runs.c.parent_run_id == call.run_id).order_by(runs.c.id)
    rows = [row._asdict() for row in tx.execute(children)]
    return done({"agents": rows})


def _read_agent(tx: UserTransaction, call: Call) -> BuiltInOutcome:
    child = _find_child(tx, call)
    if child.finished_at is not None:
        return done(child_report(tx, child), author="mixed")
    latest = (
        select(SessionMessage.entry)
        .where(SessionMessage.session_id == child.session_id)
        .order_by(col(SessionMessage.position).desc())
    )
    entries = [ENTRY.validate_python(entry) for entry in tx.exec(latest.limit(_RECENT_ENTRIES))]
    steps = [
        " ".join([entry.text[:2000], *(f"[Called {each.name}.]" for each in entry.tool_calls)]).strip()
        for entry in reversed(entries)
        if isinstance(entry, AssistantEntry)
    ]
    return done("\n".join([f"The sub-agent is {child.status}, after {child.turns} turns.", *steps]), author="mixed")


def _steer_agent(tx: UserTransaction, call: Call) -> BuiltInOutcome:
    child = _find_child(tx, call)
    if child.finished_at is not None:
        raise Conflict("run_finished", "That sub-agent has ended. `read_agent` gives its answer.")
    transcripts.post_message(tx, child, UserEntry(content=[Text(text=call.arguments["message"])], origin="steer"))
    return done("It will read the message before its next turn.")


def _stop_agent(tx: UserTransaction, call: Call) -> BuiltInOutcome:
    child = _find_child(tx, call)
    lifecycle.cancel(tx, child, call.actor, "Its parent stopped it.")
    return done(f"The sub-agent is {child.status}.")


def _find_child(tx: UserTransaction, call: Call) -> Run:
    if found := run_tree.children(tx, tx.get_one(Run, call.run_id), col(Run.id) == without_nul(call.arguments["id"])):
        return found[0]
    raise NotFound("unknown_agent", "You have no sub-agent with that id. `list_agents` lists them.")
