import asyncio
import inspect


async def until(condition, timeout=30, *, every=0.02):
    """Waits for a state that another process reaches and that no event announces. Returns the truthy value."""
    async with asyncio.timeout(timeout):
        while True:
            value = condition()
            if inspect.isawaitable(value):
                value = await value
            if value:
                return value
            await asyncio.sleep(every)
