"""What a type checker makes of the client. `make check` checks this file, and fails if an ignore is not needed."""

from typing import assert_type

from deputize_client import AsyncDeputize, Deputize, types


def main_job(ada: Deputize) -> None:
    run = ada.runs.create(input="File an issue", agent="support")
    for event in ada.runs.stream(run.id):
        if event.type == "approval.requested":
            assert_type(event.data, types.ApprovalRequested)
            ada.approvals.approve(event.data.approval_id)
    assert_type(list(ada.calls.list()), list[types.CallPublic])


async def async_job(deputize: AsyncDeputize) -> None:
    async for call in deputize.user("ada").calls.list():
        assert_type(await deputize.calls.wait(call.id), types.CallPublic)


def mistakes(ada: Deputize) -> bool:
    ada.runs.create(agent="support")  # type: ignore[call-arg]
    ada.runs.create(input="Hi", budget={"turns": "3"})  # type: ignore[typeddict-item]
    return ada.runs.get("run_1").status == "complete"  # type: ignore[comparison-overlap]
