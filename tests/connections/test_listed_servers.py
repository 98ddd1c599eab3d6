import json
import os
import sys
from pathlib import Path

import pytest

from app.connections import addresses
from app.connections.credentials import ServerCredentials
from app.connections.listed_servers import ServerList, ServerMatch
from app.connections.models import Connection
from app.core.config import load_config
from app.core.errors import SetupError
from app.core.masking import mask_url
from app.core.sealing import Sealer
from tests.connections.helpers import call, connect_and_list, everything_stored, outcome, path, successful_text
from tests.support.waiting import until
from tests.vendor import RequireHeaders, Vendor, stdio
from tests.vendor.oauth import RETURN_URL, connect_with_consent, finish, query_of


def loaded(folder: Path, text, **environ):
    (folder / "deputize.toml").write_text(text)
    return load_config(folder / "deputize.toml", environ)


async def pick(user, server, **fields):
    return await user.post("/v1/connections", {"name": server, "server": server, **fields})


@pytest.mark.parametrize(
    "spelling",
    [
        "HTTPS://MCP.Example.COM/v1/mcp",
        "https://mcp.example.com.:443/v1/mcp/",
        "https://mcp.example.com/a/../v1/./mcp",
        "https://mcp.example.com//v1/%6Dcp",
        "https://mcp.example.com/v1/a/%2e%2e/MCP;x",
        "https://mcp.example.com/v1/mcp?x=1#y",
        "wss://mcp.example.com/v1/mcp",
    ],
)
def test_every_spelling_of_a_listed_url_has_the_listed_name(tmp_path, spelling):
    servers = ServerList.of_file(loaded(tmp_path, '[servers.crm]\nurl = "https://mcp.example.com/v1/mcp"'))
    url, sealer = addresses.read_url(spelling), Sealer([bytes(32)])
    assert servers.name_of(url) == "crm"
    made_before_it_was_listed = Connection(id="conn", url=mask_url(url), server=addresses.origin_of(url))
    sealer.put(made_before_it_was_listed, "access", ServerCredentials(url=url).model_dump_json())
    match = ServerMatch(sealer, servers, made_before_it_was_listed)
    assert [match.is_named(name) for name in ("crm", "https://mcp.example.com", "wiki")] == [True, True, False]
    assert servers.name_of("https://MCP.example.com:443/v2") == "https://mcp.example.com"


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        ("", "a url or a command"),
        ('url = "mcp.example.com"', "must be a URL"),
        ('url = "https://a.example"\nclient_id = "a"\nclient_secret = "${UNSET}"', "UNSET is not set"),
        ('url = "https://a.example"\nclient_secret = "hunter2"', "needs a client_id"),
        ('url = "https://a.example"\nvariables = ["A"]', "cannot have variables"),
        ('url = "https://a.example"\nauthorization_params = {state = "x"}', "cannot hold state"),
        ('url = "https://a.example"\nauth = "client_credentials"', "needs a client_id"),
        ('command = "x"\nscopes = ["a"]', "cannot have scopes"),
    ],
)
def test_a_faulty_entry_stops_the_start(tmp_path, entry, named):
    with pytest.raises(SetupError, match=named) as failure:
        loaded(tmp_path, f"[servers.crm]\n{entry}")
    assert "servers.crm" in str(failure.value)
    assert "hunter2" not in str(failure.value)


async def test_the_operators_client_and_exceptions_serve_only_the_listed_url(deployment, start_oauth_vendor):
    quirks = {"issuer": "{origin}/{tenant}", "code_challenge_methods_supported": None}
    vendor = await start_oauth_vendor(metadata=quirks, clients={"acme": {"secret": "hunter2"}})
    deployment.environ["CRM_SECRET"] = "hunter2"
    config = f"""
        [servers.crm]
        url = "{vendor.url}"
        client_id = "acme"
        client_secret = "${{CRM_SECRET}}"
        scopes = ["notes:read"]
        authorization_params = {{ access_type = "offline" }}
        token_params = {{ audience = "api" }}
        resource = "api://crm/"
        assume_pkce = true
        accept_issuer = "{vendor.origin}/{{tenant}}"
    """
    running = await deployment.start(worker=False, config=config)
    user = running.admin.as_user()
    [listed] = await user.list("/v1/servers")
    assert (listed["name"], listed["auth"], "hunter2" in repr(listed)) == ("crm", "oauth", False)
    made = await finish(user, vendor, await pick(user, "crm", return_url=RETURN_URL))
    await successful_text(running, made)
    expected = {"client_id": "acme", "scope": "notes:read", "access_type": "offline", "resource": "api://crm/"}
    assert expected.items() <= vendor.auth.authorizations[0].items()
    assert vendor.auth.token_requests[0]["audience"] == "api"
    assert (await user.post("/v1/servers/inspect", {"server": "crm"}))["client"] == "pre_registered"

    vendor.auth.metadata = {}
    respelt, varied = await user.connect(f"{vendor.url}/", "a"), await user.connect(f"{vendor.url}?tenant=x", "b")
    assert (respelt["server"], respelt["url"], varied["server"]) == ("crm", vendor.url, "crm")
    assert query_of(respelt["authorize_url"])["client_id"] == "acme" != query_of(varied["authorize_url"])["client_id"]

    # A wrong secret is the operator's to mend, so nobody is asked to reconnect.
    vendor.auth.clients["acme"]["secret"] = "rotated"
    assert (await user.post(path(made, "refresh"), expect=424))["code"] == "client_rejected"
    deployment.environ["CRM_SECRET"] = "rotated"
    restarted = await deployment.start(worker=False, config=config)
    assert (await restarted.admin.post(path(made, "refresh")))["status"] == "connected"


async def test_a_user_cannot_widen_the_operators_credentials(deployment, start_oauth_vendor):
    vendor = await start_oauth_vendor(clients={"acme": {"secret": "hunter2"}})
    client = f'url = "{vendor.url}"\nclient_id = "acme"\nclient_secret = "hunter2"\nscopes = ["notes:read"]'
    config = f"""
        [servers.people]
        {client}
        [servers.robot]
        {client}
        auth = "client_credentials"
        headers = {{ X-Tenant = "acme" }}
    """
    user = (await deployment.start(worker=False, config=config)).admin.as_user()
    for server, auth in [
        ("people", {"type": "client_credentials"}),
        ("robot", {"type": "client_credentials", "scopes": ["admin"]}),
        ("robot", {"type": "headers", "headers": {"X-Act-As": "boss"}}),
    ]:
        problem = await user.post("/v1/connections", {"name": "a", "server": server, "auth": auth}, expect=422)
        assert problem["code"] == "invalid_auth"
    assert vendor.requests == []
    made = await pick(user, "robot")
    assert (made["status"], made["scopes"]) == ("connected", ["notes:read"])


async def test_endpoints_can_stand_in_for_metadata(deployment, start_oauth_vendor):
    vendor = await start_oauth_vendor(
        issuer_path="/login", metadata_at=None, resource_metadata_at=None, clients={"acme": {}}
    )
    config = f"""
        [servers.crm]
        url = "{vendor.url}"
        client_id = "acme"
        issuer = "{vendor.auth.issuer}"
        authorization_endpoint = "{vendor.auth.issuer}/authorize"
        token_endpoint = "{vendor.auth.issuer}/token"
        send_resource = false
    """
    running = await deployment.start(worker=False, config=config)
    await successful_text(running, await connect_with_consent(running.admin.as_user(), vendor))
    assert "resource" not in vendor.auth.authorizations[0] | vendor.auth.token_requests[0]


async def test_users_can_be_confined_to_the_list_and_to_a_number(deployment, vendor):
    earlier = await deployment.start(worker=False)
    unlisted = await connect_and_list(earlier.admin.as_user(), vendor)
    async with Vendor(auth=RequireHeaders({"x-key": "hunter2"})) as shared:
        config = f'[servers.wiki]\nurl = "{shared.url}?read_only=1"\nheaders = {{ X-Key = "hunter2" }}'
        running = await deployment.start(worker=False, config=config, listed_servers_only=True, max_connections=1)
        user = running.admin.as_user()
        for url in (vendor.url, shared.url):
            await user.post("/v1/connections", {"name": "a", "url": url}, expect=403)
        await user.post("/v1/connections", {"name": "a", "server": "other"}, expect=422)
        assert await outcome(running, unlisted) == "blocked"
        assert [each["id"] for each in await running.admin.list("/v1/connections", status="blocked")] == [
            unlisted["id"]
        ]
        made = await pick(user, "wiki")
        await successful_text(running, made)
        full = await user.post("/v1/connections", {"name": "a", "server": "wiki"}, expect=422)
        assert "DEPUTIZE_MAX_CONNECTIONS" in full["detail"]

        shared.auth.headers = {"x-key": "rotated"}
        assert "operator" in (await call(running, made))["error"]["detail"]
        assert (await user.get(path(made)))["status"] == "connected"


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


async def test_a_stdio_server_gets_only_the_declared_variables_of_its_own_user(deployment):
    config = f"""
        [servers.local]
        command = {json.dumps(sys.executable)}
        args = ["-S", {json.dumps(stdio.__file__)}]
        env = {{ REGION = "eu" }}
        variables.TOKEN = {{ description = "Your token" }}
        variables.QUIRK = {{ required = false }}
    """
    running = await deployment.start(worker=False, config=config)
    user = running.admin.as_user()
    [listed] = await user.list("/v1/servers")
    assert (listed["transport"], [each["name"] for each in listed["variables"]]) == ("stdio", ["TOKEN", "QUIRK"])
    for variables, status, code in [
        ({}, 422, "missing_variable"),
        ({"TOKEN": "t", "LD_PRELOAD": "x"}, 422, "unknown_variable"),
        ({"TOKEN": "hunter2", "QUIRK": "broken"}, 424, "server_did_not_start"),
    ]:
        body = {"name": "local", "server": "local", "variables": variables}
        problem = await user.post("/v1/connections", body, expect=status)
        assert (problem["code"], "hunter2" in repr(problem)) == (code, False)

    mine = await pick(user, "local", variables={"TOKEN": "hunter2-${HOME}"})
    theirs = await pick(running.admin.as_user(), "local", variables={"TOKEN": "theirs"})
    assert (mine["url"], mine["server"], mine["status"]) == (None, "local", "connected")
    assert "hunter2" not in await everything_stored(running)
    seen = [json.loads(await successful_text(running, each, "env")) for each in (mine, theirs)]
    assert [(env["TOKEN"], env["REGION"]) for env in seen] == [("hunter2-${HOME}", "eu"), ("theirs", "eu")]

    first = int(await successful_text(running, mine, "pid"))
    await user.patch(path(mine), {"variables": {"TOKEN": "new"}})
    assert json.loads(await successful_text(running, mine, "env"))["TOKEN"] == "new"
    second = int(await successful_text(running, mine, "pid"))
    await user.delete(path(mine))
    await until(lambda: not is_running(first) and not is_running(second))
