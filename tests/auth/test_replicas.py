import time

from app.auth.principal import CACHE_SECONDS
from app.core.watcher import ROUND_SECONDS, STREAM_ROUNDS
from tests.support.databases import needs_postgres
from tests.support.waiting import until


async def test_another_replica_shuts_a_caller_out_once_its_cache_expires(deployment, monkeypatch):
    # They share no Redis, so the message that would end the cached entry at once never arrives.
    here, there = [(await deployment.start(worker=False, redis_url="")).admin for _ in range(2)]
    # The cache's clock stands still, so an entry expires only when the test moves it.
    clock = [time.monotonic()]
    for module in ("app.auth.principal", "app.auth.service"):
        monkeypatch.setattr(f"{module}.monotonic", lambda: clock[0])
    key, disabled = await here.as_user().post("/v1/keys"), there.as_user()
    holder = there.with_key(key["key"])
    await holder.get("/v1/me")
    await disabled.get("/v1/me")

    await here.delete(f"/v1/keys/{key['id']}")
    await here.patch(f"/v1/users/{disabled.name}", {"disabled": True})

    await here.with_key(key["key"]).get("/v1/me", expect=401)
    await here.as_user(disabled.name).get("/v1/me", expect=403)
    clock[0] += CACHE_SECONDS / 2
    await holder.get("/v1/me")  # Use does not renew the memory.
    clock[0] += CACHE_SECONDS / 2 + 0.001
    await holder.get("/v1/me", expect=401)
    await disabled.get("/v1/me", expect=403)
    assert CACHE_SECONDS + STREAM_ROUNDS * ROUND_SECONDS <= 5


async def test_a_stream_on_another_replica_ends_when_its_key_is_revoked(deployment):
    here, there = [(await deployment.start(worker=False)).admin for _ in range(2)]
    key = await here.as_user().post("/v1/keys")
    async with there.with_key(key["key"]).stream("/v1/events") as events:
        await here.delete(f"/v1/keys/{key['id']}")
        assert [event async for event in events] == []


@needs_postgres
async def test_with_a_shared_redis_a_revoked_key_stops_before_the_cache_expires(deployment, monkeypatch):
    here, there = [(await deployment.start(worker=False)).admin for _ in range(2)]
    stopped = time.monotonic()
    for module in ("app.auth.principal", "app.auth.service"):
        monkeypatch.setattr(f"{module}.monotonic", lambda: stopped)
    key = await here.as_user().post("/v1/keys")
    holder = there.with_key(key["key"])
    await holder.get("/v1/me")

    await here.delete(f"/v1/keys/{key['id']}")

    async def is_refused():
        return (await holder.send("GET", "/v1/me")).status_code == 401

    await until(is_refused)
