"""The operator's functions that change a prompt. Any failure stops the run, since one may remove secrets."""

import asyncio
import copy
import inspect
import pkgutil
import traceback
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Literal

import structlog

from app.agent.prompt import Prompt
from app.agent.transcript import AssistantEntry, ToolEntry, TranscriptEntry, UserEntry
from app.core.config import Config
from app.core.errors import SetupError, UpstreamFailed
from app.runs.models import RunData

log = structlog.get_logger()

_THREADS = 32


@dataclass(frozen=True)
class TransformContext:
    purpose: Literal["turn", "summary"]
    user: str
    team: str | None
    run_id: str
    session_id: str
    agent: str | None
    metadata: Mapping[str, str]


class _InvalidResult(Exception):
    """Its message is ours, so it is safe to show."""


class Transforms:
    def __init__(self, config: Config) -> None:
        self._steps = [
            (f"context.transforms.{index}", _load(index, each.python), each.timeout_seconds)
            for index, each in enumerate(config.context.transforms)
        ]
        # Their own threads, so that a stuck transform cannot starve the database's reads.
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="transform")

    async def apply(self, prompt: Prompt, run: RunData, purpose: Literal["turn", "summary"]) -> Prompt:
        if not self._steps:
            return prompt
        context = TransformContext(purpose, run.user, run.team, run.id, run.session_id, run.agent, dict(run.meta))
        prompt = await asyncio.to_thread(copy.deepcopy, replace(prompt, entries=[*prompt.entries]))
        for name, function, seconds in self._steps:
            try:
                async with asyncio.timeout(seconds):
                    answer = await self._invoke(function, prompt, context)
                # A function that edits the entries in place and returns nothing still meant to change them.
                prompt = _checked(prompt if answer is None else answer)
            except (Exception, SystemExit) as error:  # noqa: BLE001 - it is logged, and fails the run
                detail = (
                    f"The operator's transform {name} {_log_failure(name, error)}, so nothing was sent to the model."
                )
                raise UpstreamFailed("transform_failed", f"{detail} The operator's log has more.") from None
        return prompt

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _invoke(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        answer = await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)
        return await answer if inspect.isawaitable(answer) else answer


def _load(index: int, path: str) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(path)
        inspect.signature(function).bind("prompt", "context")
    except Exception as error:
        raise SetupError(
            f"DEPUTIZE_CONFIG: context.transforms.{index} names {path}, which cannot be loaded: {error}. "
            "It must be a function of (prompt, context) in a module that is installed or on PYTHONPATH."
        ) from error
    return function


def _checked(answer: object) -> Prompt:
    if not isinstance(answer, Prompt) or not isinstance(answer.instructions, str):
        raise _InvalidResult("returned something other than a Prompt")
    prompt = replace(answer, entries=[*answer.entries])
    if not all(isinstance(entry, UserEntry | AssistantEntry | ToolEntry) for entry in prompt.entries):
        raise _InvalidResult("returned something other than transcript entries")
    if not _is_paired(prompt.entries):
        raise _InvalidResult("parted a tool call from its result")
    return prompt


def _is_paired(entries: Sequence[TranscriptEntry]) -> bool:
    asked: Counter[str] = Counter()
    answered: Counter[str] = Counter()
    for entry in entries:
        if isinstance(entry, ToolEntry):
            answered[entry.tool_call_id] += 1
        elif isinstance(entry, AssistantEntry):
            if asked != answered:
                return False
            asked, answered = Counter(call.id for call in entry.tool_calls), Counter()
    return asked == answered


def _log_failure(name: str, error: BaseException) -> str:
    """Logs where it failed but not the error's message, which may quote what the transform was to remove."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    failure = "timed out" if isinstance(error, TimeoutError) else "failed"
    what = str(error) if isinstance(error, _InvalidResult) else failure
    place = f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
    log.error("transform failed", transform=name, what=what, cause=place)
    return what
