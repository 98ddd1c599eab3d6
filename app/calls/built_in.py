"""Tools that we carry out ourselves. They take the one road, and their effect commits with their outcome.

None is ever `unknown`: until that commit nothing has happened, so after a crash or a wait the tool is entered again.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from app.calls.models import Call
from app.core import jsontext
from app.core.db.transaction import Tx

if TYPE_CHECKING:
    from app.calls.errand import Errand

Json = dict[str, Any]

ANSWER = "answer"
"""The key of a built-in tool's one question, and of its answer in `Call.answers`."""


@dataclass(frozen=True)
class Done:
    result: Json
    """An MCP result."""


@dataclass(frozen=True)
class Ask:
    """Parks the call as `awaiting_input`. The tool is entered again with the answer."""

    prompt: str
    schema: Json | None = None


@dataclass(frozen=True)
class Suspended:
    """The tool waits for its nested calls or for child runs. Its run parks, and enters it again when woken."""


Outcome = Done | Ask | Suspended
Effect = Callable[[Tx, Call], Outcome]
"""Runs under the owner's lock, in the transaction of the outcome. It may run more than once before one commits."""
Executor = Callable[["Errand"], Awaitable[Outcome | Effect]]


@dataclass(frozen=True)
class BuiltIn:
    """A `DeputizeError` from the executor or its effect undoes the effect, and reaches the model as a failure."""

    name: str
    description: str
    input_schema: Json
    execute: Executor
    read_only: bool = False
    concurrent: bool = False
    """Whether it may run beside its neighbours although it is not read-only."""
    by_host: bool = False
    """Whether the application carries it out, and posts its result."""

    @property
    def definition(self) -> Json:
        return {"input_schema": self.input_schema, "read_only": self.read_only, "by_host": self.by_host}


def at_once(effect: Effect) -> Executor:
    """The executor of a tool whose whole work fits in the transaction."""

    async def execute(_: "Errand") -> Effect:
        return effect

    return execute


def done(value: str | Json, *, is_error: bool = False, ui: Any = None) -> Done:
    """`ui` is for the application alone. The model never sees it."""
    result: Json = {"content": [{"type": "text", "text": value if isinstance(value, str) else jsontext.dumps(value)}]}
    extras = {
        "structuredContent": None if isinstance(value, str) else value,
        "isError": is_error or None,
        "_meta": None if ui is None else {"ui": ui},
    }
    return Done(result | {key: extra for key, extra in extras.items() if extra is not None})
