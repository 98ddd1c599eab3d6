"""Stores a checked run and queues it. Everything here needs the owner's lock."""

from collections.abc import Mapping, Sequence
from typing import Any

from app.agent.transcript import Image, Text, UserEntry
from app.core.db.models import Actor, Owner
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Conflict, NotFound
from app.core.ids import new_id
from app.runs import lifecycle, transcripts
from app.runs.models import Conversation, Run
from app.runs.schemas import Plan
from app.work import leases

_TITLE_LENGTH = 80


def new_session(tx: Tx, owner: Owner, *, title: str | None, metadata: Mapping[str, str]) -> Conversation:
    conversation = Conversation(id=new_id("sess"), title=title, meta=dict(metadata), **owner.columns)
    tx.add(conversation)
    return conversation


def find_session(session: Session, owner: Owner, id: str) -> Conversation:
    found = session.where(Conversation, id=id, user_id=owner.user_id).first()
    if found is None:
        raise NotFound.of("session")
    return found


def accept(
    tx: Tx,
    owner: Owner,
    actor: Actor,
    conversation: Conversation,
    plan: Plan,
    content: Sequence[Text | Image],
    *,
    id: str,
    metadata: Mapping[str, str] | None = None,
    **columns: Any,
) -> Run:
    """A run for a chore has no `content`."""
    if busy := conversation.active_run_id:
        raise Conflict("session_busy", "This session has an unfinished run. Wait for it, or cancel it.", run_id=busy)
    text = "\n".join(part.text for part in content if isinstance(part, Text))
    conversation.active_run_id = conversation.latest_run_id = id
    conversation.title = conversation.title or " ".join(text[:400].split())[:_TITLE_LENGTH] or None
    run = Run(
        id=id,
        status="queued",
        session_id=conversation.id,
        plan=plan.model_dump(mode="json"),
        meta=conversation.meta | dict(metadata or {}),
        **plan.model_dump(include={"model", "agent", "agent_version"}),
        **owner.columns,
        **columns,
    )
    tx.add(run)
    if content:
        transcripts.append(tx, run, UserEntry(content=list(content)))
    images = [part.data for part in content if isinstance(part, Image)]
    kept = {"input": text, "plan": run.plan} | ({"images": images} if images else {})
    facts = {"parent_run_id": run.parent_run_id} if run.parent_run_id else None
    lifecycle.log(tx, "run.started", run, actor, facts=facts, content=kept)
    leases.queue(tx, run)
    return run
