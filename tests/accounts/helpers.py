import secrets

from sqlalchemy import text
from sqlmodel import SQLModel

PASSWORD = "correct horse battery"


def new_email():
    return f"{secrets.token_hex(4)}@example.com"


def token_of(invitation):
    return invitation["url"].rpartition("/")[2]


async def accept(browser, invitation, password=PASSWORD, **options):
    body = {"token": token_of(invitation), "password": password}
    return await browser.post("/v1/invitations/accept", body, **options)


async def sign_in(browser, email, password=PASSWORD, **options):
    return await browser.post("/v1/sign-in", {"email": email, "password": password}, **options)


async def tables_holding(services, needle):
    """Searches every column of every table."""

    def search(session):
        rows = {name: session.connection().execute(text(f"SELECT * FROM {name}")) for name in SQLModel.metadata.tables}
        return {name for name, found in rows.items() if needle in repr([tuple(row) for row in found])}

    return await services.db.scan(search)
