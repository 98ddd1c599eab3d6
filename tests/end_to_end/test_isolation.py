"""Walks every route in the OpenAPI document, so a new one is covered the day that it is added."""

import itertools
import json
import re

from tests.providers import Call, Say
from tests.support.client import next_of

PRIVATE = "zanzibar"
ID = re.compile(r"\b[a-z]+_[0-9a-f]{30}\b")

# Bodies that pass validation, so that it is ownership which refuses them. Others get their required fields made up.
BODIES = {
    "create_run": {"input": "Go.", "session_id": "{id}"},
    "create_call": {"tool": f"{PRIVATE}.read_note", "arguments": {"key": "a"}},
    "decide_approvals": {"decisions": [{"id": "{id}", "decision": "approve"}]},
    "create_login_link": {"connection_id": "{id}"},
}


async def furnish(owner, vendor, model):
    """One of everything that a user can have, each marked."""
    marked = {"metadata": {"mark": PRIVATE}}
    await owner.connect(vendor.url, PRIVATE)
    await owner.post("/v1/keys", {"name": PRIVATE})
    await owner.post("/v1/policies", {"tool": f"{PRIVATE}.write_note", "effect": "ask"})
    await owner.call(f"{PRIVATE}.write_note", {"key": PRIVATE, "text": PRIVATE}, **marked)
    model.script(Say(PRIVATE), Call(f"{PRIVATE}__write_note", {"key": PRIVATE, "text": PRIVATE}))
    done = await owner.run(PRIVATE, **marked)
    await owner.run(PRIVATE, **marked)
    return done


def example(schema, shapes):
    schema = shapes[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return example(choices[0], shapes)
    if schema.get("minProperties"):
        return {"a": "a"}
    if schema.get("type") == "object":
        return {name: example(schema["properties"][name], shapes) for name in schema.get("required", ())}
    if "enum" in schema or "const" in schema:
        return schema.get("const") or schema["enum"][0]
    if schema.get("type") == "string":
        length = re.search(r"\{(\d+)\}", schema.get("pattern", ""))
        return "a" * (int(length[1]) if length else schema.get("minLength", 1))
    return {"integer": 1, "number": 1, "boolean": True, "array": []}.get(schema.get("type"), "a")


def operations(spec):
    for path, methods in spec["paths"].items():
        for method, operation in methods.items():
            schema = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema")
            body = BODIES.get(operation["operationId"]) or (schema and example(schema, spec["components"]["schemas"]))
            yield (
                method.upper(),
                path,
                body,
                [each["name"] for each in operation.get("parameters", ()) if each["in"] == "query"],
            )


async def all_that_is_listed(client, spec):
    lists = [path for method, path, *_ in operations(spec) if method == "GET" and "{" not in path]
    lists = [path for path in lists if not path.endswith(("/events", "/export", "/checkpoint"))]
    return {path: (await client.send("GET", path)).text for path in lists if path.startswith("/v1/")}


async def test_a_second_user_finds_and_changes_nothing_of_the_first_users(admin, user, vendor, model):
    team = f"team-of-{user.name}"
    owner, stranger = admin.as_user(f"{PRIVATE}-{user.name}", team), admin.as_user(team=team)
    await admin.patch(f"/v1/users/{(await stranger.get('/v1/me'))['id']}", {"role": "approver"})
    await furnish(owner, vendor, model)
    spec = await admin.get("/openapi.json")
    before = await all_that_is_listed(owner, spec)
    shared = set(ID.findall(str(await all_that_is_listed(admin.as_user(team=team), spec))))
    ids = set(ID.findall(str(before))) - shared
    one_of_each = {id.partition("_")[0]: id for id in sorted(ids)}
    assert {"conn", "call", "apr", "run", "sess", "rule", "key", "usr"} <= set(one_of_each)

    async def attempt(method, path, body, filters, id):
        filled = json.dumps(body).replace("{id}", id) if body is not None else None
        query = {name: id for name in filters if name.endswith("_id")} | (
            {"user": owner.name} if "user" in filters else {}
        )
        url = re.sub(r"\{[^}]+\}", "a", re.sub(r"\{[^}]+\}", id, path.replace("{n}", "1"), count=1))
        response = await stranger.send(method, url, content=filled, params=query)
        text = response.text.replace(id, "{id}").replace(f"`{PRIVATE}`", "")
        assert PRIVATE not in text, (method, url)
        assert ids.isdisjoint(ID.findall(text)), (method, url)
        return response.status_code, text

    async with stranger.stream("/v1/events", after=0) as events:
        for (method, path, body, filters), id in itertools.product(operations(spec), one_of_each.values()):
            names_an_id = "{" in path or "{id}" in str(body) or any(name.endswith("_id") for name in filters)
            if path == "/v1/events" or not (names_an_id or id == one_of_each["run"]):
                continue
            status, text = await attempt(method, path, body, filters, id)
            if "{" in path:
                assert status in (403, 404), (method, path, text)
                assert (status, text) == await attempt(method, path, body, filters, id[:-8] + "0" * 8)
        model.script(Say("Mine."))
        mine = await stranger.run()
        first = await anext(events)
        assert (first["run_id"], (await next_of(events, "run.finished"))["run_id"]) == (mine["id"], mine["id"])

    assert await all_that_is_listed(owner, spec) == before
    assert vendor.calls == []
