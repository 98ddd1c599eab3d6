"""Limits guesses at passwords. The counts are in SQL, so all replicas share them and a restart keeps them."""

import ipaddress
import math
from datetime import timedelta

from sqlalchemy import delete
from sqlmodel import col

from app.accounts.models import Attempts
from app.auth.credentials import digest
from app.core.db.transaction import Tx
from app.core.errors import RateLimited
from app.core.ids import now
from app.core.runtime import Runtime

WINDOW = timedelta(minutes=15)
FROM_ONE_PLACE = 5
"""For one email from one address. It is the lowest, so that a stranger locks out only themselves."""
FOR_ONE_EMAIL = 50
FROM_ONE_ADDRESS = 100

_LOCK = "sign_in_attempts"


async def count(rt: Runtime, email: str, address: str) -> None:
    """Comes before the check, so that guesses sent together cannot all pass. An unknown email counts alike."""

    def add(tx: Tx) -> None:
        for id, limit in _limits(email, address).items():
            attempts = tx.get(Attempts, id) or Attempts(id=id)
            if attempts.created_at + WINDOW <= now():
                attempts.created_at, attempts.count = now(), 0
            if attempts.count >= limit:
                seconds = math.ceil((attempts.created_at + WINDOW - now()).total_seconds())
                detail = f"There were too many wrong passwords. Try again in {math.ceil(seconds / 60)} min."
                raise RateLimited("too_many_attempts", detail, retry_after=seconds)
            attempts.count += 1
            tx.add(attempts)

    await rt.db.write(add, lock=_LOCK)


async def forgive(rt: Runtime, email: str, address: str) -> None:
    """The right password clears its own place's count, and takes only itself off the wider ones."""

    def take_back(tx: Tx) -> None:
        for id, limit in _limits(email, address).items():
            if attempts := tx.get(Attempts, id):
                attempts.count = 0 if limit == FROM_ONE_PLACE else max(0, attempts.count - 1)

    await rt.db.write(take_back, lock=_LOCK)


async def clear_expired(rt: Runtime) -> None:
    expired = delete(Attempts).where(col(Attempts.created_at) < now() - WINDOW)
    await rt.db.write(lambda tx: tx.exec(expired), lock=_LOCK)


def _limits(email: str, address: str) -> dict[str, int]:
    network = _network(address)
    return {
        digest(f"{email}\0{network}"): FROM_ONE_PLACE,
        digest(f"{email}\0"): FOR_ONE_EMAIL,
        digest(f"\0{network}"): FROM_ONE_ADDRESS,
    }


def _network(address: str) -> str:
    """One IPv6 customer has a whole /64."""
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or int(parsed) >> 64)
