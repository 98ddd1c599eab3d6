import asyncio
import inspect
from time import monotonic


async def until(condition, timeout=30, *, every=None):
    """Waits for a state that another process reaches and that no event announces. Returns the truthy value.

    Without `every`, the pauses grow with the wait, since asking costs the processor time that the other process needs.
    """
    began = monotonic()
    async with asyncio.timeout(timeout):
        while True:
            value = condition()
            if inspect.isawaitable(value):
                value = await value
            if value:
                return value
            await asyncio.sleep(every or min(0.02 + (monotonic() - began) / 5, 0.25))
