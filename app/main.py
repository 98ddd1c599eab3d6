"""Wires a process together: the runtime, and the API, the worker or both."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from fastapi import FastAPI

from app.api.application import create_api
from app.auth import keys
from app.core.runtime import Runtime, open_runtime
from app.core.settings import Settings
from app.work.presence import Presence


@dataclass(frozen=True)
class Service:
    rt: Runtime
    api: FastAPI
    first_key: str | None
    """The admin key, when this start made it up."""


@asynccontextmanager
async def open_service(
    settings: Settings, *, worker: bool = True, samples: Mapping[str, object] | None = None
) -> AsyncIterator[Service]:
    async with open_runtime(settings) as rt:
        await rt.shared(Presence).start()
        yield Service(rt, create_api(rt), await keys.ensure_first_key(rt))
