"""Reads one operation's parameters and request body, as a tool's arguments and the way to send each."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, cast, get_args

from app.core.jsontext import Json
from app.openapi import media_types, paths
from app.openapi.errors import UnusableOperation
from app.openapi.input_schema import Argument
from app.openapi.models import BODY, Body, BodyKind, Encoding, Location, Parameter, Style
from app.openapi.reserved import TOKEN, is_reserved
from app.openapi.schemas import MAX_DESCRIPTION_CHARS, Schema, Schemas
from app.openapi.values import References, as_list, as_object, as_text, is_true

_MAX_PARAMETERS = 1000
_LOCATIONS: tuple[Location, ...] = get_args(Location)
_DELIMITED: tuple[Style, ...] = ("spaceDelimited", "pipeDelimited", "tabDelimited")
_STYLES: dict[Location, tuple[Style, ...]] = {
    "path": ("simple", "label", "matrix", *_DELIMITED),
    "query": ("form", "deepObject", *_DELIMITED),
    "header": ("simple", *_DELIMITED),
    "cookie": ("form",),
}
"""The default comes first."""
_BODY_KINDS: tuple[BodyKind, ...] = get_args(BodyKind)

_BYTES = {"base64": {"type": "string"}}
_RAW_FILE = {
    "description": 'The content, as text or as {"base64": …}.',
    "anyOf": [
        {"type": "string"},
        {"type": "object", "properties": _BYTES, "required": ["base64"], "additionalProperties": False},
    ],
}
_FILE_PART = {
    "description": "A file: its text, or an object with `text` or `base64`.",
    "anyOf": [
        {"type": "string"},
        {
            "type": "object",
            "properties": {name: {"type": "string"} for name in ("filename", "content_type", "text", "base64")},
            "oneOf": [{"required": ["text"]}, {"required": ["base64"]}],
            "additionalProperties": False,
        },
    ],
}


@dataclass(frozen=True)
class Inputs:
    arguments: list[Argument]
    parameters: list[Parameter]
    body: Body | None


class InputReader:
    def __init__(self, references: References, schemas: Schemas, credential_names: dict[Location, set[str]]) -> None:
        self._references, self._schemas, self._credential_names = references, schemas, credential_names

    def read(self, method: str, path: str, operation: Json, shared_parameters: list[Any]) -> Inputs:
        body, body_argument = self._body(method, self._references.follow(operation.get("requestBody")))
        declared = self._declared(path, [*shared_parameters, *as_list(operation.get("parameters"))])
        names = _argument_names(declared, has_body=body is not None)
        arguments, parameters = [], []
        for (location, name), given in declared.items():
            media_type, media = next(iter(as_object(given.get("content")).items()), (None, given))
            encoding = Encoding(media_type=media_type) if media_type else _styled(given, location)
            description = as_text(given.get("description"), MAX_DESCRIPTION_CHARS)
            required = location == "path" or is_true(given.get("required"))
            arguments.append(Argument(names[location, name], as_object(media).get("schema"), required, description))
            parameters.append(Parameter(names[location, name], name, location, encoding))
        return Inputs([*arguments, body_argument] if body_argument else arguments, parameters, body)

    def _declared(self, path: str, listed: list[Any]) -> dict[tuple[Location, str], Json]:
        """The path decides which path parameters there are, since documents both omit and invent them."""
        if len(listed) > _MAX_PARAMETERS:
            raise UnusableOperation(f"It has over {_MAX_PARAMETERS:,} parameters.")
        placeholders = [paths.parameter_name(each) for each in paths.PLACEHOLDER.findall(path)]
        fixed = paths.fixed_query_keys(path)
        declared: dict[tuple[Location, str], Json] = {
            ("path", name): {"schema": {"type": "string"}} for name in placeholders
        }
        for given in map(self._references.follow, listed):
            name, location = as_text(given.get("name")), cast(Location, as_text(given.get("in")).lower())
            if location == "query" and name in fixed and name in placeholders:
                location = "path"
            if (
                not name
                or location not in _LOCATIONS
                or (location in ("header", "cookie") and not TOKEN.fullmatch(name))
            ):
                if is_true(given.get("required")) or location not in (*_LOCATIONS, ""):
                    raise UnusableOperation(f"Its parameter `{name[:100]}`, in `{location[:20]}`, cannot be sent.")
            elif location == "path":
                name = paths.parameter_name(name)
                declared |= {(location, name): given} if name in placeholders else {}
            elif not self._is_ours(location, name) and not (location == "query" and name in fixed):
                declared[location, name] = given
        return declared

    def _is_ours(self, location: Location, name: str) -> bool:
        is_accept = location == "header" and name.lower() == "accept"
        return is_accept or is_reserved(location, name, self._credential_names[location])

    def _body(self, method: str, given: Json) -> tuple[Body, Argument] | tuple[None, None]:
        content, required = as_object(given.get("content")), is_true(given.get("required"))
        if not content or (method in ("GET", "HEAD") and not required):
            return None, None
        offered = [self._media(media_type, as_object(media)) for media_type, media in content.items()]
        kind, media_type, media = min(
            offered, key=lambda each: (_BODY_KINDS.index(each[0]), media_types.essence(each[1]) != media_types.JSON)
        )
        if not media_types.is_valid(media_type):
            raise UnusableOperation(f"Its body's media type, `{media_type[:100]}`, is not valid.")
        source, fields = media.get("schema"), dict[str, Encoding]()
        if kind in ("form", "multipart"):
            source, fields = self._form(kind, source, as_object(media.get("encoding")))
        elif kind == "raw":
            source = self._raw(media_type, source)
        description = as_text(given.get("description"), MAX_DESCRIPTION_CHARS) if kind != "raw" else ""
        return Body(kind, media_type, fields), Argument(BODY, source, required, description)

    def _media(self, media_type: str, media: Json) -> tuple[BodyKind, str, Json]:
        essence, schema = media_types.essence(media_type), self._schemas.read(media.get("schema"))
        if media_types.is_json(essence):
            concrete = media_types.JSON if "*" in essence else media_type.strip()
            return "raw" if schema.is_file else "json", concrete, media
        if "*" in essence or not essence:
            if essence.startswith("text/"):
                return "raw", "text/plain", media
            is_bytes = schema.is_file or essence not in ("*/*", "application/*", "") or "schema" not in media
            return ("raw", media_types.BYTES, media) if is_bytes else ("json", media_types.JSON, media)
        has_fields = not schema.types or "object" in schema.types
        if essence == media_types.FORM and has_fields:
            return "form", media_type.strip(), media
        if essence.startswith("multipart/") and has_fields:
            return "multipart", essence, media
        return "raw", media_type.strip(), media

    def _raw(self, media_type: str, source: Any) -> Json:
        schema = self._schemas.read(source)
        if media_types.essence(media_type).startswith("multipart/"):
            raise UnusableOperation("Its multipart body does not name its parts.")
        if schema.is_file or not media_types.is_text(media_type):
            return _RAW_FILE
        if schema.types == ["string"]:
            return as_object(source)
        fields = f" Its fields are {', '.join(schema.properties)}." if schema.properties else ""
        return {"type": "string", "description": f"The body, written out as {media_type}.{fields}"}

    def _form(self, kind: BodyKind, source: Any, encodings: Json) -> tuple[Json, dict[str, Encoding]]:
        """Returns the form's schema, with a file's schema in place of each binary field, and the fields' encodings."""
        fields = {}
        for name, given in encodings.items():
            if as_object(given).keys() & {"style", "explode", "allowReserved"}:
                fields[name] = _styled(given, "query")
            elif media_type := media_types.first_concrete(as_text(as_object(given).get("contentType"))):
                fields[name] = Encoding(media_type=media_type)
        converted = self._with_files(source, fields, 0) if kind == "multipart" else source
        return converted if self._schemas.read(converted).types else {"type": "object", "allOf": [converted]}, fields

    def _with_files(self, source: Any, fields: dict[str, Encoding], depth: int) -> Json:
        schema = self._schemas.read(source)
        converted: Json = schema.keywords | {"additionalProperties": schema.additional_properties, "properties": {}}
        for name, each in schema.properties.items():
            field = self._schemas.read(each)
            is_list, media_type = "array" in field.types, fields.get(name, Encoding()).media_type
            if _is_file(name, self._schemas.read(field.items) if is_list else field, media_type):
                fields[name] = Encoding(media_type=media_type, is_file=True)
                described = f"{field.keywords.get('description', '')} {_FILE_PART['description']}".strip()
                each = field.keywords | {"items": _FILE_PART} if is_list else _FILE_PART | {"description": described}
            converted["properties"][name] = each
        converted["allOf"] = [
            {keyword: branches if depth or keyword == "oneOf" else [self._with_files(b, fields, 1) for b in branches]}
            for keyword, branches in schema.choices
        ]
        return converted


def _is_file(name: str, field: Schema, media_type: str | None) -> bool:
    """Not every document marks its files as binary, and a server takes a part with no file name for plain text."""
    could_be = field.types in ([], ["string"]) and field.is_leaf and not field.keywords.keys() & {"enum", "format"}
    is_implied = not media_types.is_text(media_type) if media_type else name in ("file", "files", "files[]")
    return field.is_file or (could_be and is_implied)


def _styled(given: Json, location: Location) -> Encoding:
    styles = _STYLES[location]
    style = next((each for each in styles if each == given.get("style")), styles[0])
    explode = is_true(given["explode"]) if "explode" in given else style == "form"
    return Encoding(style, explode, allow_reserved=location == "query" and is_true(given.get("allowReserved")))


def _argument_names(keys: Collection[tuple[Location, str]], *, has_body: bool) -> dict[tuple[Location, str], str]:
    """Of those that share a name, the body keeps it, or else the first by location. The rest gain their location."""
    own_names, taken, names = {name for _, name in keys}, {BODY} if has_body else set(), {}
    for location, name in sorted(keys, key=lambda key: _LOCATIONS.index(key[0])):
        argument = name
        while argument in taken or (argument != name and argument in own_names):
            argument += f"_{location}"
        taken.add(argument)
        names[location, name] = argument
    return names
