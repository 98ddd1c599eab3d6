"""Tools that the service runs itself. Their calls take the usual steps, and their effect commits with their outcome.

None is ever `unknown`: until that commit nothing has happened, so after a crash or a wait the tool is run again.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from app.calls.context import CallContext
from app.calls.models import Call
from app.core import jsontext
from app.core.db.transaction import UserTransaction
from app.core.jsontext import Json

ANSWER = "answer"
"""The key of a built-in tool's one question, and of its answer in `Call.answers`."""

Author = Literal["model", "person", "outside", "mixed"]
"""Who wrote a result. docs/data-flow.md says what follows for the session.

`model` also covers our own words, and a result that the session already has. `mixed` is a model's work on outside text.
"""


@dataclass(frozen=True)
class Done:
    result: Json
    """An MCP result."""
    author: Author = "model"
    """Its addresses are recorded only if an executor returns it, since a write cannot wait for the search."""


@dataclass(frozen=True)
class Ask:
    """Parks the call as `awaiting_input`. The tool is run again with the answer."""

    prompt: str
    schema: Json | None = None


@dataclass(frozen=True)
class Suspended:
    """The tool waits for its nested calls or for child runs. Its run parks, and runs it again when woken."""


BuiltInOutcome = Done | Ask | Suspended
BuiltInWrite = Callable[[UserTransaction, Call], BuiltInOutcome]
"""Runs under the owner's lock, in the transaction of the outcome. It may run more than once before one commits."""
Executor = Callable[[CallContext], Awaitable[BuiltInOutcome | BuiltInWrite]]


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
    """Whether the host application runs it, and posts its result."""

    @property
    def definition(self) -> Json:
        return {"input_schema": self.input_schema, "read_only": self.read_only, "by_host": self.by_host}


def at_once(effect: BuiltInWrite) -> Executor:
    """The executor of a tool whose whole work fits in the transaction."""

    async def execute(_: CallContext) -> BuiltInWrite:
        return effect

    return execute


def done(value: str | Json, *, is_error: bool = False, ui: Any = None, author: Author = "model") -> Done:
    """`ui` is for the application alone. The model never sees it."""
    result: Json = {"content": [{"type": "text", "text": value if isinstance(value, str) else jsontext.dumps(value)}]}
    extras = {
        "structuredContent": None if isinstance(value, str) else value,
        "isError": is_error or None,
        "_meta": None if ui is None else {"ui": ui},
    }
    return Done(result | {key: extra for key, extra in extras.items() if extra is not None}, author)
