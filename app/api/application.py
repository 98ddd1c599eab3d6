import importlib
import pkgutil
from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from starlette.middleware.cors import CORSMiddleware

from app.api import console, problems, routes
from app.api.gate import Gate
from app.api.openapi import DescribedApi
from app.api.routes import health, metrics
from app.core.runtime import Runtime

# Routes are matched in order, so the busiest come first. The event streams come last, since their schema lists
# every type of event that has been imported by then.
_BUSIEST, _LAST = ("calls", "runs", "approvals"), ("events",)


def _routers() -> list[APIRouter]:
    """The `router` of each module in app/api/routes."""
    names = [module.name for module in pkgutil.iter_modules(routes.__path__) if module.name not in _BUSIEST + _LAST]
    return [importlib.import_module(f"{routes.__name__}.{name}").router for name in (*_BUSIEST, *names, *_LAST)]


def create_api(rt: Runtime) -> FastAPI:
    app = _create(rt, _routers())
    console.install(app)
    return app


def create_probes(rt: Runtime) -> FastAPI:
    """All that a worker serves."""
    return _create(rt, [health.router, metrics.router])


def _create(rt: Runtime, routers: list[APIRouter]) -> FastAPI:
    app = DescribedApi(
        routers,
        title="Deputize",
        version=version("deputize"),
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Its own would record queries.
        docs_url=None,
        redoc_url=None,
    )
    app.state.rt = rt
    problems.install(app)
    app.add_middleware(Gate, settings=rt.settings)
    if rt.settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=rt.settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "X-Request-Id"],
        )
    return app
