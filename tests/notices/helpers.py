import re
import secrets

from sqlmodel import col, select

from app.notices.models import Mail, Notice
from tests.support.waiting import until

SECOND_PERSON = {"level": "team", "server": "*", "tool": "write_note", "effect": "ask", "approver": "team"}


def unique(name):
    return f"{name}-{secrets.token_hex(4)}"


async def person(admin, team=None, role="member", **fields):
    name = unique(role)
    fields = {"user": name, "team": team, "role": role, "email": f"{name}@example.com"} | fields
    made = await admin.post("/v1/users", fields)
    client = admin.as_user(made["user"])
    client.id, client.email = made["id"], made["email"]
    return client


async def ask(user, text="the payroll"):
    return (await user.call("notes.write_note", {"key": "a", "text": text}))["approval_id"]


def links(message):
    return re.findall(r"https?://\S+", message.get_content())


async def outbox_is_empty(service):
    db = service.services.db

    async def is_empty():
        return not (await db.first(select(Notice)) or await db.first(select(Mail).where(col(Mail.due_at).is_not(None))))

    await until(is_empty)


async def logged(admin, user, condition):
    """The user's latest mail in the log, once it meets the condition."""

    async def find():
        return next(filter(condition, (await admin.list("/v1/mail", user=user.name))[:1]), None)

    return await until(find)
