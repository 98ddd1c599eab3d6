import asyncio

import pytest

from tests.support.client import http_client


async def test_a_service_key_alone_is_an_admin_and_with_a_header_is_only_that_user(admin, user):
    assert (await admin.get("/v1/me"))["role"] == "admin"
    assert (await user.get("/v1/me"))["user"] == user.name
    assert (await user.get("/v1/users", expect=403))["code"] == "admin_only"


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer nope"}, {"Authorization": "Basic YTpi"}])
async def test_a_request_without_a_good_key_is_refused(admin, headers):
    response = await admin.http.get("/v1/me", headers=headers)
    assert response.status_code == 401
    assert response.headers["content-type"] == "application/problem+json"


async def test_an_empty_user_header_is_refused_rather_than_read_as_an_admin(admin):
    response = await admin.send("GET", "/v1/users", headers={"Deputize-User": ""})
    assert (response.status_code, response.json()["code"]) == (400, "invalid_header")


async def test_first_requests_that_race_make_one_user(admin, user):
    seen = await asyncio.gather(*(user.get("/v1/me") for _ in range(10)))
    assert {me["id"] for me in seen} == {found["id"] for found in await admin.list("/v1/users", user=user.name)}


async def test_an_id_outside_ascii_is_the_same_user_in_a_header_and_in_a_body(admin, user):
    name = f"{user.name}/ü"
    made = await admin.post("/v1/users", {"user": name})
    response = await admin.send("GET", "/v1/me", headers={"Deputize-User": name.encode()})
    assert response.json()["id"] == made["id"] == (await admin.get(f"/v1/users/{name}"))["id"]


async def test_only_a_patch_moves_a_user_between_teams(admin):
    user = admin.as_user(team="red")
    key = await user.post("/v1/keys")
    assert (await admin.as_user(user.name, team="blue").get("/v1/me", expect=409))["code"] == "team_conflict"

    await admin.patch(f"/v1/users/{user.name}", {"team": "blue"})

    assert (await user.with_key(key["key"]).get("/v1/me"))["team"] == "blue"
    assert (await admin.list("/v1/keys", user=user.name))[0]["team"] == "blue"


async def test_a_user_key_cannot_act_as_another_or_make_credentials(user):
    holder = user.with_key((await user.post("/v1/keys"))["key"])
    assert (await holder.as_user("someone").get("/v1/me", expect=403))["code"] == "service_key_required"
    for path in ("/v1/keys", "/v1/tokens", "/v1/login-links"):
        assert (await holder.post(path, expect=403))["code"] == "cannot_make_credentials"


async def test_an_act_as_only_key_is_no_admin(admin):
    host = admin.with_key((await admin.post("/v1/keys", {"act_as_only": True}))["key"])
    await host.get("/v1/users", expect=403)
    await host.post("/v1/keys", expect=403)
    assert (await host.as_user().get("/v1/me"))["role"] == "member"


async def test_a_token_cannot_approve_unless_asked_and_is_never_an_admins(admin, user):
    token = user.with_key((await user.post("/v1/tokens"))["token"])
    assert (await token.get("/v1/me"))["scopes"] == ["connections", "runs", "runs:read", "tools", "usage"]
    assert (await admin.post("/v1/tokens", expect=400))["code"] == "user_required"


async def test_a_token_is_revoked_with_the_key_that_issued_it(admin):
    maker = await admin.post("/v1/keys")
    user = admin.with_key(maker["key"]).as_user()
    token = user.with_key((await user.post("/v1/tokens"))["token"])
    await token.get("/v1/me")

    await admin.delete(f"/v1/keys/{maker['id']}")

    await token.get("/v1/me", expect=401)


async def test_a_token_expires_no_later_than_the_key_that_issued_it(admin):
    maker = await admin.post("/v1/keys", {"expires_in": 100})
    token = await admin.with_key(maker["key"]).as_user().post("/v1/tokens", {"expires_in": 5000})
    assert token["expires_at"] == maker["expires_at"]


async def test_a_disabled_user_is_shut_out(admin, user):
    await user.get("/v1/me")
    await admin.patch(f"/v1/users/{user.name}", {"disabled": True})
    assert (await user.get("/v1/me", expect=403))["code"] == "user_disabled"


async def test_a_login_link_signs_one_browser_in_once(service, user):
    link = (await user.post("/v1/login-links"))["url"]
    await user.with_key(link.partition("token=")[2]).get("/v1/me", expect=401)
    async with http_client(base_url=service.url) as browser, http_client() as second:
        cookie = (await browser.get(link)).headers["set-cookie"]
        assert "HttpOnly" in cookie
        assert "SameSite=lax" in cookie
        assert (await browser.get("/v1/me")).json()["user"] == user.name
        assert (await second.get(link)).status_code == 401

        assert (await browser.post("/v1/tokens", headers={"Origin": "http://127.0.0.1:1"})).status_code == 403
        assert (await browser.post("/v1/logout", headers={"Origin": service.url})).status_code == 204
        assert (await browser.get("/v1/me")).status_code == 401


async def test_changing_the_admin_key_setting_ends_the_old_key(deployment):
    async with deployment.running():
        pass
    new_key = "another-admin-key-of-24-characters"
    service = await deployment.start(admin_key=new_key)
    await service.admin.get("/v1/me", expect=401)
    await service.admin.with_key(new_key).get("/v1/me")


async def test_a_user_past_the_rate_limit_is_told_when_to_return_and_others_go_on(deployment):
    admin = (await deployment.start(rate_limit=3)).admin
    busy = admin.as_user()
    responses = [await busy.send("GET", "/v1/me") for _ in range(7)]  # Enough even if a minute ends among them.
    refused = [response for response in responses if response.status_code == 429]
    assert responses[2].status_code == 200
    assert 1 <= int(refused[0].headers["retry-after"]) <= 60
    await admin.as_user().get("/v1/me")


async def test_repeats_with_one_idempotency_key_get_the_same_object(user, stranger):
    once = {"Idempotency-Key": "k"}
    made = await asyncio.gather(*(user.post("/v1/keys", {"name": "a"}, headers=once) for _ in range(5)))
    assert len({key["key"] for key in made}) == len(await user.list("/v1/keys")) == 1
    assert (await user.post("/v1/keys", {"name": "b"}, headers=once, expect=409))["code"] == "idempotency_conflict"
    assert (await stranger.post("/v1/keys", {"name": "a"}, headers=once))["id"] != made[0]["id"]
