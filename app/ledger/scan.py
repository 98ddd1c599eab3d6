"""Verifies the ledger in the database, a page at a time."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from sqlalchemy import func, or_
from sqlmodel import col, select

from app.core.db.database import Database
from app.core.deps import CoreServices
from app.ledger import entries, keys
from app.ledger.digests import digest
from app.ledger.entries import LedgerScope
from app.ledger.format import ERASURE, NO_HASH, TEAM_ERASURE, Line, other_actor, owners_of, read_line, timestamp
from app.ledger.models import Chain, EntryActor, EntrySalt, LedgerEntry
from app.ledger.schemas import Finding, ScanReport
from app.ledger.verification import ChainVerifier, LedgerFault, PublicKeys, SavedHeads, VerifiedCounts

_PROGRESS_EVERY = 1000
_ERASURES = (ERASURE, TEAM_ERASURE)
_INDEXED_COLUMNS = ("id", "chain", "step", "kind", "hash", "session_id", "run_id")
_STORED = (
    select(LedgerEntry, EntrySalt, EntryActor.actor)
    .outerjoin(EntrySalt, col(EntrySalt.id) == LedgerEntry.id)
    .outerjoin(EntryActor, col(EntryActor.id) == LedgerEntry.id)
)


async def scan(
    services: CoreServices, scope: LedgerScope, checkpoint: Iterable[Line] | None
) -> AsyncIterator[ScanReport]:
    """Yields progress, and last the verdict."""
    steps = select(func.coalesce(func.sum(Chain.step), 0)).where(*scope.covers(Chain))
    total = int(await services.db.scan(lambda session: session.exec(steps).one()))
    counts, finding = VerifiedCounts(), None
    try:
        async for _ in _verify_all(services, scope, checkpoint, counts):
            if counts.entries % _PROGRESS_EVERY == 0:
                yield ScanReport(intact=None, total=max(total, counts.entries), **vars(counts))
            # A signature takes a fraction of a millisecond, and no other request waits for more than one.
            await asyncio.sleep(0)
    except LedgerFault as fault:
        finding = Finding(reason=fault.reason, detail=fault.detail, chain=fault.chain, step=fault.step)
    yield ScanReport(intact=finding is None, fault=finding, total=max(total, counts.entries), **vars(counts))


async def _verify_all(
    services: CoreServices, scope: LedgerScope, checkpoint: Iterable[Line] | None, counts: VerifiedCounts
) -> AsyncIterator[None]:
    public = await _public_keys(services)
    saved = SavedHeads(checkpoint, public, vars(scope), counts)
    async for chains in entries.chain_pages(services.db, scope):
        # Read after the heads, so that a key made during the scan is known.
        public = await _public_keys(services)
        for chain in chains:
            async for _ in _verify_chain(services.db, chain, public, saved):
                counts.entries += 1
                yield
            counts.chains += 1
    await _check_no_strays(services.db, scope)
    saved.finish()


async def _public_keys(services: CoreServices) -> PublicKeys:
    return {key.id: key.public_key for key in await keys.list_authentic(services)}


async def _verify_chain(db: Database, chain: Chain, public: PublicKeys, saved: SavedHeads) -> AsyncIterator[None]:
    verifier, time, first_unsalted = ChainVerifier(chain.id, 0, NO_HASH), None, None
    saved.begin(verifier)
    while verifier.step < chain.step:
        rows: Sequence[Any] = await entries.entry_page(db, _STORED, chain.id, after=verifier.step, up_to=chain.step)
        if not rows:
            raise verifier.fault("missing_tail", f"The chain stops here, but its head is at step {chain.step}.")
        for row, salt, actor in rows:
            entry = verifier.check_next(read_line(row.line), public)
            time = entry["time"]
            if column := _wrong_column(row, salt, actor, entry):
                raise LedgerFault(
                    "wrong_index", f"The stored `{column}` is not the signed one.", chain.id, verifier.step
                )
            if salt is None and entry["payload"].get("digests"):
                first_unsalted = first_unsalted or verifier.step
            if entry["kind"] in _ERASURES:
                first_unsalted = None
            saved.check_step(verifier)
            yield
    if first_unsalted and not await _erased_since(db, chain):
        raise LedgerFault(
            "wrong_index", "The entry's salt is gone, and no erasure was recorded.", chain.id, first_unsalted
        )
    head = (chain.hash, timestamp(chain.time), (chain.user_id, chain.team_id))
    if head != (verifier.hash, time, owners_of(chain.id)):
        raise LedgerFault("wrong_index", "The chain's stored head is not its last entry.", chain.id, verifier.step)
    saved.end(verifier)


def _wrong_column(row: LedgerEntry, salt: EntrySalt | None, actor: str | None, entry: Line) -> str | None:
    """Filters and exports go by these columns, so a changed one could hide an entry or show it to a stranger."""
    user_id, team_id = owners_of(entry["chain"])
    signed = {name: entry[name] for name in _INDEXED_COLUMNS} | {"user_id": user_id, "team_id": team_id}
    stored = {name: getattr(row, name) for name in signed}
    signed["created_at"], stored["created_at"] = entry["time"], timestamp(row.created_at)
    signed["actor"], stored["actor"] = other_actor(entry["actor"], entry["chain"], entry["run_id"]), actor
    if salt:
        signed["tool"] = entry["payload"].get("digests", {}).get("tool")
        try:
            stored["tool"] = None if salt.tool is None else digest(salt.salt, "tool", salt.tool)
        except ValueError:
            return "salt"
    return next((name for name in signed if stored[name] != signed[name]), None)


async def _erased_since(db: Database, chain: Chain) -> bool:
    """Whether the user or the team was erased during the scan."""
    later = select(LedgerEntry.id).where(
        LedgerEntry.chain == chain.id, LedgerEntry.step > chain.step, col(LedgerEntry.kind).in_(_ERASURES)
    )
    return await db.first(later) is not None


async def _check_no_strays(db: Database, scope: LedgerScope) -> None:
    """Finds entries that belong to no chain's stored head."""
    is_orphan = or_(
        col(Chain.id).is_(None),
        ~col(LedgerEntry.step).between(1, Chain.step),
        col(LedgerEntry.user_id).is_distinct_from(Chain.user_id),
        col(LedgerEntry.team_id).is_distinct_from(Chain.team_id),
    )
    joined = select(LedgerEntry.chain, LedgerEntry.step).outerjoin(Chain, col(Chain.id) == LedgerEntry.chain)
    orphans = (
        joined.where(*scope.covers(LedgerEntry), is_orphan)
        .order_by(col(LedgerEntry.chain), col(LedgerEntry.step))
        .limit(1)
    )
    if orphan := await db.scan(lambda session: session.exec(orphans).first(), is_long=True):
        raise LedgerFault("wrong_index", "No stored head covers this entry.", *orphan)
