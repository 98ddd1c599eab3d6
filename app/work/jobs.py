"""Tells the workers of queued work. The message is a hint: the sweeper finds whatever it misses."""

import structlog

from app.core.queue.redis import REDIS_FAULTS
from app.core.runtime import Runtime
from app.work.models import Work

log = structlog.get_logger()

START = "start"
WAKE_UP = "jobs"
WORKERS = "workers"
"""The topic for what only the holder of some work can do: `{"stop": id}` and `{"snapshot": id}`."""


def queue_name(rt: Runtime) -> str:
    return f"{rt.namespace}:queue"


def enqueue(rt: Runtime, work: Work) -> None:
    async def send() -> None:
        try:
            await rt.redis.client.enqueue_job(
                START, work.__tablename__, work.id, work.user_id, _queue_name=queue_name(rt), _expires=3600
            )
        except REDIS_FAULTS as error:
            log.warning("queue unreachable; the sweeper will start the work", work_id=work.id, error=str(error))
        else:
            rt.bus.publish(WAKE_UP)

    rt.spawn(send())
