"""Converts the parts of a Swagger 2.0 document to OpenAPI 3.0. Schemas stay in place, so references still hold."""

from urllib.parse import urlsplit

from app.core.jsontext import Json
from app.openapi.values import References, as_list, as_object, as_text, as_texts, is_true

_FLOWS = {"accessCode": "authorizationCode", "application": "clientCredentials"}
_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


def servers(document: Json, source_url: str | None) -> list[Json]:
    """HTTPS comes first, whatever the document's order."""
    source = urlsplit(source_url or "")
    host = as_text(document.get("host")).rstrip("/")
    path = "/" + as_text(document.get("basePath")).lstrip("/")
    if "://" in host:
        return [{"url": host + path}]
    schemes = as_texts(document.get("schemes")) or [source.scheme if source.netloc else "https"]
    host = host or source.netloc.rpartition("@")[2]
    return [{"url": f"{scheme}://{host}{path}"} for scheme in sorted(schemes, key=lambda each: each != "https")]


def security_scheme(scheme: Json) -> Json:
    if scheme.get("type") == "basic":
        return {"type": "http", "scheme": "basic"}
    if scheme.get("type") == "oauth2":
        flow = as_text(scheme.get("flow"))
        return {"type": "oauth2", "flows": {_FLOWS.get(flow, flow): scheme}}
    return scheme


def operation(document: Json, references: References, given: Json, shared_parameters: list[Json]) -> Json:
    """The result has its path's parameters among its own."""
    listed = map(references.follow, [*shared_parameters, *as_list(given.get("parameters"))])
    parameters = {(as_text(each.get("in")).lower(), as_text(each.get("name"))): each for each in listed}
    consumes = as_texts(given.get("consumes", document.get("consumes")))
    produces = as_texts(given.get("produces", document.get("produces")))
    converted = given | {
        "parameters": [
            _parameter(each) for (place, _), each in parameters.items() if place not in ("body", "formdata")
        ],
        "responses": {"200": {"content": {media_type: {} for media_type in produces}}},
    }
    if fields := {name: each for (place, name), each in parameters.items() if place == "formdata"}:
        converted["requestBody"] = _form(fields, consumes)
    elif bodies := [each for (place, _), each in parameters.items() if place == "body"]:
        media = {"schema": bodies[-1].get("schema")}
        converted["requestBody"] = bodies[-1] | {"content": dict.fromkeys(consumes or ["application/json"], media)}
    return converted


def _parameter(given: Json) -> Json:
    return given | _style(given) | {"schema": _schema(given)}


def _schema(parameter: Json) -> Json:
    """A parameter holds its schema's keywords itself."""
    return as_object(parameter.get("schema")) or {key: each for key, each in parameter.items() if key != "required"}


def _style(parameter: Json) -> Json:
    collection_format = as_text(parameter.get("collectionFormat"))
    default = "simple" if parameter.get("in") in ("path", "header") else "form"
    return {"style": _STYLES.get(collection_format, default), "explode": collection_format == "multi"}


def _form(fields: dict[str, Json], consumes: list[str]) -> Json:
    has_file = any(each.get("type") == "file" for each in fields.values())
    is_multipart = has_file or (_MULTIPART in consumes and _FORM not in consumes)
    required = [name for name, each in fields.items() if is_true(each.get("required"))]
    properties = {name: _schema(each) for name, each in fields.items()}
    media = {
        "schema": {"type": "object", "properties": properties, "required": required},
        "encoding": {name: _style(each) for name, each in fields.items() if each.get("type") == "array"},
    }
    return {"required": bool(required), "content": {_MULTIPART if is_multipart else _FORM: media}}
