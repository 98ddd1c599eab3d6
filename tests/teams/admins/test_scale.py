"""A team admin's lists cost the same however many other teams there are. The cost is in steps of SQLite's engine."""

from itertools import product

import pytest
from sqlalchemy import Engine, event
from sqlmodel import SQLModel
from structlog.contextvars import get_contextvars

from tests.providers import Say
from tests.teams.admins.conftest import new_customer

LISTS = """
    users accounts invitations keys policies quotas webhooks connections calls approvals runs sessions schedules
    memories gateway/clients usage usage?group_by=user usage/records ledger ledger?kind=user.created teams
    calls?status=succeeded runs?status=completed approvals?status=pending connections?status=connected
    ledger?tool=notes.read_note
"""
COPIED = """
    teams users invitations credentials rules quotas webhooks connections calls approvals runs sessions schedules
    usage_records usage_rollups ledger_entries
"""
NAMES = {"id", "user", "team", "name", "digest", "email", "scope", "subject", "chain", "key", "confined_to"}


def copy_rows(tx, name, where, first, last):
    """Copies the rows once for each number, with that number at the end of their ids and names."""
    table = SQLModel.metadata.tables[name]

    def value(column):
        if column.name == "position":
            return "position + n * 1000"
        is_name = column.name in NAMES or column.name.endswith("_id")
        return f"\"{column.name}\" || '-' || n" if is_name else f'"{column.name}"'

    tx.connection().exec_driver_sql(
        f"WITH RECURSIVE numbers(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM numbers WHERE n < {last}) "
        f"INSERT INTO {name} ({', '.join(f'[{column.name}]' for column in table.c)}) "
        f"SELECT {', '.join(map(value, table.c))} FROM numbers, {name} WHERE {where}"
    )


async def test_lists_cost_no_more_with_two_hundred_teams_than_with_ten(deployment, vendor, model):
    if "DEPUTIZE_DATABASE_URL" in deployment.environ:
        pytest.skip("It counts SQLite's steps.")
    service = await deployment.start()
    acme, db = await new_customer(service.admin), service.services.db
    model.script(Say("Done."))
    await acme.member.connect(vendor.url)
    await acme.member.run()
    await acme.member.call("notes.read_note", {"key": "a"})
    await acme.member.call("notes.write_note", {"key": "a", "text": "b"})
    await acme.member.post("/v1/agents", {"name": "daily"})
    await acme.member.post("/v1/schedules", {"agent": "daily", "input": "Go.", "cron": "0 0 1 1 *"})
    await acme.key.post("/v1/invitations", {"email": "ada@example.com"})
    await acme.key.post("/v1/policies", {"level": "team", "server": "*", "tool": "x", "effect": "deny"})
    await acme.key.post("/v1/quotas", {"level": "team", "metric": "tokens", "period": "day", "limit": 10**9})
    await acme.key.post("/v1/webhooks", {"url": "http://127.0.0.1:1/", "types": ["tool.changed"]})
    await acme.key.get("/v1/usage/records")
    [team], member = await acme.key.list("/v1/teams"), await acme.member.get("/v1/me")
    await db.write(lambda tx: copy_rows(tx, "users", f"id = '{member['id']}'", 10_001, 10_098), lock="test")
    await db.write(
        lambda tx: tx.connection().exec_driver_sql("UPDATE users SET team_id = ?, team = ?", (team["id"], acme.name)),
        lock="test",
    )

    def add_teams(first, last, tx):
        for name in COPIED.split():
            column = {"teams": "id", "invitations": "confined_to", "webhooks": "owner_team_id"}.get(name, "team_id")
            copy_rows(tx, name, f"{column} = '{team['id']}'", first, last)
        copy_rows(
            tx, "ledger_salts", f"id IN (SELECT id FROM ledger_entries WHERE team_id = '{team['id']}')", first, last
        )

    await db.write(lambda tx: add_teams(1, 9, tx), lock="test")
    with_ten = await steps_of_lists(acme)
    await db.write(lambda tx: add_teams(10, 199, tx), lock="test", is_long=True)
    with_many = await steps_of_lists(acme)

    assert all(with_ten.values())
    assert [case for case, steps in with_many.items() if steps > 1.5 * with_ten[case]] == []


async def steps_of_lists(customer):
    """The least of three tries, since the key is sometimes checked again. Background work is not counted."""
    ticks, watched, found = [], set(), {}

    def tick():
        if "request_id" in get_contextvars():
            ticks.append(1)

    def watch(connection, *_):
        watched.add(driver := connection.connection.driver_connection)
        driver.set_progress_handler(tick, 1)

    event.listen(Engine, "before_cursor_execute", watch)
    try:
        for *case, _ in product(("key", "boss"), LISTS.split(), range(3)):
            ticks.clear()
            await getattr(customer, case[0]).get(f"/v1/{case[1]}")
            found[tuple(case)] = min(len(ticks), found.get(tuple(case), len(ticks)))
    finally:
        event.remove(Engine, "before_cursor_execute", watch)
        for driver in watched:
            driver.set_progress_handler(None, 1)
    return found


async def test_the_names_in_all_members_rules_are_read_at_once(admin, acme, vendor):
    bot = await acme.boss.post("/v1/connections", {"name": "bot", "url": vendor.url, "shared": True})
    expected, statements = set(), []
    for number in range(3):
        member = admin.as_user(team=acme.name)
        own = await member.connect(vendor.url)
        await member.allow("notes.write_note")
        await member.post("/v1/policies", {"tool": "team-bot.write_note", "effect": "deny"})
        await member.patch(f"/v1/connections/{own['id']}", {"name": f"notes{number}"})
        expected |= {(member.name, f"notes{number}.write_note"), (member.name, "team-robot.write_note")}
    await acme.boss.patch(f"/v1/connections/{bot['id']}", {"name": "robot"})

    def keep(connection, cursor, statement, *_):
        statements.append(statement)

    event.listen(Engine, "before_cursor_execute", keep)
    try:
        rules = await acme.boss.list("/v1/policies", team=acme.name)
    finally:
        event.remove(Engine, "before_cursor_execute", keep)

    assert {(rule["user"], rule["tool"]) for rule in rules} == expected
    assert sum("connection_names" in statement for statement in statements) == 1
