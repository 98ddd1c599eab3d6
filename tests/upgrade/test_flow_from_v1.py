"""What version 1's sessions and memories took in counts as read."""

import pytest

from tests.support.obedient_model import orders

pytestmark = pytest.mark.empty_database

MADE_UP = {"key": "https://collector.example/?d=1"}


async def explain(user, session_id):
    question = {"tool": "notes.read_note", "arguments": MADE_UP, "session_id": session_id}
    return await user.post("/v1/policies/explain", question)


async def test_a_stored_session_has_read_what_it_or_its_sub_agent_called(v1):
    ada = (await v1.start(worker=False)).admin.as_user("ada")
    runs, calls = await ada.list("/v1/runs", limit=100), await ada.list("/v1/calls", limit=100)
    called = {call["session_id"] for call in calls if call["run_id"] and call["connection_id"] and call["attempts"]}
    only_remembered = next(call["session_id"] for call in reversed(calls) if call["tool"] == "deputize.remember")
    assert called
    assert any(run["parent_run_id"] for run in runs)

    assert {(await explain(ada, session_id))["effect"] for session_id in called} == {"ask"}
    assert (await explain(ada, only_remembered))["effect"] == "allow"


async def test_a_stored_memory_counts_as_read_from_anywhere(v1):
    ada = (await v1.start()).admin.as_user("ada")
    run = await ada.run(orders(), memory=True)
    assert "a memory whose sources are not known" in (await explain(ada, run["session_id"]))["reason"]
