import pytest

from tests.providers import Call, Say
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth
from tests.vendor.oauth_flow import connect_with_consent, reconnect

NOTE = {"key": "a", "text": "hello"}


@pytest.fixture
async def guarded():
    async with Vendor(auth=OAuth()) as vendor:
        yield vendor


@pytest.fixture
async def connection(user, guarded):
    connection = await connect_with_consent(user, guarded)
    await user.allow("notes.*")
    await user.get(f"/v1/connections/{connection['id']}/tools")
    return connection


def end_the_grant(auth):
    auth.revoke_grants()
    auth.expire_tokens()


def want_more_scope(auth):
    auth.require_scope("write_note", "notes:admin")


@pytest.mark.parametrize("obstacle", [end_the_grant, want_more_scope])
@pytest.mark.parametrize("in_a_run", [False, True])
async def test_a_write_waits_for_new_consent_and_then_arrives_once(
    user, guarded, connection, model, obstacle, in_a_run
):
    obstacle(guarded.auth)
    model.script(Call("notes__write_note", NOTE), Say("Saved."))

    work = await (user.run() if in_a_run else user.call("notes.write_note", NOTE))
    assert (work["status"], work["waiting_on"][0]["connection_id"]) == ("awaiting_authorization", connection["id"])
    await reconnect(user, guarded, connection)

    assert (await user.settled(work))["status"] == ("completed" if in_a_run else "succeeded")
    assert [call.name for call in guarded.calls] == ["write_note"]


async def test_a_run_waits_for_a_connection_that_it_names_and_skips_one_that_it_does_not(
    user, guarded, connection, model
):
    end_the_grant(guarded.auth)
    await user.call("notes.read_note", {"key": "a"})
    model.script(Say("Without."), Say("With."))

    named, unnamed = await user.run(connections=["notes"]), await user.run()
    assert (named["status"], unnamed["skipped_connections"]) == ("awaiting_authorization", ["notes"])
    await reconnect(user, guarded, connection)

    assert (await user.settled(named))["output"] == "With."
    assert "notes__read_note" in model.requests[1].tools


async def test_a_refused_token_is_refreshed_once(user, guarded, connection):
    guarded.auth.expire_tokens()

    assert (await user.call("notes.write_note", NOTE))["status"] == "succeeded"
    assert (len(guarded.auth.refreshes), len(guarded.calls)) == (1, 1)
