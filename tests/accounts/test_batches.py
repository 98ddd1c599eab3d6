"""A background job's batch is bounded in bytes, so that no one write holds up the others for long."""

from collections import Counter
from contextlib import contextmanager
from datetime import timedelta

import pytest
from sqlalchemy import event
from sqlmodel import select

from app.accounts.retention import Retention
from app.calls.models import Call
from app.core.db.transaction import Transaction
from app.core.ids import now
from tests.support.large import MB, store_calls

LARGE = {"text": "x" * MB}


@contextmanager
def calls_by_write():
    """Counts the calls that each write loads, updates or deletes."""
    counts = Counter()

    def on_load(tx, row):
        counts[tx] += isinstance(row, Call)

    def on_execute(execution):
        if (execution.is_update or execution.is_delete) and execution.statement.table.description == "calls":
            counts[execution.session] += (result := execution.invoke_statement()).rowcount
            return result
        return None

    listeners = {"loaded_as_persistent": on_load, "do_orm_execute": on_execute}
    for name, listener in listeners.items():
        event.listen(Transaction, name, listener)
    try:
        yield counts
    finally:
        for name, listener in listeners.items():
            event.remove(Transaction, name, listener)


@pytest.mark.parametrize("job", ["retention", "erasure", "withdrawal"])
async def test_large_calls_are_handled_a_few_at_a_time(deployment, job):
    service = await deployment.start(worker=False, result_retention_days=1)
    user, services, long_ago = service.admin.as_user(), service.services, now() - timedelta(days=2)
    key = await user.post("/v1/keys")
    ended = {"result": LARGE, "created_at": long_ago, "finished_at": long_ago}
    waiting = {"arguments": LARGE, "status": "awaiting_authorization", "finished_at": None, "key_id": key["id"]}
    await store_calls(service, user, 7, **ended if job == "retention" else waiting)
    with calls_by_write() as counts:
        if job == "retention":
            await Retention(services).run_once()
        elif job == "erasure":
            await service.admin.delete(f"/v1/users/{user.name}")
        else:
            await user.delete(f"/v1/keys/{key['id']}")
    assert max(counts.values()) == 2
    left = await services.db.all(select(Call))
    assert [(call.result, bool(call.finished_at)) for call in left] == ([] if job == "erasure" else [(None, True)] * 7)
