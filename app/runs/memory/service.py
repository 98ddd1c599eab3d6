"""One text for each user and agent, which lasts across sessions and which the user controls."""

from sqlmodel import select

from app.auth.principal import Principal
from app.core.db.listing import Listing, equal, page
from app.core.db.models import Owner
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import NotFound, TooLarge
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.ledger import service as ledger
from app.runs.memory.models import Memory
from app.runs.memory.schemas import MemoryPublic

MAX_CHARS = 16_000


def text_of(session: Session, user_id: str, agent: str | None) -> str:
    return memory.text if (memory := _find(session, user_id, agent)) else ""


def store(tx: Tx, owner: Owner, agent: str | None, text: str) -> Memory:
    if len(text) > MAX_CHARS:
        detail = f"A memory holds {MAX_CHARS:,} characters, and this would make {len(text):,}. Shorten it first."
        raise TooLarge("memory_full", detail)
    if memory := _find(tx, owner.user_id, agent):
        return memory.sqlmodel_update({"text": text, "updated_at": now()})
    tx.add(memory := Memory(id=new_id("mem"), agent=agent or "", text=text, updated_at=now(), **owner.columns))
    return memory


async def list_all(rt: Runtime, principal: Principal, listing: Listing, *, agent: str | None) -> Page[MemoryPublic]:
    principal.require("runs:read")
    return await page(rt.db, Memory, listing, principal.owns(Memory), *equal(Memory, agent=agent), show=_show)


async def get(rt: Runtime, principal: Principal, id: str) -> MemoryPublic:
    principal.require("runs:read")
    return _show(await _get(rt, principal, id))


async def update(rt: Runtime, principal: Principal, id: str, text: str) -> MemoryPublic:
    principal.require("runs")

    def change(tx: Tx) -> Memory:
        _log(tx, "memory.changed", principal, memory := _owned(tx, principal, id))
        return store(tx, memory.owner, memory.agent, text)

    return _show(await rt.db.write(change, lock=(await _get(rt, principal, id)).user_id))


async def erase(rt: Runtime, principal: Principal, id: str) -> None:
    principal.require("runs")

    def delete(tx: Tx) -> None:
        _log(tx, "memory.erased", principal, memory := _owned(tx, principal, id))
        tx.delete(memory)

    await rt.db.write(delete, lock=(await _get(rt, principal, id)).user_id)


async def _get(rt: Runtime, principal: Principal, id: str) -> Memory:
    return await rt.db.read(lambda session: _owned(session, principal, id))


def _owned(session: Session, principal: Principal, id: str) -> Memory:
    if memory := session.exec(select(Memory).where(Memory.id == id, principal.owns(Memory))).first():
        return memory
    raise NotFound.of("memory")


def _find(session: Session, user_id: str, agent: str | None) -> Memory | None:
    return session.exec(select(Memory).where(Memory.user_id == user_id, Memory.agent == (agent or ""))).first()


def _show(memory: Memory) -> MemoryPublic:
    return MemoryPublic(**memory.model_dump() | {"agent": memory.agent or None})


def _log(tx: Tx, kind: str, principal: Principal, memory: Memory) -> None:
    ledger.record(tx, kind, actor=principal.actor, owner=memory.owner, facts={"memory_id": memory.id})
