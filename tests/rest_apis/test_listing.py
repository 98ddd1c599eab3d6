import asyncio
import json

import pytest
import yaml

from app.core.config import load_config
from app.core.errors import SetupError
from tests.providers import Call, Say
from tests.rest_apis.api import connect, list_api, notes_api
from tests.support.waiting import until


async def tools_of(user, connection, **params):
    return {tool["name"]: tool for tool in await user.list(f"/v1/connections/{connection['id']}/tools", **params)}


async def test_all_users_share_one_document_and_one_copy_of_its_tools(service, admin, api):
    server = await list_api(admin, api, operations=["account", "*_notes"])
    users = [admin.as_user() for _ in range(3)]
    connections = await asyncio.gather(*(connect(user, server) for user in users))

    for user, connection in zip(users, connections, strict=True):
        assert list(await tools_of(user, connection)) == ["list_notes", "whoami"]
    assert (server["transport"], api.fetches, api.requests) == ("rest", 1, [])
    snapshots = [await service.services.catalog.snapshots.read(each["id"]) for each in connections]
    assert len({id(each.tools["whoami"]) for each in snapshots}) == 1


async def test_a_read_that_became_a_write_is_not_sent_on_an_older_listing(admin, user, stranger, api):
    server = await list_api(admin, api)
    mine, theirs = await connect(user, server), await connect(stranger, server)
    await tools_of(stranger, theirs)
    assert (await user.call("notes.whoami"))["status"] == "succeeded"

    api.document["paths"]["/me"] = {"delete": {"operationId": "whoami"}}
    assert (await tools_of(stranger, theirs, refresh=True))["whoami"]["changed"]

    assert (await user.settled(await user.call("notes.whoami")))["status"] == "awaiting_approval"
    assert [each.method for each in api.requests] == ["GET"]

    api.document = None
    refusal = await user.get(f"/v1/connections/{mine['id']}/tools", refresh=True, expect=424)
    assert "HTTP 503" in refusal["detail"]
    assert (await user.call("notes.list_notes"))["status"] == "succeeded"


async def test_an_old_document_is_read_again_and_a_changed_operation_asks(deployment, api):
    admin = (await deployment.start(relist_seconds=0.05)).admin
    connection = await connect(user := admin.as_user(), await list_api(admin, api))
    await user.allow("notes.write_note")
    assert (await user.finished(await user.call("notes.write_note")))["status"] == "succeeded"

    api.document["paths"]["/drafts"] = {"post": api.document["paths"]["/notes"].pop("post")}

    async def has_changed():
        return (await tools_of(user, connection))["write_note"]["changed"]

    await until(has_changed)
    call = await user.call("notes.write_note")
    assert call["status"] == "awaiting_approval"
    assert (await user.call("notes.whoami"))["status"] == "succeeded"
    await user.approve(call["approval_id"])
    assert (await user.finished(call))["status"] == "succeeded"
    assert [each.url.path for each in api.requests] == ["/rest/3/notes", "/rest/3/me", "/rest/3/drafts"]


async def test_a_document_gives_the_same_tools_however_it_was_saved(deployment, api):
    api.document["paths"]["/me"]["get"]["description"] = "Qui êtes-vous ?\nTwo lines."
    texts = json.dumps(api.document, indent=1, ensure_ascii=False), yaml.safe_dump(api.document, allow_unicode=True)
    sources = [api.openapi]
    for text in texts:
        for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
            name, saved = f"saved{len(sources)}", ("\ufeff" + text.replace("\n", "\r\n")).encode(encoding)
            (deployment.folder / name).write_bytes(saved)
            api.files[f"/{name}"] = saved
            sources += [name, f"{api.origin}/{name}"]
    config = "\n".join(f'[servers.api{n}]\nopenapi = "{source}"' for n, source in enumerate(sources))
    admin, listings = (await deployment.start(config=config)).admin, []

    for n in range(len(sources)):
        connection = await connect(user := admin.as_user(), {"name": f"api{n}"})
        tools = await tools_of(user, connection)
        listings.append({name: (each["description"], each["input_schema"]) for name, each in tools.items()})

    assert listings[0]["whoami"][0].startswith("Qui êtes-vous ?\nTwo lines.")
    assert listings == [listings[0]] * 13


async def test_the_file_takes_a_url_a_file_or_the_document_and_the_first_address_stands(deployment, api):
    text = json.dumps(api.document, indent=1)
    (deployment.folder / "notes.json").write_text(text, encoding="utf-8-sig")
    given = {"by_url": f'"{api.openapi}"', "by_file": '"notes.json"', "inline": f"'''{text}'''"}
    config = "\n".join(f"[servers.{name}]\nopenapi = {openapi}" for name, openapi in given.items())
    async with deployment.running(config=config) as service:
        for name in given:
            user = service.admin.as_user(name)
            await connect(user, {"name": name})
            assert (await user.call("notes.whoami"))["status"] == "succeeded"

    async with notes_api() as other, deployment.running(config=config) as service:
        api.document["servers"] = [{"url": other.url}]
        await connect(service.admin.as_user("late"), {"name": "by_url"})
        for name in ("by_url", "late"):
            assert (await service.admin.as_user(name).call("notes.whoami"))["status"] == "succeeded"
    assert (len(api.requests), other.requests) == (5, [])

    async with deployment.running(config=config.replace('"Notes"', '"Edited"')) as service:
        assert [each["status"] for each in await service.admin.as_user("inline").list("/v1/connections")] == [
            "connected"
        ]

    user = (await deployment.start(config="")).admin.as_user("by_url")
    assert [each["status"] for each in await user.list("/v1/connections", status="blocked")] == ["blocked"]


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        ('openapi = "missing.yaml"', "missing.yaml is not a file"),
        ('url = "https://a.example"\noperations = ["a"]', "only a REST API"),
        ('openapi = "https://a.example/o.json"\ncommand = "x"', "not both"),
        ('openapi = "https://a.example/o.json"\ndeclared = {}', "not a field"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, entry, says):
    (file := tmp_path / "deputize.toml").write_text(f"[servers.api]\n{entry}")
    with pytest.raises(SetupError, match=says):
        load_config(file, {})


async def test_a_document_that_was_given_whole_outlives_changes_and_a_restart(deployment, api):
    api.document["info"]["description"] = "Long. " * 20_000
    async with deployment.running() as service:
        admin = service.admin
        server = await list_api(admin, api, openapi=api.document, url=f"{api.origin}/rest/old")
        changes = server["settings"] | {"url": None, "operations": ["account"]}
        assert (await admin.patch(f"/v1/servers/{server['name']}", changes))["id"] != server["id"]

    admin = (await deployment.start()).admin
    connection = await connect(user := admin.as_user(), server)
    assert list(await tools_of(user, connection)) == ["whoami"]
    await user.call("notes.whoami")
    assert (api.fetches, [each.url.path for each in api.requests]) == (0, ["/rest/3/me"])
    assert len((await admin.post("/v1/servers/preview", {"server": server["name"]}))["operations"]) == 5
    await admin.delete(f"/v1/servers/{server['name']}?force=true")


async def test_what_cannot_be_listed_is_refused_with_its_cause(deployment, api, tmp_path):
    (file := tmp_path / "notes.json").write_text(json.dumps(api.document))
    async with notes_api() as forbidden:
        allowed = api.origin.removeprefix("http://")
        admin = (await deployment.start(allow_hosts=allowed, max_openapi_bytes=5000)).admin
        cases = [
            ({"openapi": str(file)}, "invalid_openapi"),
            ({"openapi": "<html>\n</html>"}, "invalid_openapi"),
            ({"openapi": f"{api.origin}/missing"}, "openapi_unavailable"),
            ({"openapi": forbidden.openapi}, "address_not_allowed"),
            ({"openapi": forbidden.document}, "address_not_allowed"),
            ({"openapi": api.document | {"servers": []}}, "url_required"),
            ({"openapi": api.document | {"x": "x" * 5000}}, "openapi_too_large"),
            ({"operations": ["acount"]}, "unknown_operation"),
            ({"check_operation": "write_note"}, "unknown_operation"),
        ]
        for fields, code in cases:
            refusal = await admin.send("POST", "/v1/servers", json={"name": "a", "openapi": api.openapi} | fields)
            assert refusal.json()["code"] == code, refusal.text
    assert (forbidden.fetches, await admin.list("/v1/servers")) == (0, [])


async def test_a_team_cannot_describe_its_way_into_an_open_server_of_the_operators(admin, api):
    await admin.post("/v1/teams", {"team": (team := f"team-{api.origin[-5:]}")})
    theirs = admin.with_key((await admin.post("/v1/keys", {"name": "acme", "team": team}))["key"])
    server = await list_api(theirs, api)
    await connect(member := admin.as_user(team=team), server)
    assert (await member.call("notes.whoami"))["status"] == "succeeded"

    await admin.post("/v1/servers", {"name": team, "url": f"{api.origin}/internal/mcp", "teams": []})

    assert (await member.call("notes.whoami"))["status"] in ("failed", "denied")
    await theirs.post("/v1/servers", {"name": "again", "openapi": api.openapi}, expect=403)
    assert len(api.requests) == 1


async def test_a_teams_own_api_reaches_only_the_private_hosts_that_are_opened_to_teams(deployment, api):
    async with notes_api() as internal:
        by_name = internal.url.replace("127.0.0.1", "localhost")
        admin = (await deployment.start(allow_hosts="127.0.0.1,localhost", team_api_hosts=api.origin[7:])).admin
        await admin.post("/v1/teams", {"team": "acme"})
        theirs = admin.with_key((await admin.post("/v1/keys", {"name": "acme", "team": "acme"}))["key"])
        for fields in ({"openapi": internal.openapi}, {"openapi": internal.document}, {"url": internal.url}):
            refusal = await theirs.post("/v1/servers", {"name": "a", "openapi": api.openapi} | fields, expect=422)
            assert "DEPUTIZE_TEAM_API_HOSTS" in refusal["detail"]
        await theirs.post("/v1/servers/preview", {"openapi": internal.openapi}, expect=422)

        # A name shows where it leads only once it is resolved.
        await connect(member := admin.as_user(team="acme"), await list_api(theirs, api, url=by_name))
        call = await member.finished(await member.call("notes.whoami"))
        assert "DEPUTIZE_TEAM_API_HOSTS" in call["error"]["detail"]
        assert (internal.fetches, internal.requests) == (0, [])

        for server in (await list_api(theirs, api), await list_api(admin, internal, teams=["acme"])):
            await connect(member := admin.as_user(team="acme"), server)
            assert (await member.call("notes.whoami"))["status"] == "succeeded"


async def test_an_admin_previews_what_a_document_yields(admin, user, api):
    api.secure(key={"type": "apiKey", "in": "header", "name": "X-Key"})
    api.document["paths"]["/upload"] = {"post": {"operationId": "upload", "servers": [{"url": "https://up.example"}]}}
    body = {"openapi": api.openapi, "operations": ["account", "upload", "nothing"]}

    shown = await admin.post("/v1/servers/preview", body)

    assert (shown["title"], shown["url"], shown["auth"], shown["key_names"]) == ("Notes", api.url, "bearer", ["X-Key"])
    assert [(each["name"], each["method"], each["read_only"]) for each in shown["operations"]] == [
        ("whoami", "GET", True)
    ]
    assert [(each["name"], "another host" in each["reason"]) for each in shown["set_aside"]] == [("upload", True)]
    assert (shown["tags"], shown["unmatched_patterns"]) == ({"account": 1}, ["nothing"])
    await user.post("/v1/servers/preview", body, expect=403)


async def test_a_run_finds_the_right_one_of_800_operations(admin, user, api, model):
    areas = "billing shipping payroll support sales legal travel fleet warehouse campus".split()  # noqa: SIM905
    things = "invoice order ticket refund contact report contract vehicle policy asset".split()  # noqa: SIM905
    verbs = "list count export search audit preview summarize compare".split()  # noqa: SIM905
    api.document["paths"] = {
        f"/{area}/{thing}s/{verb}": {
            "get": {"operationId": f"{verb}{area.title()}{thing.title()}s", "summary": f"{verb} the {thing}s in {area}"}
        }
        for area in areas
        for thing in things
        for verb in verbs
    }
    await connect(user, await list_api(admin, api))
    wanted = "notes__exportPayrollRefunds"
    model.script(Call("search_tools", {"query": "export refunds from payroll", "limit": 1}), Call(wanted), Say("Done."))

    assert (await user.run())["output"] == "Done."

    assert "notes (800)" in model.requests[0].tools["search_tools"]["description"]
    assert [list(each.tools) for each in model.requests[:2]] == [["search_tools"], ["search_tools", wanted]]
    assert [each.url.path for each in api.requests] == ["/rest/3/payroll/refunds/export"]
