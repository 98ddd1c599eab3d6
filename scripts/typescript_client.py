"""Prints the OpenAPI document and the TypeScript client's methods, as JSON, for frontend/scripts/client.js.

No service starts, and no database is opened.
"""

import json
import re
import sys
import textwrap
import tomllib

from app.api.application import ROUTERS, describe
from scripts.python_client import JSON, ROOT, Json, Operation, covered_operations, references

_IMPORTS = """import type { Pager } from "./paging.js";
import type { Abortable, Idempotent, ListQuery, Query, Schemas, Upload } from "./request.js";
import { Resource } from "./transport.js";
"""
# These are the client's own, in the same object as a request's fields.
_RESERVED = {"signal", "idempotencyKey", "ifMatch", "pageSize"}
_HEADER_TYPES = {"idempotency-key": "Idempotent", "if-match": "{ ifMatch?: string }"}


def camel_case(name: str) -> str:
    return re.sub(r"_(\w?)", lambda match: match[1].upper(), name)


def comment(text: str) -> str:
    lines = textwrap.wrap(" ".join(text.replace("*/", "*\\/").split()), 111)
    return f"  /** {lines[0]} */\n" if len(lines) == 1 else "  /**\n   * " + "\n   * ".join(lines) + "\n   */\n"


def method(name: str, operation: Operation, schemas: Json, *, is_repeatable: bool) -> str:
    id, parameters = operation.spec["operationId"], operation.spec.get("parameters", ())
    body = next(references(operation.body_content.get(JSON)), None)
    reply = next(references(operation.reply_content.get(JSON)), None)
    is_paged = reply is not None and {"data", "next_cursor"} <= set(schemas[reply]["properties"])
    in_path, in_body = re.findall(r"\{(\w+)", operation.path), schemas[body]["properties"] if body else {}
    in_query = {each["name"]: each for each in parameters if each["in"] == "query" and each["name"] not in in_body}
    headers = [each["name"].lower() for each in parameters if each["in"] == "header"]
    if taken := _RESERVED & {*in_body, *in_query}:
        sys.exit(f"The TypeScript client keeps {sorted(taken)} for itself, so {id} needs another name.")

    types = [f'Schemas["{body}"]'] if body else []
    types += [f'{"ListQuery" if is_paged else "Query"}<"{id}">'] if in_query else []
    types += [_HEADER_TYPES[each] for each in headers if not each.startswith("deputize-")]
    is_required = (body and schemas[body].get("required")) or any(each.get("required") for each in in_query.values())
    arguments = [f"{camel_case(each)}: string" for each in in_path]

    request = [f'method: "{operation.method.upper()}"', f'path: "{operation.path}"']
    request += [f"ids: [{', '.join(map(camel_case, in_path))}]"] if in_path else []
    if body:
        request.append(f"besideBody: {json.dumps(list(in_query))}")
    elif operation.body_content:
        arguments.append("content: Upload")
        request.append("content")
    arguments.append(f"fields{'' if is_required else '?'}: {' & '.join([*types, 'Abortable'])}")
    request += ["takesKey: true"] if "idempotency-key" in headers else []
    request += ["isRepeatable: true"] if is_repeatable else []
    if operation.reply_content and not reply:
        request.append(f'accept: "{next(iter(operation.reply_content))}"')

    about = f"`{operation.method.upper()} {operation.path.replace(':path', '')}`. "
    about += operation.spec.get("description", "")
    if is_paged:
        returns, verb = f'Pager<Schemas["{reply}"]>', "list"
    elif reply:
        returns, verb = f'Promise<Schemas["{reply}"]>', "json"
    elif "application/x-ndjson" in operation.reply_content:
        returns, verb = "AsyncGenerator<Uint8Array>", "download"
    elif operation.reply_content:
        returns, verb = "Promise<Uint8Array>", "bytes"
    elif {"202", "204"} <= set(operation.replies):
        returns, verb = "Promise<boolean>", "isDone"
        about += " False means that it goes on in the background."
    else:
        returns, verb = "Promise<void>", "nothing"
    return (
        f"{comment(about)}  {camel_case(name)}({', '.join(arguments)}): {returns} {{\n"
        f"    return this.transport.{verb}({{ {', '.join(request)} }}, fields);\n  }}\n"
    )


def resources_module(document: Json, routes: Json) -> str:
    schemas, operations = document["components"]["schemas"], covered_operations(document, routes)
    classes, members = "", []
    for resource, names in routes["methods"].items():
        methods = [
            method(name, operations[id], schemas, is_repeatable=id in routes["repeatable"])
            for name, id in names.items()
        ]
        if resource == "client":
            members += methods
            continue
        name = resource.title().replace("_", "")
        classes += f"\nexport class {name} extends Resource {{\n" + "\n".join(methods) + "}\n"
        members.append(f"  get {camel_case(resource)}(): {name} {{\n    return new {name}(this.transport);\n  }}\n")
    return f"{_IMPORTS}{classes}\nexport class Api extends Resource {{\n" + "\n".join(members) + "}\n"


if __name__ == "__main__":
    document, routes = describe(ROUTERS).openapi(), tomllib.loads((ROOT / "clients/routes.toml").read_text())
    print(json.dumps({"document": document, "resources": resources_module(document, routes)}))
