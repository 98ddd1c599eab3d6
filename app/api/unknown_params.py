"""Refuses a misspelt query parameter, since an ignored filter would return more than was asked for."""

import difflib

from fastapi import Request
from fastapi.dependencies.utils import get_flat_params
from fastapi.params import Query

from app.core.errors import Invalid

_MAX_CHECKED = 50
_PARAMS_BY_ENDPOINT: dict[object, set[str]] = {}


def refuse_misspelt_query(request: Request) -> None:
    """Names that are nothing like ours pass, since proxies and browsers add their own."""
    route = request.scope["route"]
    if not request.scope["query_string"]:
        return
    if (known := _PARAMS_BY_ENDPOINT.get(route.endpoint)) is None:
        params = get_flat_params(route.dependant)
        known = _PARAMS_BY_ENDPOINT[route.endpoint] = {
            each.alias for each in params if isinstance(each.field_info, Query)
        }
    for name in list(request.query_params.keys() - known)[:_MAX_CHECKED]:
        if alike := difflib.get_close_matches(name[:100].lower(), known, n=1, cutoff=0.72):
            raise Invalid("unknown_parameter", f"There is no parameter `{name[:100]}`. Did you mean `{alike[0]}`?")
