import time

from app.auth import recent
from app.runs import streams


async def test_another_replica_shuts_a_caller_out_once_its_short_memory_ends(deployment, monkeypatch):
    here, there = [(await deployment.start(worker=False)).admin for _ in range(2)]
    # The memory's clock stands still, so only our moving it can end an entry.
    clock = [time.monotonic()]
    for module in ("app.auth.recent", "app.auth.service"):
        monkeypatch.setattr(f"{module}.monotonic", lambda: clock[0])
    key, disabled = await here.as_user().post("/v1/keys"), there.as_user()
    holder = there.with_key(key["key"])
    await holder.get("/v1/me")
    await disabled.get("/v1/me")

    await here.delete(f"/v1/keys/{key['id']}")
    await here.patch(f"/v1/users/{disabled.name}", {"disabled": True})

    await here.with_key(key["key"]).get("/v1/me", expect=401)
    await here.as_user(disabled.name).get("/v1/me", expect=403)
    clock[0] += recent.SECONDS / 2
    await holder.get("/v1/me")  # Use does not renew the memory.
    clock[0] += recent.SECONDS / 2 + 0.001
    await holder.get("/v1/me", expect=401)
    await disabled.get("/v1/me", expect=403)
    assert recent.SECONDS + streams._LOOK_AGAIN_SECONDS <= 5


async def test_a_stream_on_another_replica_ends_when_its_key_is_revoked(deployment):
    here, there = [(await deployment.start(worker=False)).admin for _ in range(2)]
    key = await here.as_user().post("/v1/keys")
    async with there.with_key(key["key"]).stream("/v1/events") as events:
        await here.delete(f"/v1/keys/{key['id']}")
        assert [event async for event in events] == []
