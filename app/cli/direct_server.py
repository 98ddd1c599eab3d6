"""An MCP server that the wrapper commands reach directly, through --url or --stdio, with no service running."""

import asyncio
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from app.catalog.definitions import is_app_only
from app.cli.inputs import read_secret, read_secrets
from app.cli.output import one_line, show_stderr
from app.core import jsontext
from app.core.errors import DeputizeError, SetupError
from app.core.jsontext import Json
from app.core.outbound import Outbound, Proxies
from app.core.outbound.guard import Destination
from app.core.schema_checks import BrokenSchema, CompiledSchema
from app.core.settings import read_environment
from app.upstream import messages, tasks
from app.upstream.pool import UpstreamPool
from app.wrappers.definitions import ToolDefinition

_TIMEOUT_SECONDS = 120
_MAX_TOOLS = 5000


class DirectServer:
    def __init__(self, name: str, runner: asyncio.Runner, pool: UpstreamPool, target: messages.UpstreamTarget) -> None:
        self.name, self._runner, self._pool, self._target = name, runner, pool, target
        self._task_tools: set[str] = set()

    def tools(self) -> list[ToolDefinition]:
        listing = self._pool.list_all(self._target, "tools/list", timeout=_TIMEOUT_SECONDS, max_items=_MAX_TOOLS)
        result = _result_or_raise(self._runner.run(listing))
        for unusable in result.get("setAside", ()):
            show_stderr(one_line(f"{unusable['name']} cannot be used: {unusable['reason']}"), "warn")
        self._task_tools = {
            each["name"]
            for each in result["tools"]
            if messages.object_at(each, "execution").get("taskSupport") == "required"
        }
        return [
            ToolDefinition.of(each) for each in result["tools"] if not is_app_only(messages.object_at(each, "_meta"))
        ]

    def call(self, tool: ToolDefinition, arguments: Json) -> Json:
        with suppress(BrokenSchema):  # The server judges the arguments.
            if errors := CompiledSchema(jsontext.encode(tool.input_schema)).problems(arguments):
                raise SetupError(one_line(f"--args does not fit the tool: {' '.join(errors)}"))
        params: Json = {"name": tool.name, "arguments": arguments} | (
            {"task": {}} if tool.name in self._task_tools else {}
        )
        request = messages.UpstreamRequest("tools/call", params, _TIMEOUT_SECONDS, tool.input_schema)
        outcome = self._runner.run(self._pool.send(self._target, request))
        if isinstance(outcome, messages.TaskState):
            outcome = self._runner.run(self._follow(outcome))
        if isinstance(outcome, messages.Lost) and not tool.read_only:
            raise SetupError(one_line(f"{outcome.reason} The tool may have run, so check before you repeat it."))
        return _result_or_raise(outcome)

    async def _follow(self, task: messages.TaskState) -> messages.RequestOutcome:
        """Polls until the task ends, asks for input, or has used up a call's time. It is cancelled unless it ended."""
        send = partial(self._pool.send, self._target)
        requests = tasks.TaskRequests(tasks.TaskHandle(task.id, task.created_at, task.session), _TIMEOUT_SECONDS)
        with suppress(TimeoutError):
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                while not tasks.is_final(outcome := await requests.poll(send, knows_questions=False, answered=())):
                    if isinstance(outcome, messages.TaskState) and outcome.requests:
                        await requests.cancel(send)
                        return messages.InputRequired(outcome.requests)
                    await asyncio.sleep(max(task.poll_seconds or 1, 0.1))
                return outcome
        await requests.cancel(send)
        return messages.Lost("timeout", f"The tool's task did not end within {_TIMEOUT_SECONDS} seconds.")


@contextmanager
def over_url(name: str, url: str, bearer: str | None, headers: Sequence[str]) -> Iterator[DirectServer]:
    """Only the host that the user typed may be a private address."""
    proxies = Proxies.read(read_environment())
    try:
        destination = Destination.of(url)
        host = f"[{destination.name}]" if ":" in destination.name else destination.name
        outbound = Outbound([f"{host}:{destination.port}"], proxies=proxies)
    except (DeputizeError, ValueError):
        raise SetupError("--url must be like https://example.com/mcp, with no user name or password.") from None
    sent = read_secrets(headers, ":", "--header")
    if bearer is not None:
        sent["Authorization"] = f"Bearer {read_secret(bearer, '--bearer').removeprefix('Bearer ')}"
    with _open(name, outbound, messages.UpstreamTarget(name, url, sent)) as server:
        yield server


@contextmanager
def over_stdio(name: str, command: str, variables: Sequence[str]) -> Iterator[DirectServer]:
    try:
        words = tuple(shlex.split(command))
    except ValueError:
        words = ()
    if not words:
        raise SetupError("--stdio takes one command line with balanced quotes, such as 'node server.js'.")
    with _open(
        name,
        Outbound([]),
        messages.UpstreamTarget(name, messages.StdioCommand(words, read_secrets(variables, "=", "--variable"))),
    ) as server:
        yield server


@contextmanager
def _open(name: str, outbound: Outbound, target: messages.UpstreamTarget) -> Iterator[DirectServer]:
    with asyncio.Runner() as runner:
        pool = UpstreamPool(outbound)
        try:
            yield DirectServer(name, runner, pool, target)
        finally:
            runner.run(pool.aclose())
            runner.run(outbound.aclose())


def _result_or_raise(outcome: messages.RequestOutcome) -> Json:
    match outcome:
        case messages.Replied(result):
            return result
        case messages.Challenged(status):
            why = (
                f"The server wants other credentials (HTTP {status}). Give --bearer or --header. "
                "For OAuth, run `deputize connect` and leave out --url."
            )
        case messages.Refused(code, message):
            why = f"The server answered {code}: {message}"
        case messages.TaskState():
            why = "The server answered with a task."
        case messages.InputRequired():
            why = "The server asks for input. Run `deputize connect`, and probe it through the service."
        case _:
            why = outcome.reason
    raise SetupError(one_line(why, 2000))
