"""Refuses a query parameter that a route does not have, since an ignored filter would return too much."""

import re

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query

from app.core.errors import Invalid
from app.core.spelling import closest

_PARAMS_BY_ENDPOINT: dict[object, set[str]] = {}
_METADATA = "metadata[key]"
_METADATA_FILTER = re.compile(r"metadata\[([^\"\\]+)\]")


def metadata_key(name: str) -> str | None:
    """The key in a parameter's name of the form `metadata[key]`."""
    match = _METADATA_FILTER.fullmatch(name)
    return match[1] if match else None


def refuse_unknown_query(request: Request) -> None:
    """A name that starts with `_` passes, since clients add such to get past a cache."""
    route = request.scope["route"]
    if not request.scope["query_string"]:
        return
    if (known := _PARAMS_BY_ENDPOINT.get(route.endpoint)) is None:
        names = (each.alias for each in get_flat_params(route.dependant) if isinstance(each.field_info, Query))
        known = _PARAMS_BY_ENDPOINT[route.endpoint] = {_METADATA if name == "metadata" else name for name in names}
    for name in request.query_params:
        if not name.startswith("_") and (_METADATA if metadata_key(name) else name) not in known:
            hint = f" Did you mean `{alike}`?" if (alike := closest(name.lower(), known)) else ""
            takes = ", ".join(f"`{each}`" for each in sorted(known)) or "none"
            raise Invalid("unknown_parameter", f"There is no parameter `{name[:100]}` here.{hint} This takes {takes}.")
