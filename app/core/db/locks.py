"""Named locks on PostgreSQL, held to the end of the transaction. SQLite has one writer, and needs none."""

import hashlib
from collections.abc import Iterable

TAKE_LOCKS = "SELECT count(pg_advisory_xact_lock(key)) AS held FROM unnest(CAST(:keys AS bigint[])) AS key"


def lock_keys(names: Iterable[str]) -> list[int]:
    """Sorted, so that two transactions cannot each wait for the other."""
    digests = {hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names}
    return sorted(int.from_bytes(digest, signed=True) for digest in digests)
