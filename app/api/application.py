from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware

from app.api import problems
from app.api.gate import Gate
from app.api.routes import (
    approvals,
    calls,
    connections,
    events,
    health,
    keys,
    ledger,
    logins,
    oauth,
    policies,
    reference,
    resources,
    runs,
    servers,
    sessions,
    tools,
    usage,
    users,
    wrappers,
)
from app.core.runtime import Runtime

_NOUNS = (
    *(calls, runs, approvals, events, sessions, connections, tools, resources, wrappers, servers, oauth),
    *(policies, usage, ledger, users, keys, logins, health, reference),
)


def create_api(rt: Runtime) -> FastAPI:
    app = FastAPI(
        title="Deputize",
        version=version("deputize"),
        docs_url=None,
        redoc_url=None,
        responses=problems.RESPONSES,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.rt = rt
    problems.install(app)
    for noun in _NOUNS:
        app.include_router(noun.router)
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
