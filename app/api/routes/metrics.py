import hmac
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func
from sqlmodel import col, select

from app.api.deps import Rt
from app.auth.service import authenticate
from app.calls.models import Approval, Call
from app.connections.models import Connection
from app.core import metrics
from app.core.db.columns import DatabaseClock
from app.core.db.session import Session
from app.runs.models import UNFINISHED_RUN, Run
from app.work.models import Holder

router = APIRouter(tags=["health"])


class _Deployment(Collector):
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
async def get_metrics(rt: Rt, request: Request) -> PlainTextResponse:
    """For Prometheus. Send DEPUTIZE_METRICS_TOKEN, or an admin's key, as the bearer token."""
    secret, token = request.headers.get("authorization", "").partition(" ")[2].strip(), rt.settings.metrics_token
    if not (token and hmac.compare_digest(secret.encode(), token.encode())):
        (await authenticate(rt, secret, user=request.headers.get("deputize-user"))).require_admin()
    text = generate_latest(metrics.REGISTRY) + generate_latest(await rt.db.scan(_Deployment))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
