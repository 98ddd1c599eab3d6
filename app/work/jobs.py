"""Tells the workers of queued work. The message is a hint: `TaskPool.sweep` finds in SQL whatever it misses."""

from contextlib import suppress

from app.core.db.transaction import Changes
from app.core.deps import CoreServices
from app.core.queue.bus import Message
from app.core.queue.redis import REDIS_ERRORS, Redis
from app.core.queue.wake_ups import for_one_listener
from app.work.models import Work

QUEUED = "work_queued"
START = "start"
"""The name of the only arq job."""
ENQUEUED = for_one_listener("jobs")
"""The topic that tells a worker to poll now: arq, or SQL while Redis has a fault."""
WORKERS = "workers"
"""The topic for what only the holder of some work can do: `stop`, `snapshot` or `reader`, each with an id."""


def queue_name(services: CoreServices) -> str:
    return f"{services.namespace}:queue"


def notify_workers(tx: Changes, table: type[Work], id: str, user_id: str, team_id: str | None) -> None:
    tx.publish(QUEUED, {"work": [table.__tablename__, id, user_id, team_id]}, local=True)


def enqueue(services: CoreServices, redis: Redis, job: Message) -> None:
    async def send() -> None:
        with suppress(*REDIS_ERRORS):
            await redis.client.enqueue_job(START, *job["work"], _queue_name=queue_name(services), _expires=3600)
        services.bus.publish(ENQUEUED)

    if redis.fault:
        services.bus.publish(ENQUEUED, local=True)
    else:
        services.tasks.spawn(send())
