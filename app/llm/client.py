"""The entry point for model requests, to any provider or to a custom model."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

from app.agent.prompt import Delta, ModelReply, Prompt
from app.core.config import ProviderConfig
from app.core.errors import Invalid
from app.core.outbound import Outbound, Proxies
from app.llm.errors import ModelError
from app.llm.estimate import OutputEstimate
from app.llm.providers import ProviderDirectory, TeamKey

if TYPE_CHECKING:
    from app.llm.sdk.adapter import SdkAdapter

CustomModel = Callable[[Prompt, Callable[[Delta], None]], Awaitable[ModelReply]]


class ModelClient:
    """Requests with a team's key go through `outbound`, and so cannot be made without it."""

    def __init__(
        self,
        environ: Mapping[str, str],
        sections: Mapping[str, ProviderConfig] = MappingProxyType({}),
        *,
        outbound: Outbound | None = None,
        custom: Mapping[str, CustomModel] = MappingProxyType({}),
        stall_seconds: float = 300,
    ) -> None:
        self.directory = ProviderDirectory(environ, sections)
        self._environ = environ
        self._outbound = outbound
        self._custom = custom
        self._stall_seconds = stall_seconds
        self._adapter: SdkAdapter | None = None
        self._loading = asyncio.Lock()

    def check(self, model: str, *, needs_key: bool = True) -> None:
        """Raises `Invalid` unless the name is well formed and the operator has set its provider up. Sends nothing."""
        if model not in self._custom:
            (self.directory.resolve if needs_key else self.directory.split)(model)

    def default_model(self) -> str | None:
        for provider in self.directory.providers.values():
            if provider.default_model and self.directory.key(provider):
                return f"{provider.name}:{provider.default_model}"
        return None

    async def stream(
        self,
        model: str,
        prompt: Prompt,
        on_delta: Callable[[Delta], None],
        output: OutputEstimate | None = None,
        team_key: TeamKey | None = None,
    ) -> ModelReply:
        """Makes one attempt, and raises `ModelError` if it fails. Retries are the caller's, so that each is metered.

        `output` is kept up to date, for a caller that may cancel the attempt.
        """
        output = output or OutputEstimate(prompt.settings.max_tokens)

        def count_and_pass_on(delta: Delta) -> None:
            output.add(delta)
            on_delta(delta)

        if model in self._custom:
            return await self._custom[model](prompt, count_and_pass_on)
        try:
            target = self.directory.resolve(model, team_key)
        except Invalid as error:
            # A worker may lack a key that the process which accepted the run had.
            raise ModelError(error.code, error.detail) from None
        async with self._loading:
            if self._adapter is None:
                self._adapter = await asyncio.to_thread(self._load_adapter)
            adapter = self._adapter
        return await adapter.stream(target, prompt, count_and_pass_on, output)

    async def aclose(self) -> None:
        adapter, self._adapter = self._adapter, None
        if adapter is not None:
            await adapter.aclose()

    def _load_adapter(self) -> "SdkAdapter":
        """Runs in a thread: the import takes seconds, and leases are renewed on the event loop."""
        from app.llm.sdk.adapter import SdkAdapter

        return SdkAdapter(self._stall_seconds, Proxies.read(self._environ), self._outbound)
