from collections.abc import Sequence
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from starlette.middleware.cors import CORSMiddleware

from app.api import problems
from app.api.console import install as install_console
from app.api.deps import Services
from app.api.middleware import ResponseMiddleware
from app.api.openapi import DescribedApi
from app.api.replies import LargeRepliesMiddleware
from app.api.routes import (
    accounts,
    agents,
    approvals,
    calls,
    connections,
    console,
    directory,
    events,
    files,
    gateway,
    health,
    keys,
    ledger,
    login_links,
    mail,
    memories,
    model_keys,
    oauth,
    policies,
    quotas,
    reference,
    resources,
    runs,
    schedules,
    servers,
    sessions,
    skills,
    teams,
    tools,
    usage,
    users,
    webhooks,
)

# Routes are matched in order, so the busiest come first.
ROUTERS = (
    calls.router,
    runs.router,
    approvals.router,
    accounts.router,
    agents.router,
    connections.router,
    servers.router,
    directory.router,
    console.router,
    files.router,
    gateway.router,
    health.router,
    keys.router,
    ledger.router,
    login_links.router,
    memories.router,
    model_keys.router,  # Before teams, whose paths take any name.
    oauth.router,
    policies.router,
    quotas.router,
    reference.router,
    resources.router,
    schedules.router,
    sessions.router,
    skills.router,
    tools.router,
    usage.router,
    users.router,
    webhooks.router,
    mail.router,
    teams.router,  # Last, since a name may have slashes, and so `/v1/teams/{team}` matches any longer path.
    events.router,
)


def create_api(services: Services) -> FastAPI:
    app = _create(services, ROUTERS)
    install_console(app, services.settings)
    return app


def create_probes(services: Services) -> FastAPI:
    """The health and metrics routes, which are all that a worker serves."""
    return _create(services, [health.router])


def describe(routers: Sequence[APIRouter]) -> FastAPI:
    """The routes with no services behind them, which is enough for the OpenAPI document."""
    return DescribedApi(
        routers,
        title="Deputize",
        version=version("deputize"),
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Its own would record queries.
        docs_url=None,
        redoc_url=None,
    )


def _create(services: Services, routers: Sequence[APIRouter]) -> FastAPI:
    app = describe(routers)
    app.state.services = services
    problems.install(app)
    app.add_middleware(LargeRepliesMiddleware, settings=services.settings)
    app.add_middleware(ResponseMiddleware)
    if services.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=services.settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "X-Request-Id"],
        )
    return app
