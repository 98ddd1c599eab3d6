import asyncio

from app.upstream.exchange import Json

_MOST_BEHIND = 1024


class Outbox(asyncio.Queue[Json | None]):
    """Messages on their way to one client. One that reads too slowly misses progress, and nothing else."""

    def tell(self, message: Json) -> None:
        if self.qsize() < _MOST_BEHIND or message.get("method") != "notifications/progress":
            self.put_nowait(message)
