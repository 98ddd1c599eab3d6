"""Outside actors. Each signs the entries of a chain of its own, and we countersign."""

from functools import partial

from sqlmodel import col, select

from app.core import jsontext
from app.core.db.models import Actor, Owner
from app.core.db.transaction import Finisher, Tx
from app.core.errors import Conflict, Invalid, NotFound, TooLarge
from app.core.runtime import Runtime
from app.ledger import entries
from app.ledger.appending import APPEND, Draft
from app.ledger.content import plain
from app.ledger.format import STATEMENT, chain_name, fingerprint, is_signed, statement_hash
from app.ledger.models import Chain, Entry
from app.ledger.schemas import ActorPublic, EntryPublic, Statement

LARGEST_STATEMENT = 16 * 1024


async def register(rt: Runtime, owner: Owner | None, by: Actor, public_key: str) -> ActorPublic:
    """Registering a key again gives the same actor."""
    id = fingerprint("actor", public_key)
    chain = _chain_of(owner, id)
    payload = {"facts": {"public_key": public_key}, "digests": {}}
    user, team = (owner.user, owner.team) if owner else (None, None)
    draft = Draft(chain, "actor.registered", by, payload, user=user, team=team)
    await rt.db.write(partial(_offer, 1, draft), lock=_locks(owner, chain))
    return await get(rt, owner, id)


async def get(rt: Runtime, owner: Owner | None, id: str) -> ActorPublic:
    chain = await rt.db.get(Chain, _chain_of(owner, id)) if id.startswith("actor_") and "@" not in id else None
    if chain is None:
        raise NotFound.of("actor")
    first = await entries.find(rt, col(Entry.chain) == chain.id, col(Entry.step) == 1)
    return ActorPublic(
        id=id,
        public_key=first.payload["facts"]["public_key"],
        chain=chain.id,
        step=chain.step,
        hash=chain.hash,
        **first.model_dump(include={"user", "team", "created_at"}),
    )


async def append(rt: Runtime, owner: Owner | None, id: str, statement: Statement) -> EntryPublic:
    actor = await get(rt, owner, id)
    _check_payload(statement)
    if (statement.step, statement.prev_hash) != (actor.step + 1, actor.hash):
        raise _stale(actor)
    signed = statement_hash(actor.chain, statement.step, statement.prev_hash, statement.payload)
    if not is_signed(actor.public_key, signed, statement.signature):
        raise Invalid("bad_signature", "The signature is not this actor's over the chain, step, prev_hash and payload.")
    payload = {"public_key": actor.public_key, "statement": statement.payload, "signature": statement.signature}
    draft = Draft(actor.chain, STATEMENT, Actor(id, "agent"), payload)
    stored = await rt.db.write(partial(_offer, statement.step, draft), lock=_locks(owner, actor.chain))
    if not stored:
        raise _stale(await get(rt, owner, id))
    entry = await entries.find(rt, col(Entry.chain) == actor.chain, col(Entry.step) == statement.step)
    return EntryPublic.model_validate(entry.model_dump())


def _offer(step: int, draft: Draft, tx: Tx) -> list[Draft]:
    """Returns a list that holds the draft, once committed, if its step was still free."""
    stored: list[Draft] = []
    tx.stage(_APPEND_AT_STEP, (step, draft, stored))
    return stored


def _append_at_step(tx: Tx, offers: list[tuple[int, Draft, list[Draft]]]) -> None:
    # Decided here and not in each write, which would not see an offer for the same step in the same commit.
    for step, draft, stored in offers:
        if (tx.exec(select(Chain.step).where(Chain.id == draft.chain)).first() or 0) == step - 1:
            APPEND.run(tx, [draft])
            stored.append(draft)


# An actor's chain is appended to only under the write lock of its name, so these heads are never waited for.
_APPEND_AT_STEP = Finisher(APPEND.order + 2, _append_at_step)


def _chain_of(owner: Owner | None, id: str) -> str:
    return chain_name(owner.user_id, owner.team_id, id) if owner else id


def _locks(owner: Owner | None, chain: str) -> list[str]:
    return [owner.user_id, chain] if owner else [chain]


def _check_payload(statement: Statement) -> None:
    if len(jsontext.dumps(statement.payload).encode()) > LARGEST_STATEMENT:
        raise TooLarge("payload_too_large", f"A payload may have {LARGEST_STATEMENT:,} bytes. Send a digest instead.")
    if plain(statement.payload) != statement.payload:
        raise Invalid("invalid_payload", "A number in the payload is beyond ±(2^53 - 1). Send it as a string.")


def _stale(actor: ActorPublic) -> Conflict:
    detail = f"The chain is at step {actor.step}. Sign step {actor.step + 1} with `hash` as its prev_hash."
    return Conflict("stale_step", detail, step=actor.step, hash=actor.hash)
