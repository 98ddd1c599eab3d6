"""The checks of periodic jobs share one query."""

import asyncio

from sqlmodel import select

from app.auth.models import User
from app.calls.models import Call
from app.core.db.polls import Polls


async def test_checks_that_come_together_share_a_query_and_outlive_the_one_that_began_it(deployment):
    service = await deployment.start(worker=False)
    await service.admin.as_user().post("/v1/keys")
    db, queries = service.services.db, []
    polls = Polls(lambda query: queries.append(query) or db.read(query))

    asked = (User.id,), (Call.queued_at,), (User.created_at, Call.queued_at)
    first, *others = (asyncio.create_task(polls.lowest(*columns)) for columns in asked)
    await asyncio.sleep(0)
    first.cancel()

    oldest = await db.first(select(User).order_by(User.created_at))
    assert await asyncio.gather(*others) == [[None], [oldest.created_at, None]]
    assert len(queries) == 1
