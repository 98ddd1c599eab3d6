"""The names that no argument may set."""

import re
from collections.abc import Collection

from app.openapi.models import Location

_HEADERS = {
    *("authorization", "proxy-authorization", "cookie"),
    *("host", "forwarded", "x-forwarded-host", "x-original-url", "x-rewrite-url"),
    *("x-http-method", "x-http-method-override", "x-method-override"),
    *("accept-encoding", "content-type", "content-length", "content-encoding", "transfer-encoding"),
    *("connection", "keep-alive", "proxy-connection", "expect", "te", "trailer", "upgrade"),
}
"""Credentials; what changes where a request goes; what turns a read into a write; and the transport's own."""
_QUERY_KEYS = {"_method"}
TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
"""What HTTP allows as the name of a header."""


def is_reserved(location: Location, name: str, credential_names: Collection[str]) -> bool:
    """`credential_names` are in lower case."""
    name = name.lower()
    if location == "header":  # Many servers read `_` and `-` alike.
        name = name.replace("_", "-")
        return name in _HEADERS or any(name == each.replace("_", "-") for each in credential_names)
    return location != "path" and (name in credential_names or name in _QUERY_KEYS)
