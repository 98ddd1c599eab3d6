"""/docs: the OpenAPI document as a page that needs no script and no network."""

from functools import lru_cache
from html import escape

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import HTMLResponse

from app.api.admission import AdmittedRoute
from app.core.jsontext import Json

router = APIRouter(include_in_schema=False, route_class=AdmittedRoute)


_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
_ON_EVERY_ROUTE = {"deputize-user", "deputize-team"}
_STYLE = """
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; --line: light-dark(#e2e5ea, #2c313c) }
body { max-width: 60rem; margin: 0 auto; padding: 1rem 1rem 4rem }
h2 { margin: 2rem 0 .5rem; text-transform: capitalize; font-size: 1.15rem }
a { color: light-dark(#3a4fd7, #9aa8ff) } nav a { margin-right: .8rem; white-space: nowrap }
details, section { border-top: 1px solid var(--line); padding: .45rem 0 } summary { cursor: pointer }
summary b { display: inline-block; width: 4.2rem; font-size: .8rem } small { opacity: .75; margin-left: .6rem }
table { border-collapse: collapse; width: 100%; margin: .5rem 0 } h3 { font-size: 1rem; margin: .3rem 0 }
td { padding: .2rem .8rem .2rem 0; vertical-align: top; width: 33%; overflow-wrap: anywhere }
"""
_INTRO = (
    "<p>Send <code>Authorization: Bearer KEY</code>. With a service key, add <code>Deputize-User: YOUR-OWN-ID</code> "
    "to act as that user. Errors are problem documents with a <code>code</code> and a <code>detail</code>. "
    'A star marks what is required. The same, for tools: <a href="openapi.json">openapi.json</a>.</p>'
)


@router.get("/docs")
async def reference(request: Request) -> HTMLResponse:
    return HTMLResponse(_page(request.app), headers={"Content-Security-Policy": _POLICY})


@lru_cache(maxsize=1)
def _page(app: FastAPI) -> bytes:
    """Built once, since anyone may ask for it."""
    spec = app.openapi()
    by_tag: dict[str, list[str]] = {}
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            by_tag.setdefault(operation.get("tags", ["other"])[0], []).append(_operation(method, path, operation))
    by_tag["shapes"] = [_shape(name, schema) for name, schema in spec["components"]["schemas"].items()]
    links = " ".join(f'<a href="#{escape(tag)}">{escape(tag)}</a>' for tag in by_tag)
    groups = "".join(f'<h2 id="{escape(tag)}">{escape(tag)}</h2>{"".join(parts)}' for tag, parts in by_tag.items())
    html = (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>Deputize API</title><style>{_STYLE}</style><h1>Deputize API</h1>{_INTRO}<nav>{links}</nav>{groups}"
    )
    return html.encode()


def _operation(method: str, path: str, operation: Json) -> str:
    rows = [
        _row(f"{each['name']} ({each['in']})", each.get("required", False), each["schema"])
        for each in operation.get("parameters", ())
        if each["name"] not in _ON_EVERY_ROUTE
    ]
    replies = {f"reply {status}": reply for status, reply in operation["responses"].items() if status.startswith("2")}
    for name, message in ({"body": operation.get("requestBody", {})} | replies).items():
        rows += [
            _row(name, message.get("required", False), {"description": media_type} | content.get("schema", {}))
            for media_type, content in message.get("content", {}).items()
        ]
    title = f"<b>{method.upper()}</b><code>{escape(path)}</code><small>{escape(operation['summary'])}</small>"
    return f"<details><summary>{title}</summary>{_about(operation)}<table>{''.join(rows)}</table></details>"


def _shape(name: str, schema: Json) -> str:
    required = schema.get("required", ())
    rows = "".join(_row(field, field in required, each) for field, each in schema.get("properties", {}).items())
    body = f"<table>{rows}</table>" if rows else _type(schema)
    return f'<section id="{escape(name)}"><h3>{escape(name)}</h3>{_about(schema)}{body}</section>'


def _about(part: Json) -> str:
    return f"<p>{_prose(part['description'])}</p>" if "description" in part else ""


def _prose(text: str) -> str:
    return "".join(f"<code>{piece}</code>" if at % 2 else piece for at, piece in enumerate(escape(text).split("`")))


def _row(name: str, required: bool, schema: Json) -> str:
    cells = (f"<code>{escape(name)}</code>{'*' * required}", _type(schema), _prose(schema.get("description", "")))
    return "<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"


def _type(schema: Json) -> str:
    if "$ref" in schema:
        name = escape(schema["$ref"].rpartition("/")[2])
        return f'<a href="#{name}">{name}</a>'
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(map(_type, choices))
    if "enum" in schema or "const" in schema:
        return ", ".join(f"<code>{escape(str(value))}</code>" for value in schema.get("enum", [schema.get("const")]))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    return escape(schema.get("format") or schema.get("type", "any"))
