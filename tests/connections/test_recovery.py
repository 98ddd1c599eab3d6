"""A server that rejects good credentials for a while does not end the connection."""

import asyncio

import pytest
from sqlmodel import select
from starlette.responses import JSONResponse, Response

from app.connections.models import Connection
from app.work.models import Event
from tests.connections.helpers import connect_and_list, path
from tests.providers import Say
from tests.runs.helpers import READ, reaches
from tests.support.waiting import until
from tests.vendor import Vendor
from tests.vendor.auth import RequireHeaders

KEY = {"type": "bearer", "token": "k"}


@pytest.fixture
async def quick(deployment):
    return await deployment.start(recheck_seconds=0.2)


@pytest.fixture
def ada(quick):
    return quick.admin.as_user()


def reject_all(vendor):
    """Answers 401 to every MCP request, until the returned function is called."""

    async def check(request, message):
        return Response(status_code=401)

    vendor.auth.check = check
    return lambda: delattr(vendor.auth, "check")


async def has_status(user, route, status, timeout=20):
    async def has_it():
        return (await user.get(route))["status"] == status

    await until(has_it, timeout)


async def waiting_call(user):
    call = await user.call("notes.read_note", {"key": "k"})
    assert call["status"] == "awaiting_authorization"
    return f"/v1/calls/{call['id']}"


async def announcements(service):
    return len(await service.services.db.all(select(Event).where(Event.type == "connection.needs_authorization")))


async def test_on_default_settings_waiting_calls_and_runs_resume_unasked(deployment, oauth_vendor, model):
    del deployment.environ["DEPUTIZE_RECHECK_SECONDS"]
    user = (await deployment.start()).admin.as_user()
    made = await connect_and_list(user, oauth_vendor)
    model.script(READ, Say("Read."))
    relent = reject_all(oauth_vendor)
    run, call = await user.run(), await waiting_call(user)
    assert run["status"] == "awaiting_authorization"
    relent()

    await has_status(user, call, "succeeded", timeout=30)
    assert (await reaches(user, run, "completed"))["output"] == "Read."
    after = await user.get(path(made))
    assert (after["status"], after["last_error"], len(oauth_vendor.auth.refreshes)) == ("connected", None, 1)


@pytest.mark.parametrize("kind", ["key", "no refresh token", "anonymous", "tokens ended meanwhile"])
async def test_every_kind_of_credential_is_tried_again(ada, start_oauth_vendor, kind):
    headers = {"authorization": "Bearer k"} if kind == "key" else {}
    async with Vendor(auth=RequireHeaders(headers)) as vendor:
        if kind in ("key", "anonymous"):
            await ada.get(path(await ada.connect(vendor.url, auth=KEY if headers else {"type": "none"}), "tools"))
        else:
            await connect_and_list(ada, vendor := await start_oauth_vendor(refresh_tokens=kind != "no refresh token"))
        relent = reject_all(vendor)
        call = await waiting_call(ada)
        if kind == "tokens ended meanwhile":
            vendor.auth.expire_tokens()
        relent()
        await has_status(ada, call, "succeeded")


async def test_a_rejected_listing_recovers(ada, oauth_vendor):
    made, relent = await connect_and_list(ada, oauth_vendor), reject_all(oauth_vendor)
    assert (await ada.get(path(made, "tools"), refresh=True, expect=409))["code"] == "needs_authorization"
    relent()
    await has_status(ada, path(made), "connected")


@pytest.mark.parametrize("scope", ['scope="notes:read"', ""], ids=["a granted scope", "no scope named"])
async def test_a_transient_403_is_tried_again(ada, oauth_vendor, scope):
    made = await connect_and_list(ada, oauth_vendor)
    oauth_vendor.fail_next(Response(None, 403, {"www-authenticate": f'Bearer error="insufficient_scope", {scope}'}))
    await has_status(ada, await waiting_call(ada), "succeeded")
    assert (await ada.get(path(made)))["wanted_scopes"] is None


async def test_a_401_from_in_front_of_the_token_endpoint_is_not_a_refusal(ada, oauth_vendor):
    await connect_and_list(ada, oauth_vendor)
    oauth_vendor.auth.expire_tokens()
    oauth_vendor.auth.fail_next(JSONResponse({"error": "unauthorized"}, 401), times=2)
    await has_status(ada, await waiting_call(ada), "succeeded")


async def test_the_providers_refusal_ends_the_attempts(ada, oauth_vendor):
    made = await connect_and_list(ada, oauth_vendor)
    reject_all(oauth_vendor)
    await waiting_call(ada)
    oauth_vendor.auth.revoke_grants()

    async def is_refused():
        return (await ada.get(path(made)))["last_error"]["code"] == "grant_refused"

    await until(is_refused)
    seen = len(oauth_vendor.requests)
    await asyncio.sleep(1.5)
    assert len(oauth_vendor.requests) == seen


async def test_a_server_that_always_rejects_costs_few_rotations(deployment, oauth_vendor):
    service = await deployment.start(recheck_seconds=0.01)
    await deployment.start(recheck_seconds=0.01)
    user = service.admin.as_user()
    await connect_and_list(user, oauth_vendor)
    reject_all(oauth_vendor)
    await waiting_call(user)
    await until(lambda: len(oauth_vendor.auth.refreshes) >= 4)
    await asyncio.sleep(3)

    # The call's own refresh, and those of attempts 1, 2, 4 and 8. Attempt 16 is due after 13 s.
    assert len(oauth_vendor.auth.refreshes) <= 5
    assert (oauth_vendor.auth.grants[0].revoked, await announcements(service)) == (False, 1)


async def test_a_server_that_rejects_only_calls_is_backed_off_from_and_announced_once(quick, ada, oauth_vendor):
    made = await connect_and_list(ada, oauth_vendor)
    oauth_vendor.fail_next(401, times=8)
    await has_status(ada, await waiting_call(ada), "succeeded")

    assert await announcements(quick) == 1
    assert (await quick.services.db.get(Connection, made["id"])).rechecks == 4


async def test_a_disabled_connection_is_left_alone_until_it_is_enabled(ada, oauth_vendor):
    made, relent = await connect_and_list(ada, oauth_vendor), reject_all(oauth_vendor)
    await waiting_call(ada)
    await ada.patch(path(made), {"disabled": True})
    relent()
    await asyncio.sleep(1)
    assert (await ada.get(path(made)))["status"] == "disabled"

    await ada.patch(path(made), {"disabled": False})
    await has_status(ada, path(made), "connected")
