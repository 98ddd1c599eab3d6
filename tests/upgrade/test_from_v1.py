"""What users stored with version 1 opens whole, and goes on. record.py shows what that database holds."""

from urllib.parse import urlsplit

import pytest

from tests.support.obedient_model import orders

pytestmark = pytest.mark.empty_database

DEPENDS_ON_TODAY = {f"quotas[].{field}" for field in ("used", "remaining", "period_start", "resets_at")}


def written(vendor):
    return [(call.arguments["key"], call.arguments["text"]) for call in vendor.calls if call.name == "write_note"]


def differences(before, after, path=""):
    """Where `after` lacks or changes something of `before`. New fields and new rows are no difference."""
    if isinstance(before, dict) and isinstance(after, dict):
        return [found for key in before for found in differences(before[key], after.get(key), f"{path}.{key}")]
    if before and isinstance(before, list) and all(isinstance(row, dict) and "id" in row for row in before):
        rows = {row["id"]: row for row in after}
        return [found for row in before for found in differences(row, rows.get(row["id"]), f"{path}[]")]
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        return [found for old, new in zip(before, after, strict=True) for found in differences(old, new, f"{path}[]")]
    return [] if before == after else [(path, before, after)]


async def test_everything_reads_as_it_did(v1):
    admin = (await v1.start(worker=False)).admin
    changed = []
    for name, replies in v1.manifest["replies"].items():
        client = admin if name == "admin" else admin.as_user(name)
        for path, before in replies.items():
            changed += differences(before, await client.list(f"/v1/{path}"), path)
    masked = [(path, urlsplit(after).path) for path, _, after in changed if path.endswith(".url")]
    assert sorted(masked) == [("connections[].url", "/s/***/mcp"), ("webhooks[].url", "/hooks/***/***/***")]
    changed = [change for change in changed if not change[0].endswith(".url")]
    assert [change for change in changed if change[0] not in DEPENDS_ON_TODAY] == []


async def test_keys_files_cursors_and_the_ledger_still_work(v1):
    admin = (await v1.start()).admin
    ada = admin.with_key(v1.manifest["key"])
    session = (await ada.get(f"/v1/runs/{v1.manifest['ids']['ada scribe memory']}"))["session_id"]
    assert (await ada.send("GET", f"/v1/sessions/{session}/files/plan.txt")).text == "Step one."
    by_activity = await ada.list("/v1/sessions", order="updated")
    assert by_activity == sorted(await ada.list("/v1/sessions"), key=lambda each: each["updated_at"], reverse=True)
    [*_, last] = await ada.list(f"/v1/sessions/{session}/messages", order="asc")
    found = await ada.list("/v1/sessions", q=last["content"][0]["text"][:100])
    assert [each["snippet"]["position"] for each in found if each["id"] == session] == [last["position"]]

    call = await ada.call("notes.read_note", {"key": "any"})
    assert call["status"] == "succeeded"
    assert len(v1.vendors.notes.auth.refreshes) == 1
    records = await admin.list("/v1/usage/records", cursor=v1.manifest["feed_cursor"])
    assert [record["call_id"] for record in records if record["user"] == "ada"] == [call["id"]]
    verdict = await admin.post("/v1/ledger/verify", {"checkpoint": v1.manifest["checkpoint"]})
    assert verdict["intact"], verdict


async def test_waiting_work_goes_on_and_repeats_no_write(v1):
    ada, ids = (await v1.start()).admin.as_user("ada"), v1.manifest["ids"]
    for approval in await ada.list("/v1/approvals", status="pending"):
        await ada.approve(approval["id"])
    [question] = (await ada.get(f"/v1/runs/{ids['waiting question']}"))["waiting_on"]
    await ada.post(f"/v1/calls/{question['call_id']}/input", {"action": "accept", "content": {"answer": "blue"}})

    ended = {name: await ada.finished({"id": id}) for name, id in ids.items() if name.startswith("waiting")}
    assert {work["status"] for work in ended.values()} == {"completed", "succeeded"}
    assert "42" in ended["waiting program"]["output"]
    assert "blue" in ended["waiting question"]["output"]
    assert sorted(written(v1.vendors.notes)) == [
        ("call", "hello"),
        ("child", "hello"),
        ("program", "after the wait: 42"),
        ("run", "hello"),
    ]
    assert written(v1.vendors.files) == [("later", "hello")]


async def test_a_session_goes_on_with_its_transcript_and_memory(v1, model):
    ada = (await v1.start()).admin.as_user("ada")
    session = (await ada.get(f"/v1/runs/{v1.manifest['ids']['ada scribe memory']}"))["session_id"]
    assert (await ada.run(orders(), agent="scribe", session_id=session))["status"] == "completed"
    [request] = [request for request in model.requests if "You keep notes." in request.instructions]
    assert "Ada likes tea." in request.instructions
    assert request.tool_results == ["Remembered."]
