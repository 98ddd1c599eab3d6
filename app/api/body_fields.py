"""Limits the fields and items that pydantic is given to check.

It checks a body in one step, and each field, or each error, costs many times more than a value that is only parsed.
Free JSON, such as a tool's arguments or a schema, is not looked into, and so does not count.
"""

from collections.abc import Iterator
from functools import cache
from itertools import accumulate
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel

from app.core.errors import TooLarge
from app.core.settings import Settings

_OBJECT_COST = 2  # An empty object still makes a model, or errors for its missing fields.


def check_count(settings: Settings, annotation: Any, value: Any) -> None:
    limit = settings.max_json_values // 10
    if any(count > limit for count in accumulate(_counts(_containers(annotation), value))):
        raise TooLarge(
            "too_many_values",
            f"Apart from arguments and schemas, the body has over {limit:,} fields and items "
            "(a tenth of DEPUTIZE_MAX_JSON_VALUES). Send fewer.",
        )


_Containers = tuple[tuple[type, Any], ...]
"""What an annotation accepts: `(list, item)`, `(dict, item)`, or `(BaseModel, its fields' containers by name)`."""


def _counts(containers: _Containers, value: Any) -> Iterator[int]:
    for kind, inner in containers:
        if kind is BaseModel and isinstance(value, dict):
            yield _OBJECT_COST + len(value)
            for name in inner.keys() & value.keys():
                yield from _counts(inner[name], value[name])
        elif isinstance(value, kind) and isinstance(value, list | dict):
            yield len(value)
            for item in (value.values() if isinstance(value, dict) else value) if inner else ():
                yield from _counts(inner, item)


@cache
def _containers(annotation: Any) -> _Containers:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _containers(arguments[0])
    if origin in (Union, UnionType):
        return tuple(each for argument in arguments for each in _containers(argument))
    if origin is dict:
        return () if arguments[1] is Any else ((dict, _containers(arguments[1])),)
    if origin in (list, set, frozenset, tuple):
        return ((list, _containers(arguments[0])),)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields: dict[str, Any] = {each.alias or name: each.annotation for name, each in annotation.model_fields.items()}
        return ((BaseModel, {name: inner for name, field in fields.items() if (inner := _containers(field))}),)
    return ()
