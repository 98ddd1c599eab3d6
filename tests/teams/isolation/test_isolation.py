"""Nothing of one team's reaches another's people, by any route, filter, body field, stream or gateway method."""

import json
from contextlib import AsyncExitStack
from datetime import timedelta

import pytest
from sqlalchemy import text, update
from sqlmodel import SQLModel, col

from app.connections.models import Flow
from app.core.ids import now
from app.runs.search import indexing
from app.usage.models import QuotaAllowance
from tests.accounts.conftest import cheap_hashes  # noqa: F401
from tests.api.samples import respond
from tests.support.mail_server import mail_server
from tests.support.waiting import until
from tests.teams.isolation import inputs
from tests.teams.isolation.prober import ID
from tests.teams.isolation.teams import Team, TeamVendor
from tests.teams.isolation.walk import Walk
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth

MARKER = "zmarker"
OF_THE_DEPLOYMENT = {"deployment", "holders", "job_ticks", "last_commits"}
OWNER_COLUMNS = {"user", "team", "scope", "subject", "shelf", "chain", "confined_to"}


def test_every_route_filter_field_and_gateway_method_is_covered():
    missing = list(inputs.not_covered())

    assert not missing, "\n".join(["Edit tests/teams/isolation/inputs.py:", *missing])


@pytest.fixture
async def teams(deployment, model, monkeypatch):
    async with (
        TeamVendor(MARKER) as first,
        TeamVendor("other") as other,
        Vendor(auth=OAuth()) as guarded,
        mail_server() as mailbox,
    ):
        ports = (first.port, other.port, guarded.port, model.url.rpartition(":")[2])
        mail = mailbox.settings | {"mail_delay_seconds": 3600}  # Only invitations go out, so the rows stay still.
        service = await deployment.start(allow_hosts=",".join(f"127.0.0.1:{port}" for port in ports), **mail)
        model.respond = respond
        monkeypatch.setattr(model, "keys", {*model.keys, f"Text{MARKER}"})
        for level in ("deployment", "each_team"):  # What they have used is a count of every team's.
            quota = {"level": level, "metric": "tool_calls", "period": "month", "limit": 10**6}
            await service.admin.post("/v1/quotas", quota)
        yield Team(service, first, guarded, MARKER), Team(service, other, guarded, "other")


async def test_another_teams_people_find_nothing_and_change_nothing(teams, model):
    first, other = teams
    walk = Walk(first, other)
    await other.add_people()
    await other.add_things()
    lists_without_first, rows_without_first = await walk.read_lists(), await all_rows(first.service)

    async with AsyncExitStack() as stack:
        live_streams = await open_streams(stack, other)
        await first.add_people()
        model_key = {"api_key": first.text, "base_url": model.url}
        await first.key.put(f"/v1/teams/{first.name}/model-keys/anthropic", model_key)
        await first.add_things()
        await walk.add_first_samples()
        await walk.read_first_lists()
        await prolong_brief_rows(first.service)
        rows = await all_rows(first.service)
        walk.hidden_ids = ids_in(rows) - ids_in(rows_without_first)
        model.requests.clear()
        first.vendor.requests.clear()

        await walk.counts(lists_without_first)
        await walk.events([*live_streams, *await open_streams(stack, other, after="0-0")])
    # Bodies come last, since they leave the first team's names in the other team's own objects.
    for step in (walk.filters, walk.paths, walk.headers, walk.checkpoint, walk.pages, walk.gateway, walk.bodies):
        await step()

    rows_after = await all_rows(first.service)
    walk.faults += changes(rows - rows_without_first, rows_after - rows_without_first, walk.hidden_ids)
    walk.faults += [f"The first team's server got {request}" for request in first.vendor.requests if request.rpc]
    sent_to_models = (json.dumps([request.key, request.body]) for request in model.requests)
    walk.faults += [f"The model got {sent[:1000]}" for sent in sent_to_models if first.text in sent]
    await walk.run_controls()
    if walk.faults:
        pytest.fail("\n".join([f"{len(walk.faults)} faults. The first:", *walk.faults[:20]]), pytrace=False)


async def prolong_brief_rows(service):
    """OAuth tickets and quota allowances last a minute, and the walk can take longer."""

    def prolong(tx):
        later = now() + timedelta(hours=1)
        tx.exec(update(Flow).where(col(Flow.ticket_digest).is_not(None)).values(ticket_expires_at=later))
        tx.exec(update(QuotaAllowance).values(expires_at=later))

    await service.services.db.write(prolong, lock="clock")


async def open_streams(stack, team, after=None):
    """An auditor has none."""
    people = [person for person in team.people if person.title != "auditor"]
    return [(person, await stack.enter_async_context(person.client.stream("/v1/events", after))) for person in people]


async def all_rows(service):
    """Each is its table's name and its cells. Usage, the search index, listings and deliveries have caught up first."""

    def read(session):
        names = SQLModel.metadata.tables.keys() - OF_THE_DEPLOYMENT
        found = {name: session.connection().execute(text(f"SELECT * FROM {name}")).mappings() for name in names}
        return {(name, *((key, str(cell)) for key, cell in row.items())) for name in names for row in found[name]}

    def is_busy(row):
        if row[0] == "tool_listings":
            return ("holder", "None") not in row
        return row[0] == "webhook_deliveries" and ("status", "pending") in row

    async def once_idle():
        rows = await service.services.db.scan(read)
        return not any(map(is_busy, rows)) and rows

    await service.admin.get("/v1/usage/records")
    await indexing.index_all(service.services.db)
    return await until(once_idle)


def ids_in(rows):
    return set(ID.findall(repr(rows)))


def changes(before, after, hidden_ids):
    """The first team's rows that are not as they were, and new rows that belong to it or are bound to its objects."""

    def is_first_teams(text):
        return MARKER in text or not hidden_ids.isdisjoint(ID.findall(text))

    for row in before - after:
        if is_first_teams(repr(row)):
            yield f"This row was changed or deleted: {row}"
    for row in after - before:  # Its other cells may repeat what a request said.
        if any(is_first_teams(cell) for column, cell in row[1:] if column.endswith("_id") or column in OWNER_COLUMNS):
            yield f"This row was added: {row}"
