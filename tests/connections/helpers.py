import asyncio
from datetime import timedelta

from sqlalchemy import inspect, update

from app.connections.credentials import grant_of
from app.connections.models import Connection
from app.core.ids import now
from tests.vendor.oauth import connect_with_consent

LONG_AGO = now() - timedelta(days=1)


def path(connection, action=""):
    return f"/v1/connections/{connection['id']}/{action}".rstrip("/")


async def connect_and_list(user, vendor):
    """A connection whose tools have been listed, so that no request of the service's own is still on its way."""
    made = await (connect_with_consent(user, vendor) if vendor.auth else user.connect(vendor.url))
    await user.get(path(made, "tools"))
    return made


async def call(service, connection, tool="read_note"):
    """Calls a tool as its owner, who allows it. A call that waits is cancelled, so that it cannot resume later."""
    user = service.admin.as_user(connection["user"])
    name = f"{connection['name']}.{tool}"
    if tool != "read_note" and name not in {rule["tool"] for rule in await user.list("/v1/policies")}:
        await user.allow(name)
    made = await user.call(name, {"key": "k", "text": "t"})
    if made["finished_at"] is None:
        await user.post(f"/v1/calls/{made['id']}/cancel")
    return made


async def outcome(service, connection, tool="read_note"):
    """The call's error code, or else its status."""
    made = await call(service, connection, tool)
    return made["error"]["code"] if made["error"] else made["status"]


async def successful_text(service, connection, tool="read_note"):
    made = await call(service, connection, tool)
    assert made["status"] == "succeeded", made
    return made["result"]["content"][0]["text"]


def hold_refreshes(vendor):
    release = asyncio.Event()

    async def wait(form):
        if form["grant_type"] == "refresh_token":
            await release.wait()

    vendor.auth.before_token = wait
    return release


async def set_columns(service, table, *where, **values):
    """Stands in for the passing of time."""
    await service.services.db.write(lambda tx: tx.exec(update(table).where(*where).values(**values)), lock="tests")


async def age_token(service, connection, seconds):
    """Makes us see the token as that much older. The vendor still takes it."""

    def age(tx):
        row = tx.get_one(Connection, connection["id"])
        grant = grant_of(service.services.sealer, row)
        times = {"issued_at": grant.issued_at - seconds, "expires_at": grant.expires_at - seconds}
        service.services.sealer.put(row, "grant", grant.model_copy(update=times).model_dump_json())

    await service.services.db.write(age, lock="tests")


async def everything_stored(service):
    def dump(session):
        database = session.connection()
        tables = inspect(database).get_table_names()
        return repr([database.exec_driver_sql(f'SELECT * FROM "{table}"').all() for table in tables])

    return await service.services.db.scan(dump)


async def sign_in(browser, user, **fields):
    return await browser.get((await user.post("/v1/login-links", fields))["url"])
