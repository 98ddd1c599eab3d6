"""What a worker does each minute for sign-in and data care."""

import asyncio

from app.accounts import erasure, invitations, throttle
from app.accounts.retention import Retention
from app.core.runtime import Runtime


async def tend(rt: Runtime) -> None:
    """Side by side, so that a long or failing erasure does not starve the rest."""
    chores = (
        erasure.resume(rt),
        rt.shared(Retention).take_turn(),
        invitations.clear_expired(rt),
        throttle.clear_expired(rt),
    )
    for outcome in await asyncio.gather(*chores, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
