"""Scans the ledger where it is stored, a page at a time."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from sqlalchemy import func, or_
from sqlmodel import col, select

from app.core.runtime import Runtime
from app.ledger import keys, pages
from app.ledger.checks import Fault, PublicKeys, Tally, Walk
from app.ledger.content import digest
from app.ledger.format import ERASURE, NO_HASH, Line, owners_of, read_line, timestamp
from app.ledger.models import Chain, Entry, EntrySalt
from app.ledger.saved import SavedHeads
from app.ledger.schemas import Finding, ScanReport
from app.ledger.scope import Scope

_PROGRESS_EVERY = 1000
_REPEATED = ("id", "chain", "step", "kind", "hash", "session_id", "run_id")
_WITH_SALTS = select(Entry, EntrySalt).outerjoin(EntrySalt, col(EntrySalt.id) == Entry.id)


async def scan(rt: Runtime, scope: Scope, checkpoint: Iterable[Line] | None) -> AsyncIterator[ScanReport]:
    """Yields progress, and last the verdict."""
    steps = select(func.coalesce(func.sum(Chain.step), 0)).where(*scope.covers(Chain))
    total = int(await rt.db.scan(lambda session: session.exec(steps).one()))
    tally, finding = Tally(), None
    try:
        async for _ in _entries_checked(rt, scope, checkpoint, tally):
            if tally.entries % _PROGRESS_EVERY == 0:
                yield ScanReport(intact=None, total=max(total, tally.entries), **vars(tally))
            # A signature takes a fraction of a millisecond, and no other request waits for more than one.
            await asyncio.sleep(0)
    except Fault as fault:
        finding = Finding(reason=fault.reason, detail=fault.detail, chain=fault.chain, step=fault.step)
    yield ScanReport(intact=finding is None, fault=finding, total=max(total, tally.entries), **vars(tally))


async def _entries_checked(
    rt: Runtime, scope: Scope, checkpoint: Iterable[Line] | None, tally: Tally
) -> AsyncIterator[None]:
    public = await _public_keys(rt)
    saved = SavedHeads(checkpoint, public, vars(scope), tally)
    async for chains in pages.chains(rt, scope):
        # Read after the heads, so that a key made during the scan is known.
        public = await _public_keys(rt)
        for chain in chains:
            async for _ in _chain_checked(rt, chain, public, saved):
                tally.entries += 1
                yield
            tally.chains += 1
    await _check_no_strays(rt, scope)
    saved.finish()


async def _public_keys(rt: Runtime) -> PublicKeys:
    return {key.id: key.public_key for key in await keys.genuine(rt)}


async def _chain_checked(rt: Runtime, chain: Chain, public: PublicKeys, saved: SavedHeads) -> AsyncIterator[None]:
    walk, time, first_unsalted = Walk(chain.id, 0, NO_HASH), None, None
    saved.begin(walk)
    while walk.step < chain.step:
        rows: Sequence[Any] = await pages.entries(rt, _WITH_SALTS, chain.id, after=walk.step, up_to=chain.step)
        if not rows:
            raise walk.fault("missing_tail", f"The chain stops here, but its head is at step {chain.step}.")
        for row, salt in rows:
            entry = walk.take(read_line(row.line), public)
            time = entry["time"]
            if column := _wrong_column(row, salt, entry):
                raise Fault("wrong_index", f"The stored `{column}` is not the signed one.", chain.id, walk.step)
            if salt is None and entry["payload"].get("digests"):
                first_unsalted = first_unsalted or walk.step
            if entry["kind"] == ERASURE:
                first_unsalted = None
            saved.passing(walk)
            yield
    if first_unsalted and not await _erased_since(rt, chain):
        raise Fault("wrong_index", "The entry's salt is gone, and no erasure was recorded.", chain.id, first_unsalted)
    head = (chain.hash, timestamp(chain.time), (chain.user_id, chain.team_id))
    if head != (walk.hash, time, owners_of(chain.id)):
        raise Fault("wrong_index", "The chain's stored head is not its last entry.", chain.id, walk.step)
    saved.end(walk)


def _wrong_column(row: Entry, salt: EntrySalt | None, entry: Line) -> str | None:
    """Filters and exports go by these columns, so a changed one could hide an entry or show it to a stranger."""
    user_id, team_id = owners_of(entry["chain"])
    signed = {name: entry[name] for name in _REPEATED} | {"user_id": user_id, "team_id": team_id}
    stored = {name: getattr(row, name) for name in signed}
    signed["created_at"], stored["created_at"] = entry["time"], timestamp(row.created_at)
    if salt:
        signed["tool"] = entry["payload"].get("digests", {}).get("tool")
        try:
            stored["tool"] = None if salt.tool is None else digest(salt.salt, "tool", salt.tool)
        except ValueError:
            return "salt"
    return next((name for name in signed if stored[name] != signed[name]), None)


async def _erased_since(rt: Runtime, chain: Chain) -> bool:
    """The user may have been erased while the scan was on its way."""
    later = select(Entry.id).where(Entry.chain == chain.id, Entry.step > chain.step, Entry.kind == ERASURE)
    return await rt.db.first(later) is not None


async def _check_no_strays(rt: Runtime, scope: Scope) -> None:
    """Finds the entries that no walk from a head would reach."""
    is_stray = or_(
        col(Chain.id).is_(None),
        ~col(Entry.step).between(1, Chain.step),
        col(Entry.user_id).is_distinct_from(Chain.user_id),
        col(Entry.team_id).is_distinct_from(Chain.team_id),
    )
    joined = select(Entry.chain, Entry.step).outerjoin(Chain, col(Chain.id) == Entry.chain)
    strays = joined.where(*scope.covers(Entry), is_stray).order_by(col(Entry.chain), col(Entry.step)).limit(1)
    if stray := await rt.db.scan(lambda session: session.exec(strays).first()):
        raise Fault("wrong_index", "No stored head covers this entry.", *stray)
