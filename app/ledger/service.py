"""Writes to the ledger. An entry commits with the thing that it records."""

from collections.abc import Collection, Mapping
from typing import Any

from app.core.db.columns import without_nul
from app.core.db.models import Actor, Owner
from app.core.db.transaction import Changes, Transaction, UserTransaction
from app.core.deps import CoreServices
from app.ledger import keys
from app.ledger.digests import ReadyDigest, digest, new_salt, to_plain_json
from app.ledger.format import chain_name
from app.ledger.models import SigningKey
from app.ledger.store import LedgerErasure, NewEntry, TeamLedgerErasure

_MAX_TOOL_LENGTH = 500


def record(
    tx: Changes,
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
    `tool` and each value of `content` are kept as salted digests. One value may be a `ReadyDigest`.
    """
    team_id, team_name = (owner.team_id, owner.team) if owner else team or (None, None)
    hidden = dict(content or {})
    if tool is not None:
        hidden["tool"] = tool = tool_name(tool)
    ready = next((value for value in hidden.values() if type(value) is ReadyDigest), None)
    salt = ready.salt if ready else new_salt()
    digests = {
        name: value.digest if ready and value is ready else digest(salt, name, value) for name, value in hidden.items()
    }
    entry = NewEntry(
        chain=chain_name(owner.user_id if owner else None, team_id),
        kind=kind,
        actor=actor,
        payload={"facts": to_plain_json(facts or {}), "digests": digests},
        session_id=session_id,
        run_id=run_id,
        user=owner.user if owner else None,
        team=team_name,
        tool=tool,
        salt=salt if digests else None,
    )
    tx.stage(entry)


def changes(
    before: Mapping[str, Any], after: Mapping[str, Any], *, with_values: Collection[str] = ()
) -> dict[str, Any]:
    """Facts for an edit: the names of the fields that differ, and the old values of those in `with_values`."""
    changed = sorted(name for name, value in before.items() if after[name] != value)
    return {"changed": changed, "previous": {name: before[name] for name in changed if name in with_values}}


def erase(tx: UserTransaction, user_id: str, *, actor: Actor) -> None:
    """Deletes the user's name, tool names and salts, and records the erasure on their chains."""
    tx.stage(LedgerErasure(user_id, actor))


def erase_team(tx: Transaction, team_id: str, *, actor: Actor) -> None:
    """As `erase`, for all of the team's chains, with those of users who have left. Its id takes its name's place."""
    tx.stage(TeamLedgerErasure(team_id, actor))


async def rotate_signing_key(services: CoreServices, actor: Actor) -> SigningKey:
    def rotate(tx: Transaction) -> SigningKey:
        old, new = keys.rotate(services.sealer, tx)
        record(tx, "ledger.key_rotated", actor=actor, facts={"old_key_id": old.id, "new_key_id": new.id})
        return new

    return await services.db.write(rotate, lock=keys.LOCK)


def tool_name(tool: str) -> str:
    """The name as both databases can store and index it."""
    return without_nul(tool[:_MAX_TOOL_LENGTH])
