"""The shipped entries are real vendors, so they are only read. Whatever connects has entries of its own."""

import pytest
from httpx import URL

from app.core.config import ListedServer
from app.core.errors import SetupError
from app.core.settings import Settings
from app.servers import directory
from app.servers.schemas import ServerCreate
from tests.rest_apis.api import notes_api
from tests.servers.helpers import directory_file
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth


def test_every_shipped_entry_is_a_valid_listed_server():
    entries = directory.load(Settings.load({})).values()

    for entry in entries:
        ServerCreate(name=entry.name, **entry.server_fields)
        assert ListedServer(**entry.server_fields).url == entry.url
        assert all(url.startswith("https://") for url in (entry.url, entry.docs_url, entry.openapi or entry.url))
        assert bool(entry.steps) == entry.needs_client, entry.name
        assert entry.auth == "oauth" or not entry.needs_client
    assert len({entry.url for entry in entries}) == len({entry.title for entry in entries}) == len(entries) >= 40
    assert sum(bool(entry.openapi) for entry in entries) >= 5


async def test_a_search_finds_every_word_and_puts_titles_first(deployment):
    user = (await deployment.start(worker=False, directory=directory.SHIPPED)).admin.as_user()

    async def names(q):
        return [entry["name"] for entry in (await user.get("/v1/directory", q=q))["data"]]

    assert await names(" GITHUB ") == ["github", "github-api", "deepwiki"]
    assert await names("pages jira") == ["atlassian"]
    assert await names(".*") == []
    assert len(await names("")) >= 40


async def test_an_admin_learns_the_redirect_uri_and_lists_an_entry_with_a_client(deployment):
    async with Vendor(auth=OAuth(registers=False, clients={"ours": {"secret": "hunter2"}})) as vendor:
        crm = {"url": vendor.url, "auth": "oauth", "needs_client": True, "steps": ["Make an app."]}
        file = directory_file(deployment, crm=crm | {"settings": {"scopes": ["notes:read"]}})
        admin = (await deployment.start(worker=False, directory=file)).admin
        user = admin.as_user()

        for path in ("/v1/servers", "/v1/servers/inspect"):
            await user.post(path, {"directory": "crm"}, expect=403)
            assert (await admin.post(path, {"directory": "erp"}, expect=422))["code"] == "not_in_directory"
        refused = await admin.post("/v1/servers", {"directory": "crm"}, expect=422)
        assert (refused["code"], refused["steps"]) == ("client_required", ["Make an app."])
        report = await admin.post("/v1/servers/inspect", {"directory": "crm"})
        server = await admin.post("/v1/servers", {"directory": "crm", "client_id": "ours", "client_secret": "hunter2"})
        connection = await user.post("/v1/connections", {"name": "crm", "server": "crm"})

    asked = URL(connection["authorize_url"]).params
    assert (server["name"], server["title"], report["ok"]) == ("crm", "Crm", True)
    assert (asked["client_id"], asked["scope"], asked["redirect_uri"]) == ("ours", "notes:read", report["redirect_uri"])


async def test_given_fields_come_before_the_entrys_and_a_confined_team_gains_nothing(deployment):
    async with notes_api() as api:
        file = directory_file(deployment, notes={"url": api.url, "openapi": api.openapi, "auth": "bearer"})
        admin = (await deployment.start(worker=False, directory=file, listed_servers_only=True)).admin
        await admin.post("/v1/users", {"user": "boss", "team": "acme", "role": "team_admin"})
        boss = admin.as_user("boss")
        for path in ("/v1/servers", "/v1/servers/inspect"):
            assert (await boss.post(path, {"directory": "notes"}, expect=403))["code"] == "server_not_listed"
        assert api.fetches == 0

        await admin.post("/v1/servers", {"directory": "notes", "name": "ours", "operations": ["account"]})
        await boss.post("/v1/connections", {"name": "n", "server": "ours", "auth": {"type": "bearer", "token": "key"}})
        await boss.call("n.whoami")

        assert [tool["name"] for tool in await boss.list("/v1/tools")] == ["n.whoami"]
        assert api.requests[0].headers["authorization"] == "Bearer key"


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"settings": {"client_id": "a", "client_secret": "hunter2"}}, "fix crm in .*leave out client_secret"),
        ({"settings": {"command": "ls"}}, "fix crm.command"),
        ({"docs_url": "javascript:alert(1)"}, "fix crm.docs_url"),
    ],
)
async def test_a_mistake_in_the_operators_own_directory_stops_the_start(deployment, fields, said):
    file = directory_file(deployment, crm={"url": "http://127.0.0.1/mcp"} | fields)

    with pytest.raises(SetupError, match=said):
        await deployment.start(worker=False, directory=file)
