import asyncio
import base64
import json
import time
from datetime import timedelta

import pytest
from joserfc import jwt
from joserfc.jwk import ECKey, OctKey
from starlette.responses import JSONResponse

from app.auth import jwts
from app.auth.service import is_still_valid
from tests.support.deployment import new_deployment
from tests.support.egress_proxies import LOOPBACK_TOO, ImitatedProxy
from tests.support.http import serving

CONFIG = """
[[sign_in.jwt]]
issuer = "https://app.example"
audience = "deputize"
jwks_url = "{url}"
team_claim = "org"

[[sign_in.jwt]]
issuer = "https://scoped.example"
audience = "deputize"
jwks_url = "{url}"
user_claim = "uid"
scopes_claim = "scope"
scopes = ["runs", "approvals"]
"""


def new_key(kid, curve="P-256"):
    return ECKey.generate_key(curve, {"kid": kid})


class Issuer:
    def __init__(self):
        self.keys, self.fetches, self.status = [new_key("one"), new_key("large", "P-384")], 0, 200

    async def __call__(self, scope, receive, send):
        self.fetches += 1
        listed = [{"kty": "unheard-of"}, *(key.as_dict(private=False) for key in self.keys)]
        await JSONResponse({"keys": listed}, self.status)(scope, receive, send)

    def sign(self, key=None, alg="ES256", **claims):
        key = key or self.keys[0]
        usual = {"iss": "https://app.example", "aud": "deputize", "sub": "ann", "exp": time.time() + 600}
        given = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode({"alg": alg, "kid": key.kid}, given, key, algorithms=[alg])


@pytest.fixture(scope="module")
def issuer():
    return Issuer()


@pytest.fixture(scope="module")
async def service(issuer, tmp_path_factory):
    async with serving(issuer) as url, new_deployment(tmp_path_factory.mktemp("jwts")) as deployment:
        yield await deployment.start(worker=False, config=CONFIG.format(url=url))


async def test_a_hosts_jwt_is_that_user_without_the_approvals_scope(admin, user, issuer):
    bearer = admin.with_key(issuer.sign(sub=user.name, org="red", aud=["other", "deputize"], scope="approvals"))
    me = await bearer.get("/v1/me")
    await admin.patch(f"/v1/users/{user.name}", {"role": "admin"})

    assert (me["id"], me["team"]) == ((await user.get("/v1/me"))["id"], "red")
    assert me["scopes"] == ["connections", "runs", "runs:read", "tools", "usage"]
    await bearer.get("/v1/users", expect=403)
    await bearer.post("/v1/keys", expect=403)
    await bearer.as_user().get("/v1/me", expect=403)
    await admin.with_key(issuer.sign(sub=user.name, org="blue")).get("/v1/me", expect=409)
    await admin.with_key(issuer.sign(sub="console:ann@example.com")).get("/v1/me", expect=422)


async def test_a_jwt_opens_the_gateway(admin, user, issuer):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
    for audience, status in (("deputize", 200), ("another", 401)):
        bearer = admin.with_key(issuer.sign(sub=user.name, aud=audience))
        reply = await bearer.send("POST", "/mcp", {"Accept": "application/json, text/event-stream"}, json=message)
        assert reply.status_code == status, reply.text


@pytest.mark.parametrize(
    ("claimed", "granted"),
    [("openid tools approvals", ["approvals"]), (["runs:read", {}], ["runs:read"]), (None, []), (7, [])],
)
async def test_a_claim_chooses_among_the_scopes_that_the_operator_allows(admin, issuer, claimed, granted):
    me = await admin.with_key(issuer.sign(iss="https://scoped.example", uid=42, scope=claimed)).get("/v1/me")
    assert (me["user"], me["scopes"]) == ("42", granted)


@pytest.mark.parametrize(
    "claims",
    [
        *({"iss": iss} for iss in ("https://app.example/", None)),
        *({"aud": aud} for aud in ("deputize2", [], None)),
        *({"exp": exp} for exp in (1, "never", 1e300, None)),
        *({"sub": sub} for sub in ("", " ann", "a\0", ["ann"], None)),
        {"nbf": 2**33},
        {"org": {}},
    ],
    ids=str,
)
async def test_a_jwt_with_a_wrong_claim_is_refused(admin, issuer, claims):
    assert (await admin.with_key(issuer.sign(**claims)).get("/v1/me", expect=401))["code"] == "invalid_credential"


async def test_a_jwt_that_is_not_signed_as_the_operator_said_is_refused(admin, issuer):
    payload = issuer.sign().split(".")[1]
    headers = ({"alg": "none"}, {"alg": ["ES256"]}, {}, [], {"alg": "RS256", "kid": "one"})
    unsigned = [f"{base64.urlsafe_b64encode(json.dumps(h).encode()).decode().strip('=')}.{payload}." for h in headers]
    public_as_secret = OctKey.import_key(issuer.keys[0].as_dict()["x"], {"kid": "one"})
    signed = [issuer.sign(new_key("one")), issuer.sign(public_as_secret, "HS256"), issuer.sign(issuer.keys[1], "ES384")]

    for token in (*unsigned, *signed, "..", "a.b.c"):
        await admin.with_key(token).get("/v1/me", expect=401)


async def test_a_stream_outlives_neither_its_jwt_nor_its_user(service, admin, user, issuer, monkeypatch):
    principal = await service.services.authenticator.authenticate(issuer.sign(sub=user.name))
    assert await is_still_valid(service.services.db, principal)
    with monkeypatch.context() as patch:
        patch.setattr("app.auth.service.now", lambda: principal.expires_at + timedelta(seconds=1))
        assert not await is_still_valid(service.services.db, principal)
    await admin.patch(f"/v1/users/{user.name}", {"disabled": True})
    assert not await is_still_valid(service.services.db, principal)
    await admin.with_key(issuer.sign(sub=user.name)).get("/v1/me", expect=403)


async def test_keys_are_cached_follow_a_rotation_and_outlast_a_short_outage(deployment, monkeypatch):
    issuer, clock = Issuer(), [0]
    monkeypatch.setattr(jwts, "monotonic", lambda: clock[0])
    async with serving(issuer) as url:
        admin = (await deployment.start(worker=False, config=CONFIG.format(url=url))).admin

        async def statuses(*keys):
            replies = await asyncio.gather(*(admin.with_key(issuer.sign(key)).send("GET", "/v1/me") for key in keys))
            return [reply.status_code for reply in replies]

        old, new = issuer.keys[0], new_key("two")
        assert await statuses(old, old, new, new) == [200, 200, 401, 401]
        assert issuer.fetches == 1

        issuer.keys.append(new)
        clock[0] += jwts.MIN_FETCH_INTERVAL
        assert await statuses(new, new, old) == [200, 200, 200]
        assert issuer.fetches == 2

        issuer.keys.remove(old)
        clock[0] += jwts.FRESH_SECONDS
        assert await statuses(old, new) == [401, 200]

        issuer.status = 500
        clock[0] += jwts.FRESH_SECONDS
        assert await statuses(new) == [200]
        clock[0] += jwts.STALE_SECONDS
        assert await statuses(new) == [503]


async def test_a_jwt_follows_its_teams_life(admin, user, issuer):
    team = f"team-of-{user.name}"
    without, named = (admin.with_key(issuer.sign(sub=user.name, org=org)) for org in (None, team))
    assert [(await each.get("/v1/me"))["team"] for each in (without, named, without)] == [None, team, team]

    await admin.patch(f"/v1/teams/{team}", {"disabled": True})
    assert {(await each.get("/v1/me", expect=403))["code"] for each in (without, named)} == {"team_disabled"}

    await admin.delete(f"/v1/teams/{team}", expect=204)
    assert {(await each.get("/v1/me", expect=410))["code"] for each in (without, named)} == {"team_erased"}


async def test_a_team_admins_jwt_is_a_members(admin, user, issuer):
    await admin.post("/v1/users", {"user": user.name, "team": "red", "role": "team_admin"})
    bearer = admin.with_key(issuer.sign(sub=user.name, org="red"))

    assert [(await each.get("/v1/me"))["role"] for each in (user, bearer)] == ["team_admin", "member"]
    await bearer.get("/v1/users", expect=403)


async def test_an_issuers_keys_are_fetched_through_the_egress_proxy(deployment):
    async with ImitatedProxy().running() as proxy, serving(issuer := Issuer()) as url:
        deployment.environ |= {"HTTP_PROXY": proxy.url} | LOOPBACK_TOO
        async with deployment.running(worker=False, config=CONFIG.format(url=url)) as service:
            assert (await service.admin.with_key(issuer.sign()).get("/v1/me"))["user"] == "ann"

    assert (proxy.lines, issuer.fetches) == ([f"GET {url}/"], 1)
