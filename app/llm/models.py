"""The one door to every model."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

from app.agent.prompt import Delta, Prompt
from app.core.errors import Invalid
from app.llm.errors import ModelError
from app.llm.providers import PROVIDERS, resolve
from app.llm.reply import Reply

if TYPE_CHECKING:
    from app.llm.wire.adapter import Adapter

__all__ = ["CustomModel", "Models", "Reply"]

CustomModel = Callable[[Prompt, Callable[[Delta], None]], Awaitable[Reply]]


class Models:
    def __init__(
        self,
        environ: Mapping[str, str],
        *,
        custom: Mapping[str, CustomModel] = MappingProxyType({}),
        stall_seconds: float = 300,
    ) -> None:
        self._environ = environ
        self._custom = custom
        self._stall_seconds = stall_seconds
        self._adapter: Adapter | None = None
        self._loading = asyncio.Lock()

    def check(self, model: str) -> None:
        """Raises `Invalid` unless the name is well formed and its provider is set up. Sends nothing."""
        if model not in self._custom:
            resolve(model, self._environ)

    def default_model(self) -> str | None:
        for provider in PROVIDERS.values():
            if provider.default_model and provider.key(self._environ):
                return f"{provider.name}:{provider.default_model}"
        return None

    async def stream(self, model: str, prompt: Prompt, on_delta: Callable[[Delta], None]) -> Reply:
        """Makes one attempt, and raises `ModelError` if it fails. Retries are the caller's, so that each is metered."""
        if model in self._custom:
            return await self._custom[model](prompt, on_delta)
        try:
            target = resolve(model, self._environ)
        except Invalid as error:
            # A worker may lack a key that the process which accepted the run had.
            raise ModelError(error.code, error.detail) from None
        async with self._loading:
            if self._adapter is None:
                self._adapter = await asyncio.to_thread(self._load_adapter)
            adapter = self._adapter
        return await adapter.stream(target, prompt, on_delta)

    async def aclose(self) -> None:
        adapter, self._adapter = self._adapter, None
        if adapter is not None:
            await adapter.aclose()

    def _load_adapter(self) -> "Adapter":
        """Runs in a thread: the import takes seconds, and leases are renewed on the event loop."""
        from app.llm.wire.adapter import Adapter

        return Adapter(self._stall_seconds)
