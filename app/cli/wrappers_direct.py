"""A server that the person at the terminal names, reached with no service in between."""

import asyncio
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from app.cli.output import Json, one_line, tell
from app.cli.values import read_secret, read_secrets
from app.core.errors import DeputizeError, SetupError
from app.core.outbound import Outbound
from app.core.outbound.policy import Destination
from app.core.validation import problems
from app.upstream.exchange import Challenged, InputRequired, Lost, Outcome, Process, Refused, Replied, Request, Target
from app.upstream.pool import Pool
from app.wrappers.definitions import ToolDefinition

_SECONDS = 120
_MOST_TOOLS = 5000


class Direct:
    def __init__(self, name: str, runner: asyncio.Runner, pool: Pool, target: Target) -> None:
        self.name, self._runner, self._pool, self._target = name, runner, pool, target

    def tools(self) -> list[ToolDefinition]:
        listing = self._pool.list_all(self._target, "tools/list", timeout=_SECONDS, max_items=_MOST_TOOLS)
        result = _result(self._runner.run(listing))
        for unusable in result.get("setAside", ()):
            tell(one_line(f"{unusable['name']} cannot be used: {unusable['reason']}"), "warn")
        return [ToolDefinition.of(each) for each in result["tools"]]

    def call(self, tool: ToolDefinition, arguments: Json) -> Json:
        if faults := problems(tool.input_schema, arguments):
            raise SetupError(one_line(f"--args does not fit the tool: {' '.join(faults)}"))
        request = Request("tools/call", {"name": tool.name, "arguments": arguments}, _SECONDS, tool.input_schema)
        outcome = self._runner.run(self._pool.send(self._target, request))
        if isinstance(outcome, Lost) and not tool.read_only:
            raise SetupError(one_line(f"{outcome.reason} The tool may have run, so check before you repeat it."))
        return _result(outcome)


@contextmanager
def over_url(name: str, url: str, bearer: str | None, headers: Sequence[str]) -> Iterator[Direct]:
    """The host that was typed may be private. Any other that it leads to may not."""
    try:
        place = Destination.of(url)
        outbound = Outbound([f"[{place.name}]:{place.port}" if ":" in place.name else f"{place.name}:{place.port}"])
    except (DeputizeError, ValueError):
        raise SetupError("--url must be like https://example.com/mcp, with no user name or password.") from None
    sent = read_secrets(headers, ":", "--header")
    if bearer is not None:
        sent["Authorization"] = f"Bearer {read_secret(bearer, '--bearer').removeprefix('Bearer ')}"
    with _opened(name, outbound, Target(name, url, sent)) as server:
        yield server


@contextmanager
def over_stdio(name: str, command: str, variables: Sequence[str]) -> Iterator[Direct]:
    try:
        words = tuple(shlex.split(command))
    except ValueError:
        words = ()
    if not words:
        raise SetupError("--stdio takes one command line with balanced quotes, such as 'node server.js'.")
    with _opened(
        name, Outbound([]), Target(name, Process(words, read_secrets(variables, "=", "--variable")))
    ) as server:
        yield server


@contextmanager
def _opened(name: str, outbound: Outbound, target: Target) -> Iterator[Direct]:
    with asyncio.Runner() as runner:
        pool = Pool(outbound)
        try:
            yield Direct(name, runner, pool, target)
        finally:
            runner.run(pool.aclose())
            runner.run(outbound.aclose())


def _result(outcome: Outcome) -> Json:
    match outcome:
        case Replied(result):
            return result
        case Challenged(status):
            why = (
                f"The server wants other credentials (HTTP {status}). Give --bearer or --header. "
                "For OAuth, run `deputize connect` and leave out --url."
            )
        case Refused(code, message):
            why = f"The server answered {code}: {message}"
        case InputRequired():
            why = "The server asks for input. Run `deputize connect`, and probe it through the service."
        case _:
            why = outcome.reason
    raise SetupError(one_line(why, 2000))
