"""A parent's tools for the children that it has started."""

from typing import Any

from sqlmodel import col, select

from app.agent.transcript import ENTRY, AssistantEntry, Text, UserEntry
from app.calls.built_in import BuiltIn, Effect, Outcome, at_once, done
from app.calls.models import Call
from app.core.db.transaction import Tx
from app.core.errors import Conflict, NotFound
from app.runs import inbox, lifecycle
from app.runs.children import family
from app.runs.children.reports import outcome_of
from app.runs.models import Conversation, Message, Run

_TEXT = {"type": "string", "minLength": 1}
_RECENT_ENTRIES = 12


def tools() -> list[BuiltIn]:
    return [
        _tool("list_agents", "Lists your sub-agents, and how far each has got.", _list, read_only=True),
        _tool("read_agent", "Gives a sub-agent's answer, or else its latest steps.", _read, "id", read_only=True),
        _tool("steer_agent", "Sends a message to a sub-agent that is still at work.", _steer, "id", "message"),
        _tool("stop_agent", "Stops a sub-agent. What it has already done stands.", _stop, "id"),
    ]


def _tool(name: str, description: str, effect: Effect, *parameters: str, read_only: bool = False) -> BuiltIn:
    schema: dict[str, Any] = {
        "type": "object",
        "properties": dict.fromkeys(parameters, _TEXT),
        "required": [*parameters],
    }
    return BuiltIn(name, description, schema, at_once(effect), read_only)


def _list(tx: Tx, call: Call) -> Outcome:
    rows = [
        child.model_dump(include={"id", "agent", "status", "turns"})
        | {"task": tx.get_one(Conversation, child.session_id).title}
        for child in family.children(tx, tx.get_one(Run, call.run_id))
    ]
    return done({"agents": rows})


def _read(tx: Tx, call: Call) -> Outcome:
    child = _child(tx, call)
    if child.finished_at is not None:
        return done(outcome_of(child))
    latest = select(Message.entry).where(Message.session_id == child.session_id).order_by(col(Message.position).desc())
    entries = [ENTRY.validate_python(entry) for entry in tx.exec(latest.limit(_RECENT_ENTRIES))]
    steps = [
        " ".join([entry.text[:2000], *(f"[Called {each.name}.]" for each in entry.tool_calls)]).strip()
        for entry in reversed(entries)
        if isinstance(entry, AssistantEntry)
    ]
    return done("\n".join([f"The sub-agent is {child.status}, after {child.turns} turns.", *steps]))


def _steer(tx: Tx, call: Call) -> Outcome:
    child = _child(tx, call)
    if child.finished_at is not None:
        raise Conflict("run_finished", "That sub-agent has ended. `read_agent` gives its answer.")
    inbox.post(tx, child, UserEntry(content=[Text(text=call.arguments["message"])], origin="steer"))
    return done("It will read the message before its next turn.")


def _stop(tx: Tx, call: Call) -> Outcome:
    child = _child(tx, call)
    lifecycle.cancel(tx, child, call.actor, "Its parent stopped it.")
    return done(f"The sub-agent is {child.status}.")


def _child(tx: Tx, call: Call) -> Run:
    for child in family.children(tx, tx.get_one(Run, call.run_id)):
        if child.id == call.arguments["id"]:
            return child
    raise NotFound("unknown_agent", "You have no sub-agent with that id. `list_agents` lists them.")
