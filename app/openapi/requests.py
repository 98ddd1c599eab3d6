"""Builds the HTTP request for a call to an operation."""

import re
from collections.abc import Collection
from typing import Any

from app.core import jsontext
from app.core.jsontext import Json
from app.openapi import paths, styles
from app.openapi.bodies import write_body
from app.openapi.errors import bad_argument
from app.openapi.models import BODY, ApiRequest, Location, Operation, Parameter
from app.openapi.reserved import is_reserved

_HEADER_VALUE = re.compile(r"[\t -~]*")


def build_request(operation: Operation, arguments: Json, *, credential_names: Collection[str] = ()) -> ApiRequest:
    """Raises Invalid for an argument that cannot be sent. It does not check them against the input schema.

    `credential_names` are headers, query parameters and cookies that the caller will set. No argument can set one.
    """
    arguments = jsontext.clean(arguments)
    known = {each.argument for each in operation.parameters} | ({BODY} if operation.body else set())
    if unknown := arguments.keys() - known:
        raise bad_argument(min(unknown)[:100], "is not an argument of this tool")
    credentials = {name.lower() for name in credential_names}
    path, fixed_query = paths.fill(operation, arguments)
    keys = {*credentials, *operation.credential_names}
    query = styles.join_query(_pairs(operation, "query", arguments, keys))
    headers = {"Accept": operation.accept} if operation.accept else {}
    for parameter, value in _given(operation, "header", arguments):
        headers[parameter.name] = _header(parameter, value, credentials)
    if cookies := _pairs(operation, "cookie", arguments, keys):
        headers["Cookie"] = "; ".join(f"{styles.escape(key)}={text}" for key, text in cookies)
    content = None
    if operation.body and (arguments.get(BODY) is not None or (BODY in arguments and operation.body.kind == "json")):
        headers["Content-Type"], content = write_body(operation.body, arguments[BODY])
    return ApiRequest(operation.method, path, "&".join(filter(None, (fixed_query, query))), headers, content)


def _given(operation: Operation, location: Location, arguments: Json) -> list[tuple[Parameter, Any]]:
    """A null is left out, as a missing argument is."""
    values = ((each, arguments.get(each.argument)) for each in operation.parameters if each.location == location)
    return [(parameter, value) for parameter, value in values if value is not None]


def _pairs(operation: Operation, location: Location, arguments: Json, credentials: set[str]) -> list[tuple[str, str]]:
    """An exploded object chooses its own keys. One that was another parameter's would get past the rules on that."""
    declared = {each.name for each in operation.parameters if each.location == location}
    declared |= paths.fixed_query_keys(operation.path)
    pairs = []
    for parameter, value in _given(operation, location, arguments):
        for key, text in styles.write_query(parameter.name, value, parameter.encoding):
            names = {key, key.partition("[")[0].strip()}
            is_own = key == parameter.name or key.startswith(f"{parameter.name}[")
            if any(is_reserved(location, name, credentials) for name in names) or (not is_own and names & declared):
                raise bad_argument(parameter.argument, f"cannot set the {location} parameter `{key[:100]}`")
            pairs.append((key, text))
    return pairs


def _header(parameter: Parameter, value: Any, credentials: set[str]) -> str:
    if is_reserved("header", parameter.name, credentials):
        raise bad_argument(parameter.argument, "is a header that the connection sets, so leave it out")
    text = styles.write_text(parameter.name, value, parameter.encoding, str).strip(" \t")
    if not _HEADER_VALUE.fullmatch(text):
        raise bad_argument(parameter.argument, "is sent as a header, so it must be one line of ASCII")
    return text
