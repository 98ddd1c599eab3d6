"""The `Caller` protocol and `UNSET`, which every generated function uses."""

import enum
from typing import Any, Final, Protocol


class Caller(Protocol):
    """Carries a call to its server. Any object with this method will do."""

    async def call(
        self,
        server: str,
        tool: str,
        arguments: dict[str, Any],
    ) -> Any:
        """Returns the decoded result. See `decode`."""


class Unset(enum.Enum):
    """An argument that is left out. None, by contrast, is sent as null."""

    UNSET = enum.auto()


UNSET: Final = Unset.UNSET


async def _call(
    caller: Caller,
    server: str,
    tool: str,
    arguments: dict[str, Any],
) -> Any:
    given = {key: value for key, value in arguments.items() if value is not UNSET}
    return await caller.call(server, tool, given)
