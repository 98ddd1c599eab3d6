"""Which of the gateway's URLs a client uses, and the names that it sees there."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs

from app.agent.aliases import alias
from app.core.errors import BadRequest, NotFound

_PATH = re.compile(r"/mcp(?:/([A-Za-z0-9_-]{1,64}))?/?")
_SCHEME = "deputize://"


@dataclass(frozen=True)
class Endpoint:
    connection: str | None = None
    """The one that it serves, under the server's own names. None for all."""
    search: bool = False

    @classmethod
    def at(cls, path: str, query: str = "") -> "Endpoint":
        if (match := _PATH.fullmatch(path)) is None:
            raise NotFound("not_found", "The gateway is at /mcp, and at /mcp/NAME for one connection.")
        tools = parse_qs(query).get("tools", ["all"]) if query else ["all"]
        if tools not in (["all"], ["search"]):
            raise BadRequest("invalid_url", "`tools` must be `all` or `search`.")
        return cls(match[1], tools == ["search"])

    @property
    def path(self) -> str:
        return f"/mcp/{self.connection}" if self.connection else "/mcp"

    def name(self, connection: str, own_name: str) -> str:
        return own_name if self.connection else alias(connection, own_name)

    def uri(self, connection: str, own_uri: str) -> str:
        """A prefix says whose resource it is, and leaves a template a template."""
        return own_uri if self.connection else f"{_SCHEME}{connection}/{own_uri}"

    def split_uri(self, uri: str) -> tuple[str | None, str]:
        """The connection's name, if the URI gives it, and the server's own URI."""
        if self.connection or not uri.startswith(_SCHEME):
            return self.connection, uri
        connection, _, own_uri = uri.removeprefix(_SCHEME).partition("/")
        return connection, own_uri
