import re
from dataclasses import dataclass
from typing import Self

import httpx2
from mcp.client import oauth as sdk

_SCOPE = re.compile(r"[!#-\[\]-~]{1,500}")
_MOST_SCOPES = 200


@dataclass(frozen=True)
class Challenge:
    """What a server's WWW-Authenticate header asks for."""

    scopes: tuple[str, ...] = ()
    metadata_url: str | None = None
    wants_more_scope: bool = False

    @classmethod
    def read(cls, header: str | None) -> Self:
        response = httpx2.Response(401, headers={b"www-authenticate": (header or "").encode(errors="replace")})
        parsed = sdk.Challenge.from_response(response, "")
        assert parsed is not None
        return cls(read_scopes(parsed.params.get("scope")), parsed.resource_metadata_url, parsed.insufficient_scope)


def read_scopes(value: object) -> tuple[str, ...]:
    """From a list or a string. GitHub and Slack separate them with commas."""
    parts = value if isinstance(value, list | tuple) else [value]
    words = " ".join(part for part in parts if isinstance(part, str)).replace(",", " ").split()
    return tuple(dict.fromkeys(filter(_SCOPE.fullmatch, words)))[:_MOST_SCOPES]
