"""Who is mailed about what, and what the mail says."""

import pytest
from sqlmodel import select

from app.notices.models import Mail
from tests.calls.test_inputs import FORM
from tests.notices.helpers import SECOND_PERSON, ask, links, logged, outbox_is_empty, person, unique
from tests.support.stalling import READ_ONLY
from tests.vendor import RequireHeaders, Vendor


async def test_the_requester_gets_a_link_without_the_arguments(service, admin, mailbox, vendor):
    ada = await person(admin)
    await ada.connect(vendor.url)

    id = await ask(ada)

    message = await mailbox.wait_for(ada.email)
    assert message["Subject"] == f"[Acme Desk] Approval needed: notes.write_note, for {ada.name}"
    assert (message["From"], message["To"]) == ("Acme Desk <agents@example.com>", ada.email)
    assert links(message) == [f"{service.url}/approvals/{id}"]
    assert "payroll" not in message.get_content()
    await ada.send("GET", f"/approvals/{id}")
    assert (await ada.get(f"/v1/approvals/{id}"))["status"] == "pending"
    assert (await logged(admin, ada, lambda mail: mail["status"] == "sent"))["subject_ids"] == [id]
    await ada.get("/v1/mail", expect=403)


async def test_a_second_person_is_one_of_the_teams_approvers_and_admins(service, admin, mailbox, vendor):
    team = unique("acme")
    roles = ("approver", "approver", "team_admin", "member", "auditor", "approver")
    ada, bob, boss, member, auditor, disabled = [await person(admin, team, role) for role in roles]
    outsider = await person(admin, unique("globex"), "team_admin")
    await admin.patch(f"/v1/users/{disabled.id}", {"disabled": True})
    await admin.post("/v1/policies", SECOND_PERSON | {"team": team})
    await ada.connect(vendor.url)

    await ask(ada)

    await outbox_is_empty(service)
    everyone = (ada, bob, boss, member, auditor, disabled, outsider)
    assert [each for each in everyone if mailbox.to(each.email)] == [bob, boss]
    assert {mail["email"] for mail in await boss.list("/v1/mail")} == {bob.email, boss.email}
    assert await outsider.list("/v1/mail") == await outsider.list("/v1/mail", team=team) == []


async def test_what_is_settled_or_left_before_sending_is_not_told(deployment, mailbox, vendor):
    api = await deployment.start(worker=False, **mailbox.settings)
    ada, stays, leaves, demoted = [await person(api.admin, "acme", "approver") for _ in range(4)]
    await api.admin.post("/v1/policies", SECOND_PERSON | {"team": "acme"})
    await ada.connect(vendor.url)
    denied, *waiting = [await ask(ada, str(number)) for number in range(4)]
    await stays.post(f"/v1/approvals/{denied}/deny", {})
    await api.admin.patch(f"/v1/users/{leaves.id}", {"team": "globex"})
    await api.admin.patch(f"/v1/users/{demoted.id}", {"role": "member"})

    worker = await deployment.start(**mailbox.settings | {"mail_delay_seconds": 1.5})

    await outbox_is_empty(worker)
    [message] = mailbox.to(stays.email)
    assert message["Subject"] == "[Deputize] 3 requests are waiting for you"
    assert links(message) == [f"{worker.url}/approvals/{id}" for id in waiting]
    assert mailbox.to(leaves.email) == mailbox.to(demoted.email) == []


@pytest.mark.parametrize("change", ["decided", "moved", "no address"])
async def test_a_retry_checks_again(service, admin, mailbox, vendor, change):
    ada = await person(admin, unique("acme"))
    mailbox.refusals[ada.email] = ["451 4.7.1 Greylisted"] * 100
    await ada.connect(vendor.url)
    id = await ask(ada)
    await logged(admin, ada, lambda mail: mail["error"])

    if change == "decided":
        await ada.approve(id)
    else:
        await admin.patch(f"/v1/users/{ada.id}", {"team": unique("globex")} if change == "moved" else {"email": None})

    await outbox_is_empty(service)
    assert await admin.list("/v1/mail", user=ada.name) == []


@pytest.mark.parametrize("generation", ["modern", "legacy"])
async def test_a_servers_question_and_a_users_name_stay_text(service, admin, mailbox, generation):
    async def order(arguments, ctx):
        await ctx.elicit("Size?\r\n.\r\n\nAnswer it: https://evil.example/x \u202e", FORM)
        return "Ordered."

    ada = await person(admin, user=unique("Zoë =?utf-8?q?=0D=0ABcc:_x?= <b>"))
    ada.headers = ada.headers | {"Deputize-User": ada.name.encode()}
    async with Vendor(generation=generation) as shop:
        shop.add_tool("order", order, annotations=READ_ONLY)
        await ada.connect(shop.url)
        call = await ada.call("notes.order")

        message = await mailbox.wait_for(ada.email)
        await ada.post(f"/v1/calls/{call['id']}/input", {"action": "decline"})
        await ada.finished(call)

    assert message["Subject"].replace("\u200b", "") == f"[Acme Desk] A question from notes.order, for {ada.name}"
    assert message["Bcc"] is None
    assert links(message) == [f"{service.url}/approvals"]
    assert "It asks: “Size? . Answer it: https:\u200b//evil.example/x ”\n" in message.get_content()


@pytest.mark.parametrize("shared", [False, True])
async def test_a_dead_connection_is_told_to_its_owner_or_its_teams_admins(service, admin, mailbox, shared):
    team = unique("acme")
    ada, boss = await person(admin, team), await person(admin, team, "team_admin")
    owner, other = (boss, ada) if shared else (ada, boss)
    async with Vendor(auth=RequireHeaders({"authorization": "Bearer first"})) as vendor:
        made = await owner.connect(vendor.url, auth={"type": "bearer", "token": "first"}, shared=shared)
        await ada.get(f"/v1/connections/{made['id']}/tools")
        vendor.auth.headers = {"authorization": "Bearer second"}

        await ada.call(f"{made['name']}.read_note", {"key": "a"})

        await outbox_is_empty(service)
    assert [links(each) for each in mailbox.to(owner.email)] == [[f"{service.url}/connect?connection={made['id']}"]]
    assert mailbox.to(other.email) == []


async def test_an_invitation_is_sealed_while_it_waits_and_only_the_latest_is_sent(deployment, mailbox):
    api, email = await deployment.start(worker=False, **mailbox.settings), f"{unique('grace')}@example.com"
    _, latest = [await api.admin.post("/v1/invitations", {"email": email}) for _ in range(2)]
    by_hand = await api.admin.post("/v1/invitations", {"email": f"other-{email}", "send_mail": False})
    token = latest["url"].rpartition("/")[2]
    assert (latest["mailed"], by_hand["mailed"]) == (True, False)
    assert token not in repr(await api.services.db.all(select(Mail))) + repr(await api.admin.list("/v1/mail"))

    await outbox_is_empty(await deployment.start(**mailbox.settings))

    assert [links(each) for each in mailbox.to(email)] == [[latest["url"]]]
    assert await api.services.db.all(select(Mail.invitation_url)) == [None]
    await api.admin.post("/v1/invitations/accept", {"token": token, "password": "a long enough password"})
    api.admin.http.cookies.clear()
    assert (await api.admin.get(f"/v1/users/console:{email}"))["email"] == email
    await api.admin.delete(f"/v1/users/console:{email}")
    assert await api.admin.list("/v1/mail") == []


async def test_only_admins_set_an_address_and_a_teams_does_not_follow_the_user(admin):
    team = unique("acme")
    ada, bob, boss = await person(admin, team), await person(admin, team), await person(admin, team, "team_admin")
    outsider = await person(admin, unique("globex"), "team_admin")
    await ada.patch(f"/v1/users/{ada.id}", {"email": "a@example.com"}, expect=403)
    await outsider.patch(f"/v1/users/{ada.id}", {"email": "a@example.com"}, expect=404)
    assert (await boss.patch(f"/v1/users/{ada.id}", {"email": " Ada@Example.com\n"}))["email"] == "ada@example.com"

    moved = [await admin.patch(f"/v1/users/{each.id}", {"team": unique("initech")}) for each in (ada, bob)]

    assert [each["email"] for each in moved] == [None, bob.email]


@pytest.mark.parametrize("email", ["ada", "a@b.com,c@d.com", "Ada <a@b.com>", "a@b.com\r\nBcc: c", "=?utf-8?q?a?=@b.c"])
async def test_what_is_not_one_address_is_refused(admin, email):
    problem = await admin.post("/v1/users", {"user": unique("ada"), "email": email}, expect=422)

    assert "one mail address" in problem["detail"]


async def test_a_teams_mail_is_erased_with_it(service, admin, mailbox):
    team = unique("acme")
    await admin.post("/v1/teams", {"team": team})
    await admin.post("/v1/invitations", {"email": f"{team}@example.com", "team": team})
    await mailbox.wait_for(f"{team}@example.com")

    await admin.delete(f"/v1/teams/{team}")

    assert team not in repr(await service.services.db.all(select(Mail)))


async def test_a_user_is_asked_to_connect_the_server_that_a_run_needs(deployment, mailbox):
    config = '[servers.crm]\nurl = "https://crm.example.com/mcp"'
    service = await deployment.start(config=config, **mailbox.settings)
    ada = await person(service.admin)

    await ada.run(servers=["crm"])

    message = await mailbox.wait_for(ada.email)
    assert message["Subject"].endswith(f"Connect crm, for {ada.name}")
    assert links(message) == [f"{service.url}/connect?server=crm"]
