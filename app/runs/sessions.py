"""Creating, listing, reading, renaming and compacting sessions."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, cast

from msgspec import Raw
from sqlmodel import Session, col, func, select

from app.agent.budget import Budget
from app.auth.principal import Principal
from app.core import jsontext
from app.core.db import metadata_index
from app.core.db.database import Database
from app.core.db.lists import ListQuery, View, page, per_row
from app.core.db.statements import table_of
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.errors import Conflict, Forbidden, Invalid
from app.core.ids import new_id
from app.core.schemas import Page
from app.runs import lifecycle, store
from app.runs.features.context.compactor import ContextState
from app.runs.features.context.feature import COMPACT
from app.runs.lifecycle import new_session
from app.runs.models import Compaction, Conversation, ConversationData, Run, RunData, SessionMessage
from app.runs.schemas import (
    CompactionPublic,
    CompactRequest,
    MessagePublic,
    Plan,
    SessionCreate,
    SessionPublic,
    SessionUpdate,
)
from app.runs.search import service as search
from app.runs.search import snippets, words
from app.work import fairness


async def create(services: CoreServices, principal: Principal, body: SessionCreate) -> SessionPublic:
    principal.require("runs")
    conversation = new_session(principal.acting(), **dict(body))
    await services.db.write_for(conversation.user_id, partial(store.put_session, conversation=conversation))
    return await show(services, conversation)


async def get(db: Database, principal: Principal, id: str) -> Conversation:
    principal.require("runs:read")
    return await db.read(lambda session: principal.find(session, Conversation, id))


async def list_all(
    services: CoreServices,
    principal: Principal,
    list_query: ListQuery,
    *,
    status: str | None,
    query: str,
    order: Literal["created", "updated"],
) -> Page[SessionPublic]:
    principal.require("runs:read")
    where = [principal.owns(Conversation), col(Conversation.parent_run_id).is_(None)]
    if status:
        where.append(select(Run.id).where(Run.id == Conversation.latest_run_id, Run.status == status).exists())
    if status and status != "completed":  # This selects nothing more. It lets the index of runs find the few.
        where.append(col(Conversation.id).in_(select(Run.session_id).where(principal.owns(Run), Run.status == status)))
    key = table_of(Conversation).c["activity_id" if order == "updated" else "id"]
    where += list_query.filters(Conversation)
    if cursor := list_query.cursor:
        if "_" not in cursor or cursor.startswith("act_") != (order == "updated"):
            raise Invalid("invalid_cursor", "That is not a cursor of this list. Pass back a `next_cursor`, or none.")
        where.append(key < cursor)
    db, terms = services.db, words.terms_of(query)
    if list_query.metadata:
        before = list_query.cursor if order == "created" else None
        where += await db.read(partial(metadata_index.candidates, table_of(Conversation), list_query.metadata, before))
    if query.strip():
        ids = await search.first_matches(db, principal, terms, where, key, list_query.limit + 1)
        where = [col(Conversation.id).in_(ids)]
    found = (await View(Conversation, _show).read(db, list_query, *where, key=key)).as_page()
    if terms:
        await snippets.add_to(db, found.data, terms)
    return found


async def rename(services: CoreServices, principal: Principal, id: str, body: SessionUpdate) -> SessionPublic:
    principal.require("runs")

    def apply(tx: UserTransaction) -> Conversation:
        conversation = principal.find(tx, Conversation, id)
        principal.require_may_act_for(conversation)
        conversation.title, conversation.unindexed_change = body.title, new_id("act")
        return conversation

    user_id = (await get(services.db, principal, id)).user_id
    return await show(services, await services.db.write_for(user_id, apply))


async def messages(
    db: Database, principal: Principal, id: str, list_query: ListQuery, *, oldest_first: bool
) -> Page[MessagePublic]:
    conversation, position = await get(db, principal, id), col(SessionMessage.position)
    where = [col(SessionMessage.session_id) == id]
    if list_query.cursor:
        if not (list_query.cursor.isascii() and list_query.cursor.isdecimal() and len(list_query.cursor) < 10):
            raise Invalid("invalid_cursor", "That is not a cursor of this list. Pass back a `next_cursor`, or none.")
        where.append(position > int(list_query.cursor) if oldest_first else position < int(list_query.cursor))

    def show_message(message: SessionMessage) -> MessagePublic:
        entry = jsontext.members(cast(Raw, message.entry))
        fields = {name: value if name == "content" else jsontext.loads(value) for name, value in entry.items()}
        return MessagePublic(user=conversation.user, team=conversation.team, **vars(message), **fields)

    view = View(SessionMessage, per_row(show_message), raw=["entry"])
    return (await view.read(db, list_query, *where, key=position, ascending=oldest_first)).as_page()


async def show(services: CoreServices, conversation: ConversationData) -> SessionPublic:
    return (await services.db.read(lambda session: _show(session, [conversation])))[0]


def _show(session: Session, conversations: Sequence[ConversationData]) -> list[SessionPublic]:
    columns = select(Run.session_id, Run.status, func.coalesce(Run.finished_at, Run.created_at))
    rows = session.exec(columns.where(col(Run.id).in_([each.latest_run_id for each in conversations])))
    latest = {id: (status, at) for id, status, at in rows}
    shown = []
    for each in conversations:
        status, updated_at = latest.get(each.id, (None, each.created_at))
        fields = {"status": status, "updated_at": updated_at, "context": ContextState.of(each).fullness}
        shown.append(SessionPublic.model_validate(vars(each) | fields | {"metadata": each.meta}))
    return shown


async def compact(
    services: CoreServices, principal: Principal, session_id: str, body: CompactRequest, *, id: str
) -> RunData:
    """The work is a run, so it is queued, metered, limited and cancelled like any other."""
    principal.require("runs")
    if principal.agents is not None:
        raise Forbidden("agent_not_allowed", "This token starts only the saved agents that it names.")
    user_id = (await get(services.db, principal, session_id)).user_id

    def accept(tx: UserTransaction) -> RunData:
        if run := tx.get(Run, id):
            return run
        conversation = principal.find(tx, Conversation, session_id)
        principal.require_may_act_for(conversation)
        if conversation.latest_run_id is None:
            raise Conflict("nothing_to_compact", "This session has no messages yet. Start a run in it first.")
        fairness.require_room(tx, Run, user_id, limit=services.settings.max_queued_runs)
        latest = tx.get_one(Run, conversation.latest_run_id)
        job = {"job": COMPACT, "pinned": {COMPACT: body.model_dump()}, "budget": Budget(), "ancestors": []}
        plan = Plan.model_validate(latest.plan).model_copy(update=job | {"agent_id": latest.agent_id})
        return lifecycle.accept_run(tx, latest.owner, principal.actor, conversation, plan, [], id=id)

    return await services.db.write_for(user_id, accept)


async def list_compactions(
    db: Database, principal: Principal, session_id: str, list_query: ListQuery
) -> Page[CompactionPublic]:
    of_session = col(Compaction.session_id) == (await get(db, principal, session_id)).id
    return await page(db, Compaction, list_query, of_session, show=CompactionPublic.model_validate)
