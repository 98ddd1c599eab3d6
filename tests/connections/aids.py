from datetime import timedelta

from sqlalchemy import inspect, update

from app.connections.line import Line, open_line
from app.connections.models import Connection
from app.connections.renewal import grant_of
from app.core.ids import now
from app.upstream.exchange import Replied, Request, SendAgain
from tests.vendor.oauth import connect_with_consent

LONG_AGO = now() - timedelta(days=1)


def path(connection, action=""):
    return f"/v1/connections/{connection['id']}/{action}".rstrip("/")


async def at_rest(user, vendor):
    """A connection whose tools have been listed, so that no request of the service's own is still on its way."""
    made = await (connect_with_consent(user, vendor) if vendor.auth else user.connect(vendor.url))
    await user.get(path(made, "tools"))
    return made


async def send(service, connection, tool="read_note"):
    """Calls a tool as `calls` does: again when told to, with one refresh at most."""
    may_refresh = True
    for _ in range(5):
        line = await open_line(service.rt, Connection(id=connection["id"]))
        if not isinstance(line, Line):
            return line
        request = Request("tools/call", {"name": tool, "arguments": {"key": "k", "text": "t"}}, 30)
        if not isinstance(outcome := await line.send(request, may_refresh=may_refresh), SendAgain):
            return outcome
        may_refresh &= not outcome.refreshed
    raise AssertionError("It kept saying to send again.")


async def works(service, connection, tool="read_note"):
    outcome = await send(service, connection, tool)
    assert isinstance(outcome, Replied), outcome
    return outcome.result["content"][0]["text"]


async def set_columns(service, table, *where, **values):
    """Stands in for the passing of time."""
    await service.rt.db.write(lambda tx: tx.exec(update(table).where(*where).values(**values)), lock="tests")


async def age_token(service, connection, seconds):
    """Makes us see the token as that much older. The vendor still takes it."""

    def age(tx):
        row = tx.get_one(Connection, connection["id"])
        grant = grant_of(tx.rt, row)
        times = {"issued_at": grant.issued_at - seconds, "expires_at": grant.expires_at - seconds}
        tx.rt.sealer.put(row, "grant", grant.model_copy(update=times).model_dump_json())

    await service.rt.db.write(age, lock="tests")


async def everything_stored(service):
    def dump(session):
        database = session.connection()
        tables = inspect(database).get_table_names()
        return repr([database.exec_driver_sql(f'SELECT * FROM "{table}"').all() for table in tables])

    return await service.rt.db.scan(dump)


async def sign_in(browser, user, **fields):
    return await browser.get((await user.post("/v1/login-links", fields))["url"])
