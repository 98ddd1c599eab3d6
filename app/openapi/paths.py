"""Path templates: reading one, filling it in, and keeping a filled path from reaching another operation."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import parse_qsl, quote, unquote

from app.core.jsontext import Json
from app.openapi import styles
from app.openapi.errors import UnusableOperation, bad_argument
from app.openapi.models import Operation

PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

_MAX_CHARS = 2000
_SAFE_IN_PATH = "/%:@!$&'()*+,;="
_START_OF_QUERY = re.compile(r"\?(?![^{]*\})")
_SLASH = re.compile(r"/(?![^{]*\})")
_DOT_SEGMENT = re.compile(r"(?:^|[/\\])\.\.(?:$|[/\\;])")
"""Some servers and proxies decode an escaped slash before they resolve `..`."""


def read_template(key: str) -> str:
    """Documents add a fragment to list one path twice. It is never sent."""
    path = "/" + key.strip().partition("#")[0].removeprefix("/")
    if len(path) > _MAX_CHARS:
        raise UnusableOperation(f"Its path is over {_MAX_CHARS:,} characters.")
    if path.lower().startswith(("/http://", "/https://")):
        raise UnusableOperation("Its path is a whole URL. Put the host under `servers`.")
    if _DOT_SEGMENT.search(unquote(_split(path)[0])):
        raise UnusableOperation("Its path has `..`, which would leave the API's base URL.")
    return path


def parameter_name(placeholder: str) -> str:
    """Without the `+` of `{+name}` (RFC 6570) or `{name+}` (AWS), which lets the value span segments."""
    return placeholder.strip("+") or placeholder


def _spans_segments(placeholder: str) -> bool:
    return parameter_name(placeholder) != placeholder


def fixed_query_keys(template: str) -> set[str]:
    return {key for key, _ in parse_qsl(_split(template)[1], keep_blank_values=True)}


class Routes:
    """A document's paths, whether or not their operations are offered."""

    def __init__(self, operations: Iterable[tuple[str, str]]) -> None:
        """Takes each operation's method and path."""
        self._by_segment: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        """By a method and a segment: the routes that have both, each with the size of its fixed text."""
        for method, key in operations:
            route = _route(key[:_MAX_CHARS].partition("#")[0])
            size = _literal_size(route)
            for segment in ("", *route.split("/")):
                self._by_segment[method, segment][route] = size

    def more_specific(self, method: str, template: str) -> list[str]:
        """The routes that a value could spell, such as `items/all` and `items/{}/keys` for `/items/{id}`."""
        if "{}" not in (own := _route(template)):
            return []
        literals = [segment for segment in own.split("/") if "{}" not in segment]
        candidates = min((self._by_segment[method, segment] for segment in ("", *literals)), key=len)
        pattern, own_size = _pattern(own), _literal_size(own)
        return sorted(route for route, size in candidates.items() if size > own_size and fnmatchcase(route, pattern))


def fill(operation: Operation, arguments: Json) -> tuple[str, str]:
    """The encoded path, and the query that its template may end in."""
    parameters = {each.name: each for each in operation.parameters if each.location == "path"}

    def written(placeholder: str) -> str:
        parameter = parameters[name := parameter_name(placeholder)]
        value = arguments.get(parameter.argument)
        text = "" if value is None else styles.write_text(name, value, parameter.encoding, styles.escape)
        if not text:
            raise bad_argument(parameter.argument, "is part of the path, so it cannot be missing or empty")
        if not _spans_segments(placeholder):
            return text
        if {"", "."} & set(steps := text.split("%2F")):
            raise bad_argument(parameter.argument, "is part of the path, so none of its steps can be empty or `.`")
        return "/".join(steps)

    def filled(template: str) -> str:
        pieces = PLACEHOLDER.split(template)
        return "".join(written(each) if n % 2 else quote(each, safe=_SAFE_IN_PATH) for n, each in enumerate(pieces))

    template, query = _split(operation.path)
    segments, arguments_in_path = [], []
    for part in _SLASH.split(template):
        segments.append(segment := filled(part))
        names = [parameters[parameter_name(each)].argument for each in PLACEHOLDER.findall(part)]
        decoded = unquote(segment)
        if names and (set(re.split(r"[/\\]", decoded)) <= {"", "."} or _DOT_SEGMENT.search(decoded)):
            raise bad_argument(names[0], "is part of the path, so it cannot be `.` or `/`, or lead up with `..`")
        arguments_in_path += names
    path = "/".join(segments)
    spans = any(map(_spans_segments, PLACEHOLDER.findall(template)))
    if route := _route_reached(path, operation.other_routes, spans=spans):
        raise bad_argument(
            "` or `".join(arguments_in_path),
            f"would make this a request to another operation, {operation.method} /{route}. Use that one's tool",
        )
    return path, filled(query)


def _split(template: str) -> tuple[str, str]:
    path, *query = _START_OF_QUERY.split(template, maxsplit=1)
    return path, "".join(query)


def _route(template: str) -> str:
    """As the most lenient router compares it: decoded, in lower case, and with no empty segment."""
    return "/".join(_segments(PLACEHOLDER.sub("{}", _split(template)[0])))


def _segments(path: str) -> list[str]:
    return [each for each in re.split(r"[/\\]", unquote(path).lower()) if each not in ("", ".")]


def _pattern(route: str) -> str:
    return glob.escape(route).replace("{}", "*")


def _literal_size(route: str) -> int:
    return len(route.replace("{}", "").replace("/", ""))


def _route_reached(path: str, routes: list[str], *, spans: bool) -> str | None:
    """Where one operation's value `spans` segments, the others' are taken to do so too."""
    segments = _segments(path)
    if spans:
        return next((route for route in routes if fnmatchcase("/".join(segments), _pattern(route))), None)
    for route in routes:
        if route.count("/") + 1 == len(segments) and all(map(fnmatchcase, segments, _pattern(route).split("/"))):
            return route
    return None
