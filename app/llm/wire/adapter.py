"""One streamed attempt against a provider."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model, StreamedResponse

from app.agent.prompt import Delta, Prompt, Tokens
from app.llm.errors import ModelError
from app.llm.estimate import estimate_input
from app.llm.images import fit_images, has_images
from app.llm.providers import Target
from app.llm.reply import Reply
from app.llm.wire import clients, failures
from app.llm.wire.history import to_messages
from app.llm.wire.pool import create_pool
from app.llm.wire.request import to_parameters, to_settings
from app.llm.wire.response import Deltas, to_entry, to_tokens

_MAX_CACHED_MODELS = 256


class Adapter:
    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._pool = create_pool(stall_seconds)
        self._factories: dict[str, clients.ModelFactory] = {}
        self._models: dict[str, Model] = {}
        self._building = asyncio.Lock()
        self._text_only: set[str] = set()

    async def stream(self, target: Target, prompt: Prompt, on_delta: Callable[[Delta], None]) -> Reply:
        model = self._models.get(target.model) or await self._build(target)
        if has_images(prompt.entries):
            supported = target.model not in self._text_only
            prompt = replace(prompt, entries=await asyncio.to_thread(fit_images, prompt.entries, supported=supported))
        messages = to_messages(prompt.entries, provider=target.provider.name, system=model.system)
        settings, parameters = to_settings(target, model, prompt), to_parameters(target, model, prompt)
        stream: StreamedResponse | None = None
        deltas, in_callback = Deltas(), False
        try:
            # The socket's own timeout would never end a stream that sends only keep-alives.
            async with (
                asyncio.timeout(self._stall_seconds) as stall,
                model_request_stream(
                    model, messages, model_settings=settings, model_request_parameters=parameters, instrument=False
                ) as stream,
            ):
                async for event in stream:
                    stall.reschedule(asyncio.get_running_loop().time() + self._stall_seconds)
                    if delta := deltas.read(event):
                        in_callback = True
                        on_delta(delta)
                        in_callback = False
            response = stream.get()
            _require_complete(response)
        except Exception as error:
            if in_callback or isinstance(error, Warning):  # Neither is the provider's fault.
                raise
            # Not chained: an SDK's error can hold the request, and so the key.
            raise self._failure(target, prompt, stream, error) from None
        entry = to_entry(target, prompt, response)
        return Reply(entry, to_tokens(prompt, response, entry, complete=True))

    async def aclose(self) -> None:
        await self._pool.aclose()

    def _failure(self, target: Target, prompt: Prompt, stream: StreamedResponse | None, error: Exception) -> ModelError:
        if stream is not None:
            partial = stream.get()
            complete = partial.finish_reason is not None
            tokens = to_tokens(prompt, partial, to_entry(target, prompt, partial), complete=complete)
        elif failures.was_never_served(error):
            tokens = Tokens()
        else:
            tokens = Tokens(input=estimate_input(prompt), estimated=True)
        if failures.refuses_images(error) and has_images(prompt.entries) and target.provider.name == "openai-chat":
            # One screenshot would otherwise end a session on a text-only model for good.
            self._text_only.add(target.model)
            detail = f"{target.model} does not read images. The next attempt sends a note in place of each."
            return ModelError("images_unsupported", detail, retryable=True, retry_after=0, tokens=tokens)
        return failures.explain(target, error, tokens)

    async def _build(self, target: Target) -> Model:
        async with self._building:
            if target.model not in self._models:
                if len(self._models) >= _MAX_CACHED_MODELS:
                    self._models.clear()
                self._models[target.model] = await asyncio.to_thread(self._import_and_build, target)
            return self._models[target.model]

    def _import_and_build(self, target: Target) -> Model:
        if target.provider.name not in self._factories:
            self._factories[target.provider.name] = clients.connect(target, self._pool)
        model = self._factories[target.provider.name](target.model_id)
        _ = model.profile  # Its first use loads the price data.
        return model


def _require_complete(response: ModelResponse) -> None:
    """A stream that ends early raises nothing by itself."""
    reason = (response.provider_details or {}).get("finish_reason")
    if response.finish_reason == "error":
        raise failures.CutStream(f"it ended with {reason or 'an error'}")
    if response.finish_reason is None and reason is None:
        raise failures.CutStream("the stream ended early")
