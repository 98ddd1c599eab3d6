"""Every filter that the OpenAPI document gives a list works, and any other is refused."""

import json

import jsonschema_rs
import pytest

from app.api.application import ROUTERS, describe
from tests.api.samples import respond
from tests.api.test_pages import fill_every_list

COMMON = ("user", "team", "status", "agent", "run_id", "session_id", "name", "metadata[key]", "from", "colour")
NOT_FILTERS = {"limit", "cursor", "order", "refresh", "all", "connectable", "content"}
TESTED_ELSEWHERE = {
    ("/v1/connections", "failing"): "It goes by `health`. See tests/connections/test_failing.py.",
    ("/v1/webhooks/{id}/deliveries", "failing"): "It goes by the last attempt. See tests/webhooks/test_failing.py.",
    ("/v1/names", "kind"): "It chooses between users and teams. See test_names.py.",
    ("/v1/servers", "team"): "It shows what that team may use. See tests/servers.",
    ("/v1/sessions/{id}/files", "path"): "A glob. See tests/runs/features/workspace.",
}
NOTHING = {"from": "2999-01-01T00:00:00Z", "to": "2001-01-01T00:00:00Z", "agent_version": 999}


@pytest.fixture(scope="module")
def spec():
    return describe(ROUTERS).openapi()


def resolved(spec, schema):
    return spec["components"]["schemas"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def lists(spec):
    """Each list's path, its reply's schema, its rows' fields, and its query parameters by name."""
    for path, methods in spec["paths"].items():
        operation = methods.get("get", {})
        reply = operation.get("responses", {}).get("200", {}).get("content", {}).get("application/json", {})
        fields = resolved(spec, reply.get("schema", {})).get("properties", {})
        if "next_cursor" in fields:
            parameters = {each["name"]: each for each in operation.get("parameters", ()) if each["in"] == "query"}
            yield path, reply["schema"], resolved(spec, fields["data"]["items"])["properties"], parameters


def choices(schema):
    """Every value that the parameter can have, if there are few."""
    schema = schema.get("anyOf", [schema])[0]
    return [True, False] if schema.get("type") == "boolean" else schema.get("enum")


def test_a_list_pages_and_filters_on_status_and_metadata_if_its_rows_have_them(spec):
    found = list(lists(spec))
    assert len(found) > 25
    for path, _, fields, parameters in found:
        assert {"limit", "cursor"} | ({"status", "metadata"} & set(fields)) <= set(parameters), path
        assert parameters.get("metadata", {"style": "deepObject"})["style"] == "deepObject"


async def test_every_filter_works_or_is_refused(spec, deployment, vendor, model):
    model.respond = respond
    service = await deployment.start()
    ids = await fill_every_list(service, vendor) | {"teams": "a"}
    user = service.admin.as_user(team="a")
    await user.connect(vendor.url)
    await user.post("/v1/agents", {"name": "scribe"})
    await user.run("input", ask_user=True, metadata={"key": "x"})
    await user.call("notes.write_note", {"key": "a", "text": "b"}, metadata={"key": "x"})
    schedule = {"agent": "scribe", "cron": "@yearly", "input": "Go.", "paused": True, "metadata": {"key": "x"}}
    await user.post("/v1/schedules", schedule)
    faults = []

    for pattern, schema, fields, parameters in lists(spec):
        path = pattern.format(id=(id := ids.get(pattern.split("/")[2])), team=id)
        client = user if path == "/v1/tools" else service.admin
        page = await client.get(path, limit=1000)
        jsonschema_rs.validate(schema | {"components": spec["components"]}, page)
        rows = page["data"]

        async def check(name, value, expected, client=client, path=path):
            reply = await client.send("GET", path, params={name: value, "limit": 1000})
            is_refused_name = reply.status_code == 404 and not expected
            if not is_refused_name and reply.json().get("data") != expected:
                faults.append(f"{path}?{name}={value} gave {reply.status_code}: {reply.text[:200]}")

        for name, parameter in parameters.items():
            if name in NOT_FILTERS or (pattern, name) in TESTED_ELSEWHERE:
                continue
            if name == "metadata":
                marked = [row for row in rows if row["metadata"] == {"key": "x"}]
                assert 0 < len(marked) < len(rows), path
                await check("metadata[key]", "x", marked)
            elif name in fields:
                held = {row[name] for row in rows} - {None}
                for value in choices(parameter["schema"]) or [*sorted(held)[:2], NOTHING.get(name, "nothing")]:
                    await check(name, value, [row for row in rows if row[name] == value])
            else:
                assert rows, f"Add rows for {pattern} to fill_every_list."
                await check(name, NOTHING.get(name, "nothing"), [])

        for name in COMMON:
            if name.partition("[")[0] not in parameters:
                problem = await client.get(path, expect=422, **{name: "a"})
                assert problem["code"] == "unknown_parameter"
                assert all(f"`{known}" in problem["detail"] for known in parameters)

    assert faults == [], json.dumps(faults, indent=1)


async def test_metadata_without_a_key_is_refused(user):
    assert "`metadata[key]`" in (await user.get("/v1/runs", metadata="a", expect=422))["detail"]


async def test_a_short_list_comes_whole_or_in_pages(admin):
    whole = await admin.get("/v1/model-providers", all=True)
    first = await admin.get("/v1/model-providers", all=True, limit=2)
    rest = await admin.get("/v1/model-providers", all=True, cursor=first["next_cursor"])

    assert (len(first["data"]), first["data"] + rest["data"], rest["next_cursor"]) == (2, whole["data"], None)
