from fastapi import APIRouter
from sqlmodel import select

from app.api.deps import Rt
from app.core.errors import Unavailable
from app.core.queue.redis import REDIS_FAULTS

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def is_alive() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def is_ready(rt: Rt) -> dict[str, str]:
    if rt.stopping.is_set():
        raise Unavailable("stopping", "This process is shutting down. Use another replica.")
    await rt.db.first(select(1))
    try:
        await rt.redis.client.ping()
    except REDIS_FAULTS:
        raise Unavailable("queue_unavailable", "Redis cannot be reached. Work is kept, and starts late.") from None
    return {"status": "ok", "database": "postgresql" if rt.settings.on_postgres else "sqlite", "queue": rt.redis.kind}
