import base64
from urllib.parse import parse_qs

import pytest
from starlette.responses import JSONResponse, Response
from structlog.testing import capture_logs

from tests.rest_apis.api import connect, list_api, notes_api
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth
from tests.vendor.oauth_flow import RETURN_URL, finish, query_of

pytestmark = pytest.mark.one_database

KEY = "s3cret/key+value="
TOKEN = {"type": "bearer", "token": KEY}
BASIC = {"type": "basic", "username": "ada", "password": KEY}


def key_in(place, name):
    return {"type": "apiKey", "in": place, "name": name}


def client_credentials(api):
    return {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": f"{api.origin}/token", "scopes": {}}}}


@pytest.mark.parametrize(
    ("schemes", "fields", "asks", "auth", "headers", "query"),
    [
        ([{"type": "http", "scheme": "bearer"}], {}, "bearer", TOKEN, {"authorization": f"Bearer {KEY}"}, {}),
        (
            [key_in("header", "X-Key")],
            {"headers": {"X-Version": "2"}},
            "bearer",
            TOKEN,
            {"x-key": KEY, "x-version": "2"},
            {},
        ),
        ([key_in("cookie", "sid")], {}, "bearer", TOKEN, {"cookie": f"sid={KEY}"}, {}),
        ([key_in("query", "apiKey")], {}, "bearer", TOKEN, {}, {"apiKey": KEY}),
        ([key_in("query", "apiKey")], {"headers": {"apiKey": KEY}}, "none", None, {}, {"apiKey": KEY}),
        ([], {"key_query": "k"}, "bearer", TOKEN, {}, {"k": KEY}),
        (
            [key_in("query", "app"), key_in("header", "X-User")],
            {},
            "headers",
            {"type": "headers", "headers": {"app": KEY, "X-User": "ada"}},
            {"x-user": "ada"},
            {"app": KEY},
        ),
        (
            [{"type": "http", "scheme": "basic"}],
            {},
            "basic",
            BASIC,
            {"authorization": "Basic " + base64.b64encode(f"ada:{KEY}".encode()).decode()},
            {},
        ),
    ],
    ids=["bearer", "header", "cookie", "query", "the operator's", "undeclared", "two keys", "basic"],
)
async def test_a_key_goes_where_the_api_takes_it_and_shows_nowhere(
    admin, user, api, schemes, fields, asks, auth, headers, query
):
    api.secure(**{f"scheme{n}": each for n, each in enumerate(schemes)})
    server = await list_api(admin, api, **fields)
    assert server["auth"] == asks
    if auth:
        refusal = await user.post("/v1/connections", {"name": "notes", "server": server["name"]}, expect=422)
        assert refusal["code"] == "credentials_required"
    statuses = [200, 400, 503, 503]

    def echo(request):
        said = {"url": str(request.url), "key": KEY}
        return JSONResponse(said, statuses.pop(0), headers={"link": f'<{request.url}>; rel="next"'})

    api.guard = echo
    with capture_logs() as log:
        shown = [server, await connect(user, server, auth=auth)]
        shown += [await user.finished(await user.call("notes.list_notes")) for _ in range(3)]

    sent = api.requests[0]
    assert {name: sent.headers.get(name) for name in ("authorization", *headers)} == {"authorization": None} | headers
    assert dict(sent.query_params) == query
    assert [call["status"] for call in shown[2:]] == ["succeeded", "failed", "failed"]
    assert "s3cret" not in repr([shown, log, await user.list("/v1/connections")])


async def test_a_401_gets_one_new_token_from_the_endpoint_that_was_first_declared(admin, user, api):
    api.secure(oauth=client_credentials(api))
    api.document["security"] = [{"oauth": ["notes"]}]
    server = await list_api(admin, api, client_id="ours", client_secret="the-clients-secret")
    connection = await connect(user, server)
    await user.allow("notes.write_note")
    async with notes_api() as other:
        api.secure(oauth=client_credentials(other))
        api.document["servers"] = [{"url": other.url}]
        await user.list(f"/v1/connections/{connection['id']}/tools", refresh=True)

        api.answers.append(Response(status_code=401))
        assert (await user.finished(await user.call("notes.write_note", {"body": {}})))["status"] == "succeeded"
        assert [each.headers["authorization"][-1] for each in api.requests] == ["1", "2"]
        assert parse_qs(api.token_requests[0].content.decode())["scope"] == ["notes"]

        api.guard = lambda request: Response(status_code=401)
        assert "operator's credentials" in (await user.finished(await user.call("notes.whoami")))["error"]["detail"]
        assert (len(api.requests), len(api.token_requests)) == (4, 3)

        await connect(admin.as_user(), server)
        report = await user.post("/v1/servers/inspect", {"server": server["name"]})
        assert [step["status"] for step in report["steps"] if step["name"] == "document"] == ["warning"]
        refusal = await admin.patch(f"/v1/servers/{server['name']}", {"openapi": api.document}, expect=422)
    assert refusal["code"] == "secrets_required"
    assert (other.requests, other.token_requests, len(api.token_requests)) == ([], [], 4)


@pytest.mark.parametrize(
    "at", ["{path}/.well-known/openid-configuration", "/.well-known/oauth-authorization-server{path}"]
)
async def test_an_openid_connect_scheme_leads_to_consent_and_a_refresh(admin, user, api, at):
    auth = OAuth(issuer_path="/realms/acme", metadata_at=at, clients={"ours": {"secret": "the-clients-secret"}})
    async with Vendor(auth=auth) as provider:
        api.secure(
            oidc={"type": "openIdConnect", "openIdConnectUrl": provider.origin + at.format(path=auth.issuer_path)}
        )
        api.document["security"] = [{"oidc": ["notes:read"]}]
        server = await list_api(admin, api, client_id="ours", client_secret="the-clients-secret")
        pending = await connect(user, server, return_url=RETURN_URL)
        assert "notes:read" in query_of(pending["authorize_url"])["scope"].split()
        await finish(user, provider, pending)

        api.answers.append(Response(status_code=401))
        assert (await user.finished(await user.call("notes.whoami")))["status"] == "succeeded"
    assert (auth.account_of(api.requests[-1].headers), len(auth.refreshes)) == ("ada", 1)


async def test_a_rejected_key_comes_back_only_if_an_operation_can_check_it(deployment, api):
    service = await deployment.start(recheck_seconds=0.05)
    admin, valid = service.admin, {f"Bearer {KEY}"}
    api.guard = lambda request: None if request.headers["authorization"] in valid else Response(status_code=401)
    checked = await list_api(admin, api, auth="bearer", check_operation="whoami")
    unchecked = await list_api(admin, api, auth="bearer")
    ada, bob = admin.as_user(), admin.as_user()
    wrong = {"name": "notes", "server": checked["name"], "auth": {"type": "bearer", "token": "wrong"}}
    assert (await ada.post("/v1/connections", wrong, expect=422))["code"] == "credentials_rejected"
    await connect(ada, checked, auth=TOKEN)
    bobs = await connect(bob, unchecked, auth=TOKEN)

    valid.clear()
    calls = [await each.settled(await each.call("notes.list_notes")) for each in (bob, ada)]
    assert [call["status"] for call in calls] == ["awaiting_authorization"] * 2
    valid.add(f"Bearer {KEY}")

    assert (await ada.finished(calls[1]))["status"] == "succeeded"
    assert (await bob.get(f"/v1/connections/{bobs['id']}"))["status"] == "needs_authorization"
    await bob.patch(f"/v1/connections/{bobs['id']}", {"auth": TOKEN})
    assert (await bob.finished(calls[0]))["status"] == "succeeded"
