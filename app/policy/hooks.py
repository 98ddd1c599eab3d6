"""The operator's own checks, before a call is sent and after its result arrives. Any failure stops the call."""

import asyncio
import copy
import inspect
import pkgutil
import traceback
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import structlog
from standardwebhooks import Webhook

from app.core import jsontext
from app.core.config import Config, HookConfig
from app.core.errors import SetupError, UpstreamFailed
from app.core.ids import new_id, now
from app.core.jsontext import Json
from app.core.outbound import Blocked, Outbound, Proxies
from app.core.outbound.guard import Destination
from app.core.settings import Settings
from app.policy.patterns import matches
from app.upstream.messages import STRUCTURED

log = structlog.get_logger()

_MAX_REASON_LENGTH = 2000
_THREADS = 32


@dataclass(frozen=True)
class HookCall:
    call_id: str
    user: str
    team: str | None
    run_id: str | None
    session_id: str | None
    metadata: Mapping[str, str]
    connection: str
    server: str
    tool: str
    arguments: Json
    approved: bool


class HookFailed(UpstreamFailed):
    def __init__(self, what: str) -> None:
        super().__init__(
            "result_withheld",
            f"The tool ran, but its result is withheld because the operator's after_tool hook {what}. "
            "Do not repeat a call that changes something.",
        )


class _BadAnswer(Exception):
    """Its message is ours, so it is safe to log."""


@dataclass(frozen=True)
class _Hook:
    name: str
    config: HookConfig
    run: Callable[..., Awaitable[Any]]


class Hooks:
    def __init__(self, settings: Settings, config: Config) -> None:
        self._settings = settings
        self._outbounds: list[Outbound] = []
        # Their own threads, so that a stuck hook cannot starve the database's reads.
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="hook")
        self._before = [self._load("before_tool", *each) for each in enumerate(config.hooks.before_tool)]
        self._after = [self._load("after_tool", *each) for each in enumerate(config.hooks.after_tool)]

    async def before_tool(self, call: HookCall) -> str | None:
        """Why the call is blocked, if it is."""
        for hook in _for_tool(self._before, call):
            try:
                async with asyncio.timeout(hook.config.timeout_seconds):
                    reason = await hook.run(_own_copy(call))
                if not isinstance(reason, str | None):
                    raise _BadAnswer("the answer is neither a reason nor nothing")
            except (Exception, SystemExit) as error:  # noqa: BLE001 - it is logged, and blocks the call
                return f"The operator's before_tool hook {_report(hook, call, error)}, so the call was not sent."
            if reason is not None:
                return jsontext.clean(reason.strip()[:_MAX_REASON_LENGTH]) or "The operator's hook blocked this call."
        return None

    async def after_tool(self, call: HookCall, result: Json) -> Json:
        """The result to keep. Each hook is given what the one before it left."""
        for hook in _for_tool(self._after, call):
            try:
                given = await _parsed_copy(result)
                async with asyncio.timeout(hook.config.timeout_seconds):
                    answer = await hook.run(_own_copy(call), given)
                if answer is not None and not (isinstance(answer, dict) and _has_same_shape(answer, result)):
                    raise _BadAnswer("the answer is not an MCP result")
                # A function that edits the result in place and returns nothing still meant to filter it.
                result = jsontext.loads_object(
                    jsontext.encode(given if answer is None else answer), large_member=STRUCTURED
                )
            except (Exception, SystemExit) as error:  # noqa: BLE001 - it is logged, and withholds the result
                raise HookFailed(_report(hook, call, error)) from None
        return result

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for outbound in self._outbounds:
            await outbound.aclose()

    def _load(self, stage: str, index: int, config: HookConfig) -> _Hook:
        name = f"hooks.{stage}.{index}"
        if config.python is not None:
            return _Hook(name, config, partial(self._invoke, _import(name, config.python, stage)))
        try:
            # The operator chose this host. Listing it in ALLOW_HOSTS would open it to users' connections too.
            host = Destination.of(config.url or "").name
            outbound = Outbound(
                [f"[{host}]" if ":" in host else host],
                max_reply_bytes=self._settings.max_reply_bytes,
                proxies=Proxies.read(self._settings.environ),
            )
        except (Blocked, ValueError):
            raise SetupError(
                f"DEPUTIZE_CONFIG: {name}.url must be like https://example.com/hook, with no user name or password."
            ) from None
        self._outbounds.append(outbound)
        return _Hook(name, config, partial(_post, outbound, config, stage))

    async def _invoke(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if inspect.iscoroutinefunction(function):
            return await function(*arguments)
        answer = await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)
        return await answer if inspect.isawaitable(answer) else answer


async def _parsed_copy(result: Json) -> Json:
    text = jsontext.encode(result)
    is_large = len(text) > jsontext.LARGE_BYTES
    copied: Json = await asyncio.to_thread(jsontext.loads_in_thread, text) if is_large else jsontext.loads(text)
    return copied


def _import(name: str, path: str, stage: str) -> Callable[..., Any]:
    arguments = ("call",) if stage == "before_tool" else ("call", "result")
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(path)
        inspect.signature(function).bind(*arguments)
    except Exception as error:
        raise SetupError(
            f"DEPUTIZE_CONFIG: {name} names {path}, which cannot be loaded: {error}. "
            f"It must be a function of ({', '.join(arguments)}) in a module that is installed or on PYTHONPATH."
        ) from error
    return function


async def _post(outbound: Outbound, config: HookConfig, stage: str, call: HookCall, result: Json | None = None) -> Any:
    id, sent_at = new_id("hook"), now()
    data = dict(vars(call)) | ({} if result is None else {"result": result})
    common = {field: data.pop(field) for field in ("user", "team", "run_id", "session_id", "metadata")}
    envelope = {"id": id, "type": stage, "created_at": sent_at.isoformat().replace("+00:00", "Z"), **common}
    body = jsontext.dumps(envelope | {"data": data})
    headers = {
        "content-type": "application/json",
        "webhook-id": id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": Webhook(config.key).sign(id, sent_at, body),
    }
    async with outbound.client(timeout=config.timeout_seconds + 1) as client:
        response = await client.post(config.url or "", content=body.encode(), headers=headers)
    if not response.is_success:
        raise _BadAnswer(f"the endpoint answered {response.status_code}")
    key = "block" if result is None else "result"
    answer = response.json() if response.content else {}
    # A misspelt key would otherwise let through what the hook meant to stop.
    if not isinstance(answer, dict) or answer.keys() - {key}:
        raise _BadAnswer(f"the answer must be empty, or an object with only `{key}`")
    return answer.get(key)


def _for_tool(hooks: list[_Hook], call: HookCall) -> list[_Hook]:
    return [hook for hook in hooks if matches(hook.config.tool, call.tool)]


def _own_copy(call: HookCall) -> HookCall:
    """What policy checked and a person approved is what gets sent, whatever a hook does to its arguments."""
    return replace(call, arguments=copy.deepcopy(call.arguments), metadata=dict(call.metadata))


def _has_same_shape(answer: Json, result: Json) -> bool:
    return not isinstance(result.get("content"), list) or isinstance(answer.get("content"), list)


def _report(hook: _Hook, call: HookCall, error: BaseException) -> str:
    """Logs where the hook failed but not the error's message, which may quote what the hook was to remove."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = (
        str(error) if isinstance(error, _BadAnswer) else f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
    )
    log.error("hook failed", hook=hook.name, call_id=call.call_id, cause=cause)
    return "timed out" if isinstance(error, TimeoutError) else "failed"
