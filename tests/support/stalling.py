import asyncio

READ_ONLY = {"readOnlyHint": True}


class Stall:
    """A tool's handler that stops once a call has arrived, until it is released."""

    def __init__(self):
        self.arrived, self.release = asyncio.Event(), asyncio.Event()

    async def __call__(self, arguments, ctx):
        self.arrived.set()
        await self.release.wait()
        return "Done at last."
