import asyncio
import math
from urllib.parse import urlencode

import pytest
from sqlmodel import select
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response

from app.connections import care
from app.connections.line import NeedsAuthorization, still_needs
from app.connections.models import Connection, Revocation
from app.connections.renewal import renew
from app.core.errors import Unavailable
from app.upstream.exchange import NotSent
from app.work.models import Event, Holder
from app.work.presence import Presence
from tests.connections.aids import LONG_AGO, age_token, at_rest, path, send, set_columns, works
from tests.providers import Say
from tests.runs.aids import READ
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
async def made(user, guarded):
    return await at_rest(user, guarded)


def hold_refreshes(vendor):
    release = asyncio.Event()

    async def wait(form):
        if form["grant_type"] == "refresh_token":
            await release.wait()

    vendor.auth.before_token = wait
    return release


@pytest.mark.parametrize(
    "quirks",
    [{}, {"reply": as_github}, {"reply": as_slack}, {"reply": with_little, "rotates": False}, {"expires_in": None}],
    ids=["standard", "form-encoded", "nested", "fields left out", "no expiry"],
)
async def test_a_401_is_met_with_one_refresh_and_only_a_refusal_ends_the_grant(service, user, protected, quirks):
    vendor = await protected(**quirks)
    made = await at_rest(user, vendor)
    assert (made["expires_at"] is None) == ("expires_in" in quirks)
    for count in (1, 2):
        vendor.auth.expire_tokens()
        await asyncio.gather(*(works(service, made) for _ in range(5)))
        assert len(vendor.auth.refreshes) == count
    assert (await user.get(path(made)))["scopes"] == ["notes:read", "notes:write"]

    vendor.auth.revoke_grants()
    for _ in range(2):
        assert isinstance(await send(service, made), NeedsAuthorization)
    assert ((await user.get(path(made)))["status"], len(vendor.auth.refreshes)) == ("needs_authorization", 3)


@pytest.mark.parametrize(("lifetime", "not_yet", "due"), [(3600, 3400, 150), (100, 10, 41)])
async def test_a_token_is_refreshed_at_the_margin_or_at_half_a_short_life(
    service, user, protected, lifetime, not_yet, due
):
    vendor = await protected(expires_in=lifetime)
    made = await at_rest(user, vendor)
    version = (await service.rt.db.get(Connection, made["id"])).version
    for seconds, refreshes in [(not_yet, 0), (due, 1), (0, 1)]:
        await age_token(service, made, seconds)
        await asyncio.gather(*(works(service, made) for _ in range(5)))
        await until(lambda: len(vendor.auth.refreshes) >= refreshes)  # noqa: B023
        assert len(vendor.auth.refreshes) == refreshes
    assert (await service.rt.db.get(Connection, made["id"])).version == version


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
async def test_an_outage_keeps_the_grant(service, user, guarded, made, outage):
    guarded.auth.expire_tokens()
    guarded.auth.before_token = lambda form: outage
    assert isinstance(await send(service, made), NotSent)
    during = await user.get(path(made))
    assert (during["status"], during["last_error"]["code"]) == ("connected", "provider_unavailable")
    guarded.auth.before_token = None
    assert (await user.post(path(made, "refresh")))["last_error"] is None
    await works(service, made)


async def test_a_provider_is_left_alone_for_as_long_as_it_asks_while_the_old_token_serves(service, user, guarded, made):
    guarded.auth.before_token = lambda form: Response(status_code=429, headers={"retry-after": "600"})
    assert (await user.post(path(made, "refresh"), expect=424))["code"] == "provider_unavailable"
    await age_token(service, made, 3541)
    await works(service, made)
    await age_token(service, made, 600)
    assert isinstance(await send(service, made), NotSent)
    assert len(guarded.auth.refreshes) == 1


async def test_a_dead_grant_is_announced_once_and_affects_nobody_else(service, user, stranger, guarded, made):
    theirs = await at_rest(stranger, guarded)
    guarded.auth.grants[0].revoked = True
    need, *_ = await asyncio.gather(*(send(service, made) for _ in range(3)))
    await works(service, theirs)
    events = await service.rt.db.all(select(Event).where(Event.user == user.name))
    assert [(event.type, event.data["connection_id"]) for event in events] == [
        ("connection.needs_authorization", made["id"])
    ]
    assert await service.rt.db.write(lambda tx: still_needs(tx, need), lock="tests")
    await reconnect(user, guarded, made)
    assert not await service.rt.db.write(lambda tx: still_needs(tx, need), lock="tests")


async def test_a_server_that_rejects_fresh_tokens_causes_no_loop_and_may_relent(service, user, guarded, made):
    guarded.fail_next(401, times=2)
    assert isinstance(await send(service, made), NeedsAuthorization)
    assert len(guarded.auth.refreshes) == 1
    assert (await user.post(path(made, "refresh")))["status"] == "connected"


async def test_an_expiring_token_with_no_refresh_token_is_warned_of(service, user, protected):
    made = await at_rest(user, await protected(refresh_tokens=False))
    assert [warning["code"] for warning in made["warnings"]] == ["no_refresh_token"]
    await user.post(path(made, "refresh"), expect=409)
    await age_token(service, made, 3541)
    await works(service, made)
    await age_token(service, made, 60)
    assert isinstance(await send(service, made), NeedsAuthorization)


async def test_a_provider_that_echoes_the_request_leaks_nothing(user, guarded, made):
    guarded.auth.before_token = lambda form: JSONResponse(
        {"error": "invalid_grant", "error_description": f"Expired: {form} {urlencode(form)}"}, 400
    )
    shown = repr(await user.post(path(made, "refresh")))
    assert "Expired" in shown
    assert [secret for secret in guarded.auth.secrets if secret in shown] == []


async def test_a_refresh_is_saved_though_its_caller_is_cancelled(service, guarded, made):
    release = hold_refreshes(guarded)
    guarded.auth.expire_tokens()
    caller = asyncio.create_task(send(service, made))
    await until(lambda: guarded.auth.refreshes)
    caller.cancel()
    release.set()
    await works(service, made)
    assert len(guarded.auth.refreshes) == 1


async def test_a_late_refresh_does_not_undo_a_new_consent(service, user, guarded, made):
    release = hold_refreshes(guarded)
    late = asyncio.create_task(user.post(path(made, "refresh")))
    await until(lambda: guarded.auth.refreshes)
    await reconnect(user, guarded, made, account="grace")
    release.set()
    await late
    await works(service, made)
    assert guarded.auth.account_of(guarded.calls[-1].headers) == "grace"


async def test_tokens_that_arrive_after_a_deletion_are_revoked(user, guarded, made):
    release = hold_refreshes(guarded)
    late = asyncio.create_task(user.post(path(made, "refresh"), expect=404))
    await until(lambda: guarded.auth.refreshes)
    guarded.auth.fail_next(200, at="revoke")
    await user.delete(path(made))
    release.set()
    await late
    assert guarded.auth.revocations == [guarded.auth.secrets[-1]]


async def test_care_refreshes_a_grant_once_it_has_been_idle(service, guarded, made):
    await care.tend(service.rt)
    assert guarded.auth.refreshes == []
    await set_columns(service, Connection, Connection.id == made["id"], care_at=LONG_AGO)
    await asyncio.gather(care.tend(service.rt), care.tend(service.rt))
    await care.tend(service.rt)
    assert len(guarded.auth.refreshes) == 1


async def test_care_sends_a_revocation_that_met_an_outage(service, user, guarded, made):
    guarded.auth.fail_next(503, at="revoke")
    await user.delete(path(made))
    assert not guarded.auth.grants[0].revoked
    owed = Revocation.server == made["server"]
    await set_columns(service, Revocation, owed, due_at=LONG_AGO)
    await care.tend(service.rt)
    await until(lambda: guarded.auth.grants[0].revoked)
    assert await service.rt.db.all(select(Revocation).where(owed)) == []


async def test_a_refresh_that_could_not_record_its_end_holds_up_no_other_process(deployment, guarded, monkeypatch):
    one, other = await deployment.start(worker=False), await deployment.start(worker=False)
    user = one.admin.as_user()
    made = await at_rest(user, guarded)

    async def database_away(*_, **__):
        raise Unavailable("database_unavailable", "The database cannot be reached.")

    def everything_fails(form):
        monkeypatch.setattr(one.rt.db, "write", database_away)
        return Response(status_code=503)

    guarded.auth.before_token = everything_fails
    await user.post(path(made, "refresh"), expect=503)
    guarded.auth.before_token = None
    monkeypatch.undo()

    async with asyncio.timeout(20):
        refreshed = await other.admin.as_user(user.name).post(path(made, "refresh"))
    assert refreshed["refreshed_at"] != made["refreshed_at"]


async def test_after_a_database_outage_a_refresh_under_way_is_not_taken_over(deployment, guarded, monkeypatch):
    one, other = [await deployment.start(worker=False, lease_seconds=3600) for _ in range(2)]
    made, release = await at_rest(one.admin.as_user(), guarded), hold_refreshes(guarded)
    seen = await one.rt.db.get(Connection, made["id"])
    first = asyncio.create_task(renew(one.rt, seen))
    await until(lambda: guarded.auth.refreshes)

    # What a long outage leaves behind: a lapsed lease, and another process that has missed its own beats.
    await set_columns(one, Holder, Holder.id == one.rt.shared(Presence).id, expires_at=0)
    monkeypatch.setattr(other.rt.shared(Presence), "_beat_at", -math.inf)
    await renew(other.rt, seen, patience=0.5)
    release.set()

    assert (await first).serial == (await renew(other.rt, seen)).serial == seen.serial + 1
    assert len(guarded.auth.refreshes) == 1


async def test_a_damaged_secret_fails_the_call_and_not_its_run(service, user, guarded, made, model):
    await user.get(path(made, "tools"))
    row = await service.rt.db.get(Connection, made["id"])
    await set_columns(service, Connection, Connection.id == row.id, grant=row.access)
    model.script(READ, Say("It is out of reach."))

    run = await user.run()

    assert run["status"] == "completed"
    assert "Restore it from a backup" in model.requests[-1].tool_results[0]
