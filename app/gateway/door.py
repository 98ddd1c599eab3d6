"""The gateway's place in front of the API."""

from starlette.types import ASGIApp

from app.core.runtime import Runtime


def wrap(rt: Runtime, api: ASGIApp) -> ASGIApp:
    return api
