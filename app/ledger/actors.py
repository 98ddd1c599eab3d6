"""Outside actors. Each signs the entries of a chain of its own, and we countersign."""

from functools import partial

from sqlmodel import col

from app.core import jsontext
from app.core.db.database import Database
from app.core.db.models import Actor, Owner
from app.core.db.transaction import Transaction
from app.core.errors import Conflict, Invalid, NotFound, TooLarge
from app.ledger import entries
from app.ledger.digests import to_plain_json
from app.ledger.format import STATEMENT, chain_name, fingerprint, is_signed, statement_hash
from app.ledger.models import Chain, LedgerEntry
from app.ledger.schemas import ActorPublic, EntryPublic, Statement
from app.ledger.store import ActorStatement, NewEntry

MAX_STATEMENT_BYTES = 16 * 1024


async def register(db: Database, owner: Owner | None, by: Actor, public_key: str) -> ActorPublic:
    """Registering a key again gives the same actor."""
    id = fingerprint("actor", public_key)
    chain = _chain_of(owner, id)
    payload = {"facts": {"public_key": public_key}, "digests": {}}
    user, team = (owner.user, owner.team) if owner else (None, None)
    new = NewEntry(chain, "actor.registered", by, payload, user=user, team=team)
    await db.write(partial(_stage, 1, new), lock=_locks(owner, chain))
    return await get(db, owner, id)


async def get(db: Database, owner: Owner | None, id: str) -> ActorPublic:
    chain = await db.get(Chain, _chain_of(owner, id)) if id.startswith("actor_") and "@" not in id else None
    if chain is None:
        raise NotFound.of("actor")
    first = await entries.find(db, col(LedgerEntry.chain) == chain.id, col(LedgerEntry.step) == 1)
    return ActorPublic(
        id=id,
        public_key=first.payload["facts"]["public_key"],
        chain=chain.id,
        step=chain.step,
        hash=chain.hash,
        **first.model_dump(include={"user", "team", "created_at"}),
    )


async def append(db: Database, owner: Owner | None, id: str, statement: Statement) -> EntryPublic:
    actor = await get(db, owner, id)
    _check_payload(statement)
    if (statement.step, statement.prev_hash) != (actor.step + 1, actor.hash):
        raise _stale(actor)
    signed = statement_hash(actor.chain, statement.step, statement.prev_hash, statement.payload)
    if not is_signed(actor.public_key, signed, statement.signature):
        raise Invalid("bad_signature", "The signature is not this actor's over the chain, step, prev_hash and payload.")
    payload = {"public_key": actor.public_key, "statement": statement.payload, "signature": statement.signature}
    new = NewEntry(actor.chain, STATEMENT, Actor(id, "agent"), payload)
    staged = await db.write(partial(_stage, statement.step, new), lock=_locks(owner, actor.chain))
    if not staged.is_stored:
        raise _stale(await get(db, owner, id))
    entry = await entries.find(db, col(LedgerEntry.chain) == actor.chain, col(LedgerEntry.step) == statement.step)
    return EntryPublic.model_validate(entry.model_dump())


def _stage(step: int, new: NewEntry, tx: Transaction) -> ActorStatement:
    tx.stage(statement := ActorStatement(step, new))
    return statement


def _chain_of(owner: Owner | None, id: str) -> str:
    return chain_name(owner.user_id, owner.team_id, id) if owner else id


def _locks(owner: Owner | None, chain: str) -> list[str]:
    return [owner.user_id, chain] if owner else [chain]


def _check_payload(statement: Statement) -> None:
    if len(jsontext.encode(statement.payload)) > MAX_STATEMENT_BYTES:
        raise TooLarge("payload_too_large", f"A payload may have {MAX_STATEMENT_BYTES:,} bytes. Send a digest instead.")
    if to_plain_json(statement.payload) != statement.payload:
        raise Invalid("invalid_payload", "A number in the payload is beyond ±(2^53 - 1). Send it as a string.")


def _stale(actor: ActorPublic) -> Conflict:
    detail = f"The chain is at step {actor.step}. Sign step {actor.step + 1} with `hash` as its prev_hash."
    return Conflict("stale_step", detail, step=actor.step, hash=actor.hash)
