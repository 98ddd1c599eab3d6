"""The outbox, the limits, and mail servers as they are."""

from datetime import timedelta
from urllib.parse import quote

import pytest
from sqlalchemy import update
from sqlmodel import select
from structlog.testing import capture_logs

from app.core.errors import SetupError
from app.core.ids import now
from app.core.mail_addresses import SmtpServer
from app.core.settings import Settings
from app.notices.models import LOCK, Mail, MailCount, Notice
from app.notices.smtp import NotSent, SmtpClient
from app.notices.text import Paragraph, inert
from tests.notices.helpers import ask, links, logged, outbox_is_empty, person, unique
from tests.support.http import bind_loopback
from tests.support.mail_server import mail_server
from tests.support.tls import trusted_for
from tests.support.waiting import until

PASSWORD = "hunter2/#?@ ${x}"
# aiosmtpd sets its own deprecated attribute at each login.
pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")


def load(url, sender="agents@example.com"):
    return Settings.load({"DEPUTIZE_SMTP_URL": url, "DEPUTIZE_MAIL_FROM": sender})


async def send_one(url, to="ada@example.com", **fields):
    client = SmtpClient(load(url, **fields))
    try:
        await client.send("mail_1", to, [Paragraph("Hello")])
    finally:
        await client.close()


async def test_a_refusal_is_shown_and_not_retried_and_blocks_nobody(service, admin, mailbox, vendor):
    team = unique("acme")
    gone, greylisted = await person(admin, team), await person(admin, team, "team_admin")
    mailbox.refusals |= {gone.email: ["550 5.1.1 No such mailbox"], greylisted.email: ["451 4.7.1 Later"] * 2}
    for user in (gone, greylisted):
        await user.connect(vendor.url)
        await ask(user)

    await outbox_is_empty(service)

    [failed], [sent] = [await greylisted.list("/v1/mail", status=status) for status in ("failed", "sent")]
    assert failed["error"] == "The mail server refused it: 550 5.1.1 No such mailbox."
    assert mailbox.recipients_tried.count(gone.email) == 1
    assert (sent["attempts"], sent["error"], len(mailbox.to(greylisted.email))) == (3, None, 1)


async def test_mail_outlives_a_wrong_password_which_is_shown_nowhere(deployment, vendor, tmp_path):
    with trusted_for("localhost", tmp_path) as context, capture_logs() as logs:
        async with mail_server(starttls=context, login=("me@acme", PASSWORD)) as mailbox:
            right, wrong = (
                mailbox.settings | {"smtp_url": f"smtp://me%40acme:{quote(each, safe='')}@localhost:{mailbox.port}"}
                for each in (PASSWORD, "hunter2-old")
            )
            async with deployment.running(**wrong) as running:
                boss = await person(running.admin, "acme", "team_admin")
                await boss.connect(vendor.url)
                await ask(boss)
                mail = await logged(running.admin, boss, lambda mail: mail["error"])
                assert "refused the login: 535 5.7.8 Wrong password ***" in mail["error"]
                assert "localhost" not in (await boss.list("/v1/mail"))[0]["error"]

            async with deployment.running(notify_arguments=True, **right):
                message = await mailbox.wait_for(boss.email)

    assert "the payroll" in message.get_content()
    assert "mail not sent" in repr(logs)
    assert "hunter2" not in repr(logs)


async def test_mail_that_a_killed_process_held_is_sent_once_by_two_others(deployment):
    async with mail_server() as mailbox:
        mailbox.answering.clear()
        first = await deployment.spawn(lease_seconds=2, **mailbox.settings)
        emails = [f"user-{number}@example.com" for number in range(12)]
        for email in emails:
            await first.admin.post("/v1/invitations", {"email": email})
        await until(lambda: mailbox.recipients_tried)
        await first.kill()
        mailbox.answering.set()

        async with deployment.running(**mailbox.settings) as second, deployment.running(**mailbox.settings):
            await outbox_is_empty(second)

    assert sorted(to for [to], _ in mailbox.messages) == sorted(emails)


async def test_past_a_limit_mail_waits_and_is_grouped_and_other_teams_go_on(deployment, mailbox, vendor):
    running = await deployment.start(max_address_mails=1, max_team_mails=2, **mailbox.settings)
    admin = running.admin
    ada, bob, eve = [await person(admin, "acme") for _ in range(3)]
    alias = await person(admin, "acme", email=ada.email.replace("@", "+2@"))
    namesake = await person(admin, "globex", email=ada.email)
    for user in (ada, alias, bob, eve, namesake):
        await user.connect(vendor.url)
        await ask(user)
        await logged(admin, user, lambda mail: mail["status"] == "sent" or mail["error"])
    later = [await ask(ada, str(number)) for number in range(3)]

    held = await logged(admin, ada, lambda mail: mail["error"] and len(mail["subject_ids"]) == 3)
    assert "DEPUTIZE_MAX_ADDRESS_MAILS" in held["error"]
    assert "DEPUTIZE_MAX_TEAM_MAILS" in (await admin.list("/v1/mail", user=eve.name))[0]["error"]
    assert [len(mailbox.to(each.email)) for each in (ada, alias, bob, eve)] == [2, 0, 1, 0]

    def pass_an_hour(tx):
        tx.exec(update(MailCount).values(created_at=now() - timedelta(hours=1)))
        tx.exec(update(Mail).filter_by(status="pending").where(Mail.user != alias.name).values(due_at=now()))

    await running.services.db.write(pass_an_hour, lock=LOCK)
    assert links(await mailbox.wait_for(ada.email, 3)) == [f"{running.url}/approvals/{id}" for id in later]
    await mailbox.wait_for(eve.email)


async def test_nothing_is_stored_unless_mail_is_set_up(deployment, vendor):
    running = await deployment.start(worker=False)
    ada = await person(running.admin)
    await ada.connect(vendor.url)

    await ask(ada)

    assert not (await running.admin.post("/v1/invitations", {"email": ada.email}))["mailed"]
    assert await running.services.db.all(select(Notice)) == await running.admin.list("/v1/mail") == []


async def test_implicit_tls_a_named_sender_and_a_domain_that_is_not_ascii(tmp_path):
    with trusted_for("localhost", tmp_path) as context:
        async with mail_server(tls=context) as mailbox:
            await send_one(f"smtps://localhost:{mailbox.port}", "ada@bücher.example", sender='"Acme, Inc." <a@b.com>')

    [message] = mailbox.to("ada@xn--bcher-kva.example")
    assert message["From"].addresses[0].display_name == "Acme, Inc."


async def test_a_server_that_cannot_be_used_is_explained(tmp_path):
    with trusted_for("another.test", tmp_path) as context, bind_loopback() as deaf:
        async with mail_server(starttls=context) as impostor, mail_server() as plain:
            causes = {
                f"smtp://localhost:{impostor.port}": "certificate",
                f"smtp://localhost:{impostor.port}?tls=off": "STARTTLS",
                f"smtps://localhost:{plain.port}": "SSL",
                f"smtp://127.0.0.1:{deaf.getsockname()[1]}": "Check DEPUTIZE_SMTP_URL",
            }
            for url, cause in causes.items():
                with pytest.raises(NotSent, match=cause) as raised:
                    await send_one(url)
                assert not raised.value.is_permanent

    assert impostor.messages == plain.messages == []


def test_encryption_is_required_beyond_this_machine():
    urls = ("smtp://mail.example.com", "smtps://mail.example.com", "smtp://[::1]:25", "smtp://relay:25?tls=off")

    assert [SmtpServer.parse(url).tls for url in urls] == ["starttls", "implicit", "if_offered", "off"]


@pytest.mark.parametrize("password", ["hunter2/x", "12/hunter2", "12#hunter2", "12?hunter2", "[hunter2]"])
def test_a_bad_url_is_named_without_its_password(password):
    with pytest.raises(SetupError, match=r"DEPUTIZE_SMTP_URL: .*percent-encode") as raised:
        load(f"smtp://me:{password}@mail.example.com")

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("sender", ["", "Acme"])
def test_a_sender_is_required(sender):
    with pytest.raises(SetupError, match="DEPUTIZE_MAIL_FROM"):
        load("smtp://mail.example.com", sender)


@pytest.mark.parametrize("text", ["http://x", "evil.com/a", "www.x", "10.0.0.1", "@channel", "=?utf-8?q?a?="])
def test_text_that_a_program_would_act_on_is_broken_invisibly(text):
    assert inert(text) != text
    assert inert(text).replace("\u200b", "") == text
