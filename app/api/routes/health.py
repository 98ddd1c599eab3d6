import hmac
from collections.abc import Iterator
from typing import Any, Literal

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func
from sqlmodel import Session, col, select

from app.api.admission import AdmittedRoute
from app.api.deps import ServicesDep
from app.calls.models import Approval, Call
from app.connections.models import Connection
from app.core import metrics
from app.core.db.columns import DatabaseClock
from app.core.db.models import Holder
from app.core.errors import Unavailable
from app.runs.models import UNFINISHED_RUN, Run

router = APIRouter(tags=["health"], route_class=AdmittedRoute)


@router.get("/healthz")
async def is_alive() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def is_ready(services: ServicesDep, exclude: Literal["queue"] | None = None) -> dict[str, str]:
    """With `exclude=queue`, a fault of Redis does not count, since most requests work without it."""
    if services.tasks.stopping.is_set():
        raise Unavailable("stopping", "This process is shutting down. Use another replica.")
    await services.db.first(select(1))
    await services.db.writability.check()
    if services.redis.fault and not exclude:
        raise Unavailable("queue_unavailable", f"{services.redis.fault} Runs and calls go on.")
    return {
        "status": "degraded" if services.redis.fault else "ok",
        "database": "postgresql" if services.settings.on_postgres else "sqlite",
        "queue": services.redis.kind,
    }


class _DeploymentGauges(Collector):
    """Gauges of the whole deployment, read from SQL. Every replica reports the same values."""

    def __init__(self, session: Session) -> None:
        def count(table: Any, *where: Any) -> int:
            return int(session.exec(select(func.count()).select_from(table).where(*where)).one())

        def by_status(name: str, about: str, table: Any, statuses: tuple[str, ...]) -> GaugeMetricFamily:
            gauge = GaugeMetricFamily(f"deputize_{name}", about, labels=["status"])
            for status in statuses:
                gauge.add_metric([status], count(table, table.status == status))
            return gauge

        plain = {
            ("queue_depth", "Runs that wait for a worker."): count(Run, Run.status == "queued"),
            ("breakers_open", "Connections cut off."): count(Connection, col(Connection.breaker_until).is_not(None)),
            ("approvals_pending", "Undecided approvals."): count(Approval, Approval.status == "pending"),
            ("processes", "Processes with a live lease."): count(Holder, col(Holder.expires_at) > DatabaseClock()),
        }
        self._gauges = [
            *(GaugeMetricFamily(f"deputize_{name}", about, value) for (name, about), value in plain.items()),
            by_status("runs", "Unfinished runs.", Run, UNFINISHED_RUN),
            by_status("calls", "Calls that are under way, or need a look.", Call, ("running", "unknown")),
            by_status("connections", "Connections.", Connection, ("connected", "needs_authorization")),
        ]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from self._gauges


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(services: ServicesDep, request: Request) -> PlainTextResponse:
    """For Prometheus. Send DEPUTIZE_METRICS_TOKEN, or an admin's key, as the bearer token."""
    secret, token = request.headers.get("authorization", "").partition(" ")[2].strip(), services.settings.metrics_token
    if not (token and hmac.compare_digest(secret.encode(), token.encode())):
        (await services.authenticator.authenticate(secret, user=request.headers.get("deputize-user"))).require_admin()
    metrics.REDIS_UP.set(services.redis.fault is None)
    text = metrics.as_text() + generate_latest(await services.db.scan(_DeploymentGauges))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
