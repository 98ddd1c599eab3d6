import asyncio
import math
from urllib.parse import urlencode

import pytest
from sqlmodel import select
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response

from app.connections import maintenance
from app.connections.models import Connection, Revocation
from app.connections.renewal import renew
from app.core.db.models import Holder
from app.core.errors import Unavailable
from app.work.models import Event
from tests.connections.helpers import (
    LONG_AGO,
    age_token,
    connect_and_list,
    hold_refreshes,
    outcome,
    path,
    set_columns,
    successful_text,
)
from tests.providers import Say
from tests.runs.helpers import READ
from tests.support.waiting import until
from tests.vendor.oauth import reconnect


def as_github(fields, status):
    return Response(urlencode(fields), 200, media_type="application/x-www-form-urlencoded")


def as_slack(fields, status):
    if "error" in fields:
        return JSONResponse({"ok": False, "error": "invalid_refresh_token"})
    user = fields | {"token_type": "user", "scope": fields["scope"].replace(" ", ",")}
    return JSONResponse({"ok": True, "access_token": "", "authed_user": user})


def with_little(fields, status):
    return JSONResponse(fields | {"scope": None, "expires_in": "3600", "token_type": None}, status)


@pytest.fixture
async def made(user, oauth_vendor):
    return await connect_and_list(user, oauth_vendor)


@pytest.mark.parametrize(
    "quirks",
    [{}, {"reply": as_github}, {"reply": as_slack}, {"reply": with_little, "rotates": False}, {"expires_in": None}],
    ids=["standard", "form-encoded", "nested", "fields left out", "no expiry"],
)
async def test_a_401_is_met_with_one_refresh_and_only_a_refusal_ends_the_grant(
    service, user, start_oauth_vendor, quirks
):
    vendor = await start_oauth_vendor(**quirks)
    made = await connect_and_list(user, vendor)
    assert (made["expires_at"] is None) == ("expires_in" in quirks)
    for count in (1, 2):
        vendor.auth.expire_tokens()
        await asyncio.gather(*(successful_text(service, made) for _ in range(5)))
        assert len(vendor.auth.refreshes) == count
    assert (await user.get(path(made)))["scopes"] == ["notes:read", "notes:write"]

    vendor.auth.revoke_grants()
    for _ in range(2):
        assert await outcome(service, made) == "awaiting_authorization"
    assert ((await user.get(path(made)))["status"], len(vendor.auth.refreshes)) == ("needs_authorization", 3)


@pytest.mark.parametrize(("lifetime", "not_yet", "due"), [(3600, 3400, 150), (100, 10, 41)])
async def test_a_token_is_refreshed_at_the_margin_or_at_half_a_short_life(
    service, user, start_oauth_vendor, lifetime, not_yet, due
):
    vendor = await start_oauth_vendor(expires_in=lifetime)
    made = await connect_and_list(user, vendor)
    version = (await service.services.db.get(Connection, made["id"])).version
    for seconds, refreshes in [(not_yet, 0), (due, 1), (0, 1)]:
        await age_token(service, made, seconds)
        await asyncio.gather(*(successful_text(service, made) for _ in range(5)))
        await until(lambda: len(vendor.auth.refreshes) >= refreshes)  # noqa: B023
        assert len(vendor.auth.refreshes) == refreshes
    assert (await service.services.db.get(Connection, made["id"])).version == version


OUTAGES = {
    "503": Response(status_code=503),
    "429": Response(status_code=429),
    "a firewall's page": HTMLResponse("<p>Blocked", 403),
    "a proxy's page": HTMLResponse("<p>Bad request", 400),
    "a maintenance page": HTMLResponse("<p>Back soon"),
    "a redirect": RedirectResponse("https://elsewhere.example/", 307),
    "a gateway's 403": JSONResponse({"error": "Forbidden"}, 403),
    "a gateway's 404": JSONResponse({"error": "not_found"}, 404),
    "405": PlainTextResponse("No", 405),
    "ratelimited": JSONResponse({"ok": False, "error": "ratelimited"}),
    "temporarily_unavailable": JSONResponse({"error": "temporarily_unavailable"}, 400),
    "an empty token": JSONResponse({"access_token": "", "token_type": "Bearer"}),
}


@pytest.mark.parametrize("outage", OUTAGES.values(), ids=OUTAGES)
async def test_an_outage_keeps_the_grant(service, user, oauth_vendor, made, outage):
    oauth_vendor.auth.expire_tokens()
    oauth_vendor.auth.before_token = lambda form: outage
    assert await outcome(service, made) == "unreachable"
    during = await user.get(path(made))
    assert (during["status"], during["last_error"]["code"]) == ("connected", "provider_unavailable")
    oauth_vendor.auth.before_token = None
    assert (await user.post(path(made, "refresh")))["last_error"] is None
    await successful_text(service, made)


async def test_a_provider_is_left_alone_for_as_long_as_it_asks_while_the_old_token_serves(
    service, user, oauth_vendor, made
):
    oauth_vendor.auth.before_token = lambda form: Response(status_code=429, headers={"retry-after": "600"})
    assert (await user.post(path(made, "refresh"), expect=424))["code"] == "provider_unavailable"
    await age_token(service, made, 3541)
    await successful_text(service, made)
    await age_token(service, made, 600)
    assert await outcome(service, made) == "unreachable"
    assert len(oauth_vendor.auth.refreshes) == 1


async def test_a_dead_grant_is_announced_once_and_affects_nobody_else(service, user, stranger, oauth_vendor, made):
    theirs = await connect_and_list(stranger, oauth_vendor)
    oauth_vendor.auth.grants[0].revoked = True
    waiting = await asyncio.gather(*(user.call("notes.read_note", {"key": "k"}) for _ in range(3)))
    assert {each["status"] for each in waiting} == {"awaiting_authorization"}
    await successful_text(service, theirs)
    events = await service.services.db.all(select(Event).where(Event.user == user.name))
    assert [(event.type, event.data["connection_id"]) for event in events] == [
        ("connection.needs_authorization", made["id"])
    ]
    await reconnect(user, oauth_vendor, made)
    assert {(await user.finished(each))["status"] for each in waiting} == {"succeeded"}


async def test_a_server_that_rejects_fresh_tokens_causes_no_loop_and_may_recover(service, user, oauth_vendor, made):
    oauth_vendor.fail_next(401, times=2)
    assert await outcome(service, made) == "awaiting_authorization"
    assert len(oauth_vendor.auth.refreshes) == 1
    assert (await user.post(path(made, "refresh")))["status"] == "connected"


async def test_an_expiring_token_with_no_refresh_token_is_warned_of(service, user, start_oauth_vendor):
    made = await connect_and_list(user, await start_oauth_vendor(refresh_tokens=False))
    assert [warning["code"] for warning in made["warnings"]] == ["no_refresh_token"]
    await user.post(path(made, "refresh"), expect=409)
    await age_token(service, made, 3541)
    await successful_text(service, made)
    await age_token(service, made, 60)
    assert await outcome(service, made) == "awaiting_authorization"


async def test_a_provider_that_echoes_the_request_leaks_nothing(user, oauth_vendor, made):
    oauth_vendor.auth.before_token = lambda form: JSONResponse(
        {"error": "invalid_grant", "error_description": f"Expired: {form} {urlencode(form)}"}, 400
    )
    shown = repr(await user.post(path(made, "refresh")))
    assert "Expired" in shown
    assert [secret for secret in oauth_vendor.auth.secrets if secret in shown] == []


async def test_a_refresh_is_saved_though_its_caller_is_cancelled(service, oauth_vendor, made):
    release = hold_refreshes(oauth_vendor)
    oauth_vendor.auth.expire_tokens()
    caller = asyncio.create_task(renew(service.services, await service.services.db.get(Connection, made["id"])))
    await until(lambda: oauth_vendor.auth.refreshes)
    caller.cancel()
    release.set()
    await successful_text(service, made)
    assert len(oauth_vendor.auth.refreshes) == 1


async def test_a_late_refresh_does_not_undo_a_new_consent(service, user, oauth_vendor, made):
    release = hold_refreshes(oauth_vendor)
    late = asyncio.create_task(user.post(path(made, "refresh")))
    await until(lambda: oauth_vendor.auth.refreshes)
    await reconnect(user, oauth_vendor, made, account="grace")
    release.set()
    await late
    await successful_text(service, made)
    assert oauth_vendor.auth.account_of(oauth_vendor.calls[-1].headers) == "grace"


async def test_tokens_that_arrive_after_a_deletion_are_revoked(user, oauth_vendor, made):
    release = hold_refreshes(oauth_vendor)
    late = asyncio.create_task(user.post(path(made, "refresh"), expect=404))
    await until(lambda: oauth_vendor.auth.refreshes)
    oauth_vendor.auth.fail_next(200, at="revoke")
    await user.delete(path(made))
    release.set()
    await late
    assert oauth_vendor.auth.revocations == [oauth_vendor.auth.secrets[-1]]


async def test_maintenance_refreshes_a_grant_once_it_has_been_idle(service, oauth_vendor, made):
    await maintenance.run(service.services)
    assert oauth_vendor.auth.refreshes == []
    await set_columns(service, Connection, Connection.id == made["id"], care_at=LONG_AGO)
    await asyncio.gather(maintenance.run(service.services), maintenance.run(service.services))
    await maintenance.run(service.services)
    assert len(oauth_vendor.auth.refreshes) == 1


async def test_maintenance_sends_a_revocation_that_met_an_outage(service, user, oauth_vendor, made):
    oauth_vendor.auth.fail_next(503, at="revoke")
    await user.delete(path(made))
    assert not oauth_vendor.auth.grants[0].revoked
    owed = Revocation.server == made["server"]
    await set_columns(service, Revocation, owed, due_at=LONG_AGO)
    await maintenance.run(service.services)
    await until(lambda: oauth_vendor.auth.grants[0].revoked)
    assert await service.services.db.all(select(Revocation).where(owed)) == []


async def test_a_refresh_that_could_not_record_its_end_holds_up_no_other_process(deployment, oauth_vendor, monkeypatch):
    one, other = await deployment.start(worker=False), await deployment.start(worker=False)
    user = one.admin.as_user()
    made = await connect_and_list(user, oauth_vendor)

    async def database_away(*_, **__):
        raise Unavailable("database_unavailable", "The database cannot be reached.")

    def everything_fails(form):
        monkeypatch.setattr(one.services.db, "write", database_away)
        return Response(status_code=503)

    oauth_vendor.auth.before_token = everything_fails
    await user.post(path(made, "refresh"), expect=503)
    oauth_vendor.auth.before_token = None
    monkeypatch.undo()

    async with asyncio.timeout(20):
        refreshed = await other.admin.as_user(user.name).post(path(made, "refresh"))
    assert refreshed["refreshed_at"] != made["refreshed_at"]


async def test_after_a_database_outage_a_refresh_under_way_is_not_taken_over(deployment, oauth_vendor, monkeypatch):
    one, other = [await deployment.start(worker=False, lease_seconds=3600) for _ in range(2)]
    made, release = await connect_and_list(one.admin.as_user(), oauth_vendor), hold_refreshes(oauth_vendor)
    seen = await one.services.db.get(Connection, made["id"])
    first = asyncio.create_task(renew(one.services, seen))
    await until(lambda: oauth_vendor.auth.refreshes)

    # What a long outage leaves behind: a lapsed lease, and another process that has missed its own beats.
    await set_columns(one, Holder, Holder.id == one.services.heartbeat.id, expires_at=0)
    monkeypatch.setattr(other.services.heartbeat, "_beat_at", -math.inf)
    await renew(other.services, seen, timeout=0.5)
    release.set()

    assert (await first).serial == (await renew(other.services, seen)).serial == seen.serial + 1
    assert len(oauth_vendor.auth.refreshes) == 1


async def test_a_damaged_secret_fails_the_call_and_not_its_run(service, user, oauth_vendor, made, model):
    await user.get(path(made, "tools"))
    row = await service.services.db.get(Connection, made["id"])
    await set_columns(service, Connection, Connection.id == row.id, grant=row.access)
    model.script(READ, Say("It is out of reach."))

    run = await user.run()

    assert run["status"] == "completed"
    assert "Restore it from a backup" in model.requests[-1].tool_results[0]
