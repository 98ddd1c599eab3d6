import asyncio
import os
import signal
from datetime import UTC, datetime

import pytest
from sqlalchemy import select
from sqlmodel import SQLModel

from app.core.settings import Settings
from app.main import open_storage
from tests.interop.servers import protected_notes
from tests.providers import KEY
from tests.support import main_job
from tests.support.client import ADMIN_KEY
from tests.support.deployment import new_deployment
from tests.support.http import free_port
from tests.vendor import RequireHeaders, Vendor


async def outlive_token(user, connection):
    expires_at = datetime.fromisoformat((await user.get(f"/v1/connections/{connection['id']}"))["expires_at"])
    await asyncio.sleep((expires_at - datetime.now(UTC)).total_seconds())


async def everything_stored(deployment):
    def dump(session):
        return repr([session.connection().execute(select(table)).all() for table in SQLModel.metadata.sorted_tables])

    async with open_storage(Settings.load(deployment.environ)) as services:
        rows = await services.db.scan(dump)
    return rows.encode() + b"".join(path.read_bytes() for path in deployment.folder.rglob("deputize.db*"))


async def test_connect_read_wait_restart_approve_finish_and_no_secret_shows(deployment, model):
    port, responses = free_port(), []

    async def start():
        service = await deployment.spawn(port=port, log_level="debug")

        async def keep(response):
            if "event-stream" not in response.headers.get("content-type", ""):
                responses.append(await response.aread() + repr(response.headers.raw).encode())

        service.admin.http.event_hooks["response"].append(keep)
        return service, service.admin.as_user("owner")

    static = "a-static-secret-for-one-server"
    async with (
        protected_notes(access_token_seconds=3) as notes,
        Vendor(auth=RequireHeaders({"X-Key": static})) as keyed,
    ):
        service, user = await start()
        connection = await main_job.connect(user, notes)
        await user.connect(keyed.url, "keyed", auth={"type": "headers", "headers": {"X-Key": static}})
        run = await main_job.run_until_the_write(user, notes, model)

        await service.kill(signal.SIGKILL)
        service, user = await start()
        await outlive_token(user, connection)
        await main_job.approve_and_finish(user, notes, run)

        assert set(await notes.refreshes()) == {"ok"}
        for path, operations in (await user.get("/openapi.json"))["paths"].items():
            if "get" in operations and not path.endswith("/events"):
                await service.admin.send("GET", path.replace("{id}", connection["id"]))
        responses.append(repr(await user.events(run)).encode())
        await user.delete(f"/v1/connections/{connection['id']}")
        assert "grant_revoked" in [entry["event"] for entry in await notes.token_log()]
        secrets = [*await notes.issued_tokens(), static, ADMIN_KEY, KEY]

    stored = await everything_stored(deployment)
    assert await service.kill(signal.SIGTERM) == 0
    places = {
        "the database": stored,
        "the log": service.log.read_bytes(),
        "a response": b"".join(responses),
        "a prompt": repr([request.body for request in model.requests]).encode(),
    }
    assert len(secrets) >= 7
    assert all(run["id"].encode() in places[name] for name in ("the database", "the log", "a response"))
    assert [name for name, text in places.items() for secret in secrets if secret.encode() in text] == []
    assert b"Traceback" not in places["the log"]


@pytest.mark.live
@pytest.mark.timeout(1200)
async def test_the_main_job_on_a_real_model(tmp_path):
    if not os.environ.get("DEPUTIZE_DEFAULT_MODEL"):
        pytest.fail("Name a model in DEPUTIZE_DEFAULT_MODEL, and set its provider's variables.")
    ours = ("DEPUTIZE_DEFAULT_MODEL", "OPENAI_", "ANTHROPIC_", "GOOGLE_", "GEMINI_")
    real = {name: value for name, value in os.environ.items() if name.startswith(ours)}

    async def settled(user, run):
        while (run := await user.settled(run))["status"] in ("queued", "running"):
            pass
        print(f"\n{run['status']}: {run['output'] or run['error'] or run['waiting_on']}\n{run['usage']}")
        return run

    async with new_deployment(tmp_path, real) as deployment, protected_notes() as notes:
        port, settings = free_port(), {"model_settings": {"max_tokens": 2000}, "budget": {"turns": 6}}
        service = await deployment.spawn(port=port)
        user = service.admin.as_user("owner")
        await main_job.connect(user, notes)
        run = await settled(user, await user.start("What does my note named welcome say?", **settings))
        assert run["status"] == "completed"
        assert [call["tool"] for call in await user.list("/v1/calls", status="succeeded")][-1:] == ["notes.read_note"]
        task = 'Now write a note named reply with the text "hello".'
        run = await settled(user, await user.start(task, session_id=run["session_id"], **settings))
        assert (run["status"], await notes.writes()) == ("awaiting_approval", [])

        await service.kill()
        user = (await deployment.spawn(port=port)).admin.as_user("owner")
        await user.approve(run["waiting_on"][0]["approval_id"])
        run = await settled(user, run)

        assert (run["status"], len(await notes.writes())) == ("completed", 1)
        assert run["usage"]["input_tokens"] + run["usage"]["cache_read_tokens"] > 0
