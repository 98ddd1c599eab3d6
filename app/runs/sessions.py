from collections.abc import Mapping

from sqlmodel import col, select

from app.auth.principal import Principal
from app.core.db.listing import Listing, page
from app.core.db.models import Owner
from app.core.db.transaction import Tx
from app.core.errors import Invalid
from app.core.ids import new_id
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.runs.models import Conversation, Message
from app.runs.schemas import MessagePublic, SessionCreate, SessionPublic


def add(tx: Tx, owner: Owner, *, title: str | None, metadata: Mapping[str, str]) -> Conversation:
    conversation = Conversation(id=new_id("sess"), title=title, meta=dict(metadata), **owner.columns)
    tx.add(conversation)
    tx.flush()
    return conversation


async def create(rt: Runtime, principal: Principal, body: SessionCreate) -> SessionPublic:
    principal.require("runs")
    owner = principal.acting()
    return show(await rt.db.write(lambda tx: add(tx, owner, **dict(body)), lock=owner.user_id))


async def get(rt: Runtime, principal: Principal, id: str) -> Conversation:
    principal.require("runs:read")
    return await rt.db.read(lambda session: principal.find(session, Conversation, id))


async def list_all(rt: Runtime, principal: Principal, listing: Listing) -> Page[SessionPublic]:
    principal.require("runs:read")
    return await page(rt.db, Conversation, listing, principal.owns(Conversation), show=show)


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


def show(conversation: Conversation) -> SessionPublic:
    return SessionPublic(metadata=conversation.meta, **conversation.model_dump())
