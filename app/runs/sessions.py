from collections.abc import Sequence

from sqlmodel import col, func, select

from app.auth.principal import Principal
from app.core.db.listing import Listing, page
from app.core.db.session import Session
from app.core.errors import Invalid
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.runs.accepting import new_session
from app.runs.features import FEATURES
from app.runs.models import Conversation, Message, Run
from app.runs.schemas import MessagePublic, SessionCreate, SessionPublic


async def create(rt: Runtime, principal: Principal, body: SessionCreate) -> SessionPublic:
    principal.require("runs")
    owner = principal.acting()
    return await show(rt, await rt.db.write(lambda tx: new_session(tx, owner, **dict(body)), lock=owner.user_id))


async def get(rt: Runtime, principal: Principal, id: str) -> Conversation:
    principal.require("runs:read")
    return await rt.db.read(lambda session: principal.find(session, Conversation, id))


async def list_all(rt: Runtime, principal: Principal, listing: Listing) -> Page[SessionPublic]:
    principal.require("runs:read")
    own = principal.owns(Conversation), col(Conversation.parent_run_id).is_(None)
    found = await page(rt.db, Conversation, listing, *own, show=lambda conversation: conversation)
    return Page(data=await rt.db.scan(lambda session: _show(rt, session, found.data)), next_cursor=found.next_cursor)


async def messages(
    rt: Runtime, principal: Principal, id: str, listing: Listing, *, oldest_first: bool
) -> Page[MessagePublic]:
    conversation, position = await get(rt, principal, id), col(Message.position)
    statement = select(Message).where(Message.session_id == id).order_by(position if oldest_first else position.desc())
    if listing.cursor:
        if not (listing.cursor.isascii() and listing.cursor.isdecimal() and len(listing.cursor) < 10):
            raise Invalid("invalid_cursor", "That is not a cursor of this list. Pass back a `next_cursor`, or none.")
        statement = statement.where(position > int(listing.cursor) if oldest_first else position < int(listing.cursor))
    found = await rt.db.scan(lambda session: session.exec(statement.limit(listing.limit + 1)).all())
    shown = found[: listing.limit]
    return Page(
        data=[
            MessagePublic(user=conversation.user, team=conversation.team, **message.model_dump(), **message.entry)
            for message in shown
        ],
        next_cursor=str(shown[-1].position) if len(found) > len(shown) else None,
    )


async def show(rt: Runtime, conversation: Conversation) -> SessionPublic:
    return (await rt.db.read(lambda session: _show(rt, session, [conversation])))[0]


def _show(rt: Runtime, session: Session, conversations: Sequence[Conversation]) -> list[SessionPublic]:
    columns = select(Run.session_id, Run.status, func.coalesce(Run.finished_at, Run.created_at))
    latest = session.exec(columns.where(col(Run.id).in_([each.latest_run_id for each in conversations])))
    extras = [
        {id: {"status": status, "updated_at": at} for id, status, at in latest},
        *(feature.describe(rt, session, conversations) for feature in FEATURES),
    ]
    shown = []
    for each in conversations:
        fields = each.model_dump() | {"metadata": each.meta, "status": None, "updated_at": each.created_at}
        for extra in extras:
            fields |= extra.get(each.id, {})
        shown.append(SessionPublic(**fields))
    return shown
