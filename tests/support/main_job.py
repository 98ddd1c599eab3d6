"""The steps of the main job, as a host application takes them."""

from urllib.parse import parse_qsl, urlsplit

from tests.providers import Call, Say

RETURN_URL = "http://127.0.0.1/connected"
SCRIPT = (Call("notes__read_note"), Call("notes__write_note", {"text": "hello"}), Say("Saved."))


async def connect(user, notes, name="notes"):
    """Connects tests.interop's protected server through its real sign-in and consent pages."""
    connection = await user.connect(f"  {notes.url}\n", name, return_url=RETURN_URL)
    assert connection["status"] == "pending"
    return await consent(user, notes, connection)


async def consent(user, notes, connection):
    callback = await user.http.get(await notes.consent(connection["authorize_url"], login=user.name))
    returned = dict(parse_qsl(urlsplit(callback.headers["location"]).query))
    connection = await user.post(
        f"/v1/connections/{returned['connection_id']}/complete", {"ticket": returned["ticket"]}
    )
    assert connection["status"] == "connected"
    return connection


async def run_until_the_write(user, notes, model):
    model.script(*SCRIPT)
    run = await user.run()
    assert run["status"] == "awaiting_approval", run
    assert [call["status"] for call in await user.list("/v1/calls")] == ["awaiting_approval", "succeeded"]
    assert [write for write in await notes.writes() if write["login"] == user.name] == []
    return run


async def approve_and_finish(user, notes, run):
    [approval] = await user.list("/v1/approvals", status="pending")
    await user.approve(approval["id"])
    run = await user.settled(run)
    assert (run["status"], run["output"]) == ("completed", "Saved."), run
    assert [write["text"] for write in await notes.writes() if write["login"] == user.name] == ["hello"]
    assert float(run["usage"]["cost_usd"]) > 0
    assert (await user.get("/v1/usage"))["total"] == run["usage"]
    return run
