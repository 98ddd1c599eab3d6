"""Writes to the ledger. An entry commits with the thing that it records."""

import secrets
from collections.abc import Mapping
from typing import Any

from sqlalchemy import delete, update
from sqlmodel import col, select

from app.core.db.models import Actor, Owner
from app.core.db.transaction import Finisher, Tx
from app.core.runtime import Runtime
from app.ledger import keys
from app.ledger.appending import APPEND, Draft
from app.ledger.content import digest, plain, tool_name
from app.ledger.format import ERASURE, chain_name
from app.ledger.models import Chain, ChainNames, Entry, EntrySalt, SigningKey


def record(
    tx: Tx,
    kind: str,
    *,
    actor: Actor,
    owner: Owner | None = None,
    team: tuple[str, str] | None = None,
    session_id: str | None = None,
    run_id: str | None = None,
    tool: str | None = None,
    facts: Mapping[str, Any] | None = None,
    content: Mapping[str, Any] | None = None,
) -> None:
    """Appends to the owner's chain, else to that of `team` (its id and name), else to the deployment's.

    `facts` are kept as they are, so they may hold only opaque ids, numbers and our own words.
    `tool` and each value of `content` are kept as salted digests.
    """
    team_id, team_name = (owner.team_id, owner.team) if owner else team or (None, None)
    hidden = dict(content or {})
    if tool is not None:
        hidden["tool"] = tool = tool_name(tool)
    salt = secrets.token_hex(16)
    digests = {name: digest(salt, name, value) for name, value in hidden.items()}
    draft = Draft(
        chain=chain_name(owner.user_id if owner else None, team_id),
        kind=kind,
        actor=actor,
        payload={"facts": plain(facts or {}), "digests": digests},
        session_id=session_id,
        run_id=run_id,
        user=owner.user if owner else None,
        team=team_name,
        tool=tool,
        salt=salt if digests else None,
    )
    tx.stage(APPEND, draft)


def erase(tx: Tx, user_id: str, *, actor: Actor) -> None:
    """Forgets the user's name, tools' names and salts, and says so on their chains. Needs the user's lock."""
    tx.stage(_FORGET, (user_id, actor))


async def rotate_signing_key(rt: Runtime, actor: Actor) -> SigningKey:
    def rotate(tx: Tx) -> SigningKey:
        old, new = keys.replace(tx)
        record(tx, "ledger.key_rotated", actor=actor, facts={"old_key_id": old.id, "new_key_id": new.id})
        return new

    return await rt.db.write(rotate, lock=keys.LOCK)


def _forget(tx: Tx, erasures: list[tuple[str, Actor]]) -> None:
    for user_id, actor in erasures:
        entries = select(Entry.id).where(Entry.user_id == user_id)
        chains = tx.exec(select(Chain.id).where(Chain.user_id == user_id)).all()
        tx.exec(delete(EntrySalt).where(col(EntrySalt.id).in_(entries)))
        tx.exec(update(ChainNames).where(col(ChainNames.chain).in_(chains)).values(user=None))
        if own := [chain for chain in chains if chain.startswith(user_id)]:
            APPEND.run(tx, [Draft(chain, ERASURE, actor, {"facts": {}, "digests": {}}) for chain in own])


# After the appends, so that it also covers the entries that share its commit.
_FORGET = Finisher(APPEND.order + 1, _forget)
