import asyncio
from datetime import timedelta
from types import SimpleNamespace

import pytest

from app.accounts import passwords
from app.core.errors import RateLimited
from tests.accounts.helpers import PASSWORD, accept, new_email, sign_in, tables_holding, token_of


async def test_an_invitation_becomes_an_account_once(service, admin, new_browser):
    email, browser, other = new_email(), await new_browser(), await new_browser()
    invitation = await admin.post("/v1/invitations", {"email": email.upper(), "role": "approver", "team": "red"})
    assert (await browser.post("/v1/invitations/inspect", {"token": token_of(invitation)}))["email"] == email
    assert "tiny" not in str(await accept(browser, invitation, "tiny", expect=422))

    await accept(browser, invitation, "un café, s'il vous plaît")

    me = await browser.get("/v1/me")
    assert (me["user"], me["role"], me["team"]) == (f"console:{email}", "approver", "red")
    assert (await accept(other, invitation, expect=404))["code"] == "invitation_expired"
    await sign_in(other, f" {email.title()}", "un cafe\u0301, s'il vous plaît")
    assert (await other.get("/v1/account"))["email"] == email
    assert "accounts" in await tables_holding(service.services, "$argon2id$")
    assert not await tables_holding(service.services, "vous plaît")


async def test_an_invitation_that_was_revoked_replaced_or_expired_is_refused(admin, new_browser, monkeypatch):
    browser, email = await new_browser(), new_email()
    replaced, revoked = [await admin.post("/v1/invitations", {"email": email}) for _ in range(2)]
    assert [found["id"] for found in await admin.list("/v1/invitations", user=f"console:{email}")] == [revoked["id"]]
    await admin.delete(f"/v1/invitations/{revoked['id']}")
    old = await admin.post("/v1/invitations", {"email": new_email(), "expires_in": 60})
    await accept(browser, replaced, expect=404)
    await accept(browser, revoked, expect=404)

    later = passwords.now() + timedelta(seconds=61)
    monkeypatch.setattr("app.accounts.invitations.now", lambda: later)
    await accept(browser, old, expect=404)


async def test_inviting_an_account_again_resets_its_password_and_keeps_its_role(admin, join, new_browser):
    old, new = await join(role="approver"), await new_browser()
    before = await old.get("/v1/me")
    invitation = await admin.post("/v1/invitations", {"email": old.name})
    assert invitation["resets"]

    await accept(new, invitation, "a different password")

    assert await new.get("/v1/me") == before
    await old.get("/v1/me", expect=401)
    await sign_in(old, old.name, expect=401)


async def test_changing_a_password_ends_the_other_sessions_and_their_tokens(join, new_browser):
    here, there = await join(), await new_browser()
    await sign_in(there, here.name)
    token = there.with_key((await there.post("/v1/tokens"))["token"])
    change = {"current_password": PASSWORD, "new_password": "a different password"}
    await here.post("/v1/account/password", change | {"current_password": "a guess"}, expect=403)
    await token.get("/v1/me")

    await here.post("/v1/account/password", change)

    await here.get("/v1/me")
    await there.get("/v1/me", expect=401)
    await token.get("/v1/me", expect=401)
    await sign_in(there, here.name, expect=401)
    await sign_in(there, here.name, change["new_password"])


async def test_only_the_right_password_learns_that_an_account_exists_or_is_disabled(admin, join):
    browser = await join()
    await admin.patch(f"/v1/users/console:{browser.name}", {"disabled": True})
    known, unknown = [await sign_in(browser, email, "a guess", expect=401) for email in (browser.name, new_email())]
    assert known == unknown
    assert (await sign_in(browser, browser.name, expect=403))["code"] == "user_disabled"


async def test_replicas_share_one_count_of_guesses_however_they_arrive(deployment, new_browser):
    replicas = [await deployment.start(worker=False) for _ in range(2)]
    browsers, email = [await new_browser(replica) for replica in replicas], new_email()
    await accept(browsers[0], await replicas[0].admin.post("/v1/invitations", {"email": email}))

    for target in (email, new_email()):
        guess = {"email": target, "password": "a guess"}
        replies = await asyncio.gather(*(each.send("POST", "/v1/sign-in", json=guess) for each in browsers * 4))
        assert sorted(reply.status_code for reply in replies) == [401] * 5 + [429] * 3
        assert 0 < max(int(reply.headers.get("retry-after", 0)) for reply in replies) <= 900
    assert (await sign_in(browsers[1], email, expect=429))["code"] == "too_many_attempts"


async def test_an_attempt_past_the_limit_is_refused_without_a_write(service):
    db, email = service.services.db, new_email()
    for _ in range(passwords.MAX_PER_EMAIL_AND_ADDRESS):
        await passwords._count_attempt(db, email, "192.0.2.200")
    with pytest.raises(RateLimited):
        await passwords._count_attempt(SimpleNamespace(read=db.read), email, "192.0.2.200")


async def test_a_guesser_locks_out_their_own_network_until_the_window_ends(service, monkeypatch):
    email = new_email()
    for host in range(passwords.MAX_PER_EMAIL_AND_ADDRESS):
        await passwords._count_attempt(service.services.db, email, f"2001:db8::{host}")
    with pytest.raises(RateLimited):
        await passwords._count_attempt(service.services.db, email, "2001:db8::ffff")

    for host in range(passwords.MAX_PER_EMAIL - passwords.MAX_PER_EMAIL_AND_ADDRESS):
        await passwords._count_attempt(service.services.db, email, f"192.0.2.{host}")
    with pytest.raises(RateLimited):
        await passwords._count_attempt(service.services.db, email, "198.51.100.1")

    later = passwords.now() + passwords.ATTEMPT_WINDOW
    monkeypatch.setattr(passwords, "now", lambda: later)
    await passwords._count_attempt(service.services.db, email, "2001:db8::1")
