"""What the test of isolation knows about the API's inputs. Routes and fields are read from the OpenAPI document."""

import re
from dataclasses import dataclass
from functools import cache, cached_property

from app.api.application import ROUTERS, describe
from app.gateway import methods

_BY_NAME_OR_ID = (
    *(f"GET /v1/{path}" for path in ("ledger", "ledger/export", "ledger/checkpoint", "usage", "usage/records")),
    *("POST /v1/ledger/verify", "PATCH /v1/agents/{id}", "PATCH /v1/skills/{id}"),
)

# A key is a filter or a body field, the end of a nested field's path, or `METHOD PATH field` for one route alone.
NAMING = {
    "agent": "agent",
    "agents[]": "agent",
    "sub_agents[]": "agent",
    "skills[]": "skill",
    "user": "user",
    "usable_by": "user",
    "for_user": "user",
    "for_team": "team",
    "actor": "user or id",
    "team": "team",
    **{f"{route} {kind}": f"{kind} or id" for route in _BY_NAME_OR_ID for kind in ("user", "team")},
    "teams[]": "team",
    "email": "email",
    "server": "server",
    "servers[]": "server",
    "connection_id": "connection id",
    "connection": "connection",
    "connections[]": "connection",
    "tool": "tool",
    "allow_tools[]": "tool",
    "deny_tools[]": "tool",
    "tool_options{}": "tool",
    "session_id": "session",
    "replaces": "rule",
    "run_id": "run",
    "parent_run_id": "run",
    "decisions[].id": "approval",
    "resume[].interruptId": "approval",
    "threadId": "thread",
    "chain": "chain",
    "metadata[case]": "metadata",
    "GET /v1/names name": "user",
    "GET /v1/names q": "user",
    "GET /v1/runs model": "model",
    "GET /v1/usage model": "model",
    "GET /v1/connections name": "connection",
    "POST /v1/connections name": "connection",
    "PATCH /v1/connections/{id} name": "connection",
    "POST /v1/agents name": "agent",
    "POST /v1/agents/import name": "agent",
    "POST /v1/servers name": "server",
}
"""The inputs that name an object, each with its kind in `Team.names`."""

NOT_NAMING = {
    *"""
    accept_issuer allowed_keys[] api_key arguments{} authorization_endpoint authorization_params{} base_url client_id
    client_secret content content{} context[].value cost_usd cron current_password data description digest error
    display_name expected{}
    fallback_models[] files{} forwardedProps headers{} host_tools[].name input input_schema{} instructions issuer key
    key_id limit markdown media_type messages[].id metadata{} model new_password note output_schema{} parameters{}
    payload payload{} prev_hash private_key public_key region registration_params{} required_keys[] resource return_url
    revocation_endpoint role runId schema{} scopes[] signature signing_algorithm text ticket title token token_endpoint
    token_params{} toolCallId tools[].name trusted_keys[] tz ui uri url variables{} when{}
    check_operation directory key_header key_query openapi openapi{} operations[] password username
    """.split(),  # noqa: SIM905 - a list would take a line for each
    *("POST /v1/policies/test from", "POST /v1/policies/test to"),
    "GET /v1/directory q",
    "POST /v1/keys name",
    "POST /v1/login-links next",
    "POST /v1/schedules name",
    "PATCH /v1/schedules/{id} name",
    "POST /v1/connections/{id}/prompts/get name",
    "GET /v1/sessions q",
    "GET /v1/sessions/{id}/files path",
    *("rules[].agent", "rules[].team"),  # An agent's rules are refused if they have these.
}

TESTED_APART = {"cursor", "after", "checkpoint{}", "checkpoint[]{}"}
"""`Walk` has a step of its own for each of these."""

FILTER_VALUES = {
    "from": ["2020-01-01T00:00:00Z"],
    "to": ["2100-01-01T00:00:00Z"],
    "q": ["text"],
    "tz": ["Asia/Tokyo"],
    "kind": ["call.intent", "user.created"],
    "type": ["webhook.test"],
    "group_by": ["user,team", "model,agent,tool,billed_to"],
}
"""For the filters that name no object, and whose values the document does not list."""

_RULE = {"tool": "read_note", "effect": "deny", "server": "*"}
COMPANIONS = {
    "rules[].server": {"rules": [_RULE]},
    "rules[].tool": {"rules": [_RULE]},
    "rules[].after.server": {"rules": [_RULE]},
    "rules[].after.tool": {"rules": [_RULE]},
    "resume[].interruptId": {"resume": [{"status": "cancelled"}]},
    "POST /v1/policies server": _RULE,
    "POST /v1/policies team": _RULE | {"level": "team"},
    "POST /v1/policies replaces": _RULE,
    "POST /v1/policies after.server": _RULE,
    "POST /v1/policies after.tool": _RULE,
    "POST /v1/policies/test rule.server": {"rule": _RULE},
    "POST /v1/policies/test rule.team": {"rule": _RULE},
    "POST /v1/policies/test rule.after.server": {"rule": _RULE},
    "POST /v1/policies/test rule.after.tool": {"rule": _RULE},
    "POST /v1/policies/explain server": {"tool": "read_note"},
    "POST /v1/policies/explain user": {"tool": "deputize.remember"},
    "POST /v1/policies/explain team": {"tool": "deputize.remember"},
    "POST /v1/policies/explain after.server": {"after": {"tool": "read_note"}},
    "POST /v1/quotas team": {"level": "team", "user": None},
    "POST /v1/connections server": {"url": None},
    "POST /v1/servers/inspect server": {"url": None},
    "POST /v1/servers/preview server": {"openapi": None},
    "POST /v1/servers/inspect connection_id": {"url": None},
    "PATCH /v1/agents/{id} user": {"shared": False},
    "PATCH /v1/skills/{id} user": {"shared": False},
}
"""What else a body needs, to be valid with that field."""

NAMES_ARE_UNIQUE = {"user", "email"}
"""A team that names another's gets `name_taken`, as docs/teams.md says."""

FOR_THE_OPERATOR = {
    "GET /metrics",
    "POST /v1/ledger/keys",
    "POST /v1/teams",
    "PATCH /v1/teams/{team}",
    "DELETE /v1/teams/{team}",
    "teams[]",
}
"""No team's own people may send these, so the operator shows that the request is valid."""

WITHOUT_A_CALLER = {
    "GET /healthz",
    "GET /readyz",
    "GET /v1/sign-in",
    "POST /v1/sign-in",
    "POST /v1/logout",
    "POST /v1/invitations/inspect",
    "POST /v1/invitations/accept",
    "GET /docs",
    "GET /login",
    "GET /openid/{name}",
    "GET /openid/{name}/callback",
    "GET /oauth/client-metadata.json",
    "GET /oauth/callback/{issuer_hash}",
}
"""They are public, or a secret in the request is the credential."""

PAGES = {"GET /connect/{connection_id}"}
"""The other routes that are not in the document. `Walk.pages` visits them."""


def gateway_requests(connection=None, ended_task=None, waiting_task=None):
    """Each MCP method's params, for that connection on /mcp, or else for any on /mcp/NAME."""
    prefix = f"{connection}__" if connection else ""
    uri = f"deputize://{connection}/note://a" if connection else "note://a"
    client = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    return {
        "initialize": client,
        "server/discover": {},
        "ping": {},
        "tools/list": {},
        "resources/list": {},
        "resources/templates/list": {},
        "prompts/list": {},
        "tools/call": {"name": f"{prefix}read_note", "arguments": {"key": "a"}},
        "resources/read": {"uri": uri},
        "resources/subscribe": {"uri": uri},
        "resources/unsubscribe": {"uri": uri},
        "prompts/get": {"name": f"{prefix}greet"},
        "completion/complete": {
            "ref": {"type": "ref/prompt", "name": f"{prefix}greet"},
            "argument": {"name": "who", "value": ""},
        },
        "tasks/list": {},
        "tasks/get": {"taskId": waiting_task},
        "tasks/update": {"taskId": waiting_task, "inputResponses": {}},
        "tasks/cancel": {"taskId": waiting_task},
        "tasks/result": {"taskId": ended_task},
        "subscriptions/listen": {"notifications": {"toolsListChanged": True, "resourceSubscriptions": [uri]}},
    }


MODERN_METHODS, OLDER_METHODS = set(methods._MODERN), set(methods._OLDER)


@dataclass(frozen=True, eq=False)
class Operation:
    method: str
    path: str
    filters: dict
    """The query parameters, each with the values that its schema lists. None if it is free text."""
    fields: list
    """The paths of the body's free text and free objects, such as `rules[].tool` and `metadata{}`."""
    has_body: bool

    def __str__(self):
        return f"{self.method} {self.path}"

    def look_up(self, table, name=None):
        """The most specific key of `table` that applies to this input, or to the whole route."""
        parts = name.split(".") if name else []
        keys = [f"{self} {name}", *(".".join(parts[start:]) for start in range(len(parts))), str(self)]
        return next((key for key in keys if key in table), None)

    @cached_property
    def parameters(self):
        return re.findall(r"\{(\w+)\}", self.path)

    @cached_property
    def naming_inputs(self):
        """The filters and fields that name an object, each with its kind."""
        keys = {name: self.look_up(NAMING.keys() | NOT_NAMING, name) for name in (*self.filters, *self.fields)}
        return {name: NAMING[key] for name, key in keys.items() if key in NAMING}


@cache
def operations():
    document = describe(ROUTERS).openapi()

    def alternatives(schema):
        if "$ref" in schema:
            return alternatives(document["components"]["schemas"][schema["$ref"].rpartition("/")[2]])
        choices = schema.get("anyOf") or schema.get("oneOf")
        return [each for choice in choices for each in alternatives(choice)] if choices else [schema]

    def free_fields(schema, path):
        for each in alternatives(schema):
            if "properties" in each:
                for name, field in each["properties"].items():
                    yield from free_fields(field, f"{path}.{name}".lstrip("."))
            elif each.get("type") == "array":
                yield from free_fields(each.get("items", {}), f"{path}[]")
            elif each.get("type") == "object":
                yield f"{path}{{}}"
            elif each.get("type", "string") == "string" and not each.keys() & {"enum", "const"}:
                yield path

    def filter_name(parameter):
        return parameter["name"] + ("[case]" if parameter.get("style") == "deepObject" else "")

    def listed_values(schema):
        first = alternatives(schema)[0]
        return first.get("enum") or {"boolean": [True, False], "integer": [], "number": []}.get(first.get("type"))

    found = []
    for path, item in document["paths"].items():
        for method, each in item.items():
            query = [parameter for parameter in each.get("parameters", []) if parameter["in"] == "query"]
            filters = {filter_name(parameter): listed_values(parameter["schema"]) for parameter in query}
            content = each.get("requestBody", {}).get("content", {})
            fields = free_fields(content["application/json"]["schema"], "") if "application/json" in content else ()
            found.append(Operation(method.upper(), path, filters, sorted(set(fields)), bool(content)))
    return [operation for operation in found if str(operation) not in WITHOUT_A_CALLER]


def not_covered():
    """A message for each input that the test would not know how to send."""
    for operation in operations():
        for name in (*(name for name, values in operation.filters.items() if values is None), *operation.fields):
            known = [NAMING, NOT_NAMING, TESTED_APART, FILTER_VALUES if name in operation.filters else ()]
            if not any(operation.look_up(table, name) for table in known):
                otherwise = "FILTER_VALUES" if name in operation.filters else "NOT_NAMING"
                yield f"{operation} takes `{name}`. If that names an object, add it to NAMING, or else to {otherwise}."
    hidden = [route for router in ROUTERS for route in router.routes if not route.include_in_schema]
    for label in {f"{method} {route.path}" for route in hidden for method in route.methods} - WITHOUT_A_CALLER - PAGES:
        yield f"{label} is not in the OpenAPI document. Add it to PAGES and `Walk.pages`, or to WITHOUT_A_CALLER."
    for method in (MODERN_METHODS | OLDER_METHODS) - gateway_requests().keys():
        yield f"The gateway has the method {method}. Add its params to `gateway_requests`."
