import asyncio

from app.gateway import sessions
from tests.gateway.aids import OLDER, Mcp, OAuthClient, said
from tests.support.databases import needs_postgres

CHANGES = [f"notifications/{kind}/list_changed" for kind in ("tools", "prompts", "resources")]


async def status_of(mcp):
    return (await mcp.post(mcp.message("ping"))).status_code


def sharing(mcp, user, path="/mcp"):
    other = Mcp(user, OLDER, path)
    other.session = mcp.session
    return other


async def add_counting_tool(user, vendor):
    """It reports progress for each number put on the queue, until None."""
    numbers = asyncio.Queue()

    async def count(arguments, ctx):
        while (number := await numbers.get()) is not None:
            await ctx.progress(number)
        return "Counted."

    vendor.add_tool("count", count, annotations={"readOnlyHint": True})
    await user.connect(vendor.url)
    numbers.put_nowait(1)
    return numbers, {"name": "notes__count", "_meta": {"progressToken": "p"}}


async def test_a_session_is_out_of_reach_of_another_user(service, user, stranger, notes):
    mine, theirs = [
        each.with_key((await OAuthClient(service).sign_in(each))["access_token"]) for each in (user, stranger)
    ]
    mcp = await Mcp(mine, OLDER).begin()
    for other in (sharing(mcp, theirs), sharing(mcp, stranger), sharing(mcp, mine, "/mcp/notes")):
        assert await status_of(other) == 404
        for method in ("GET", "DELETE"):
            assert (await other.user.send(method, other.path, other.headers())).status_code == 404
    assert await status_of(mcp) == 200


async def test_delete_ends_a_session_and_its_stream(holder):
    mcp = await Mcp(holder, OLDER).begin()
    async with mcp.stream() as events:
        assert (await holder.send("DELETE", "/mcp", mcp.headers())).status_code == 204
        assert await events.next() is None
    assert await status_of(mcp) == 404


async def test_an_idle_session_ends_and_the_client_starts_again(service, holder):
    mcp, redis = await Mcp(holder, OLDER).begin(), service.rt.redis.client
    [key] = await redis.keys(f"*{mcp.session}")
    await redis.expire(key, 100)
    assert await status_of(mcp) == 200
    assert 100 < await redis.ttl(key) <= sessions.IDLE_SECONDS
    await redis.expire(key, 0)
    assert await status_of(mcp) == 404
    assert await status_of(await Mcp(holder, OLDER).begin()) == 200


async def test_a_broken_reply_is_resumed_strictly_after_the_last_event(user, holder, vendor):
    numbers, params = await add_counting_tool(user, vendor)
    mcp = await Mcp(holder, OLDER).begin()
    async with mcp.stream(mcp.message("tools/call", params)) as events:
        await events.next()
    for number in (2, 3, None):
        numbers.put_nowait(number)
    async with mcp.stream(after=events.last_id) as rest:
        assert [(await rest.next())["params"]["progress"] for _ in range(2)] == [2, 3]
        assert said((await rest.next())["result"]) == "Counted."
        assert await rest.next() is None


async def test_a_client_whose_place_has_left_the_log_is_told_that_the_lists_changed(user, holder, vendor, monkeypatch):
    monkeypatch.setattr(sessions, "LOG_EVENTS", 4)
    numbers, params = await add_counting_tool(user, vendor)
    mcp = await Mcp(holder, OLDER).begin()
    await mcp.tool_names()
    async with mcp.stream() as events:
        while events.last_id is None:
            await events.block()
    for number in (2, 3, 4, None):
        numbers.put_nowait(number)
    await mcp.exchange("tools/call", params)
    async with mcp.stream(after=events.last_id) as events:
        assert [(await events.next())["method"] for _ in CHANGES] == CHANGES


async def test_a_reply_is_waited_for_past_the_logs_end_until_it_has_left_too(user, holder, vendor, monkeypatch):
    monkeypatch.setattr(sessions, "LOG_EVENTS", 1)
    numbers, params = await add_counting_tool(user, vendor)
    mcp = await Mcp(holder, OLDER).begin()
    async with mcp.stream(mcp.message("tools/call", params)) as events:
        await events.block()
        place = events.last_id
        await events.next()
    async with mcp.stream(after=place) as rest:
        numbers.put_nowait(None)
        assert said((await rest.until(None))["result"]) == "Counted."

    assert (await holder.send("GET", "/mcp", mcp.headers() | {"last-event-id": place})).status_code == 410


@needs_postgres
async def test_a_session_spans_two_replicas_with_no_gap(deployment, vendor):
    here, there = [(await deployment.start()).admin.as_user("ada") for _ in range(2)]
    numbers, params = await add_counting_tool(here, vendor)
    one = await Mcp(here, OLDER, elicitation={}).begin()
    two = sharing(one, there)
    assert await two.tool_names() == await one.tool_names()

    async with two.stream(two.message("tools/call", params)) as events:
        heard = [await events.next()]
    for number, replica in zip(range(2, 8, 2), (one, two, one), strict=True):
        numbers.put_nowait(number)
        async with replica.stream(after=events.last_id) as events:
            numbers.put_nowait(number + 1)
            heard += [await events.next(), await events.next()]
    numbers.put_nowait(None)
    async with two.stream(after=events.last_id) as events:
        assert said((await events.next())["result"]) == "Counted."
    assert [message["params"]["progress"] for message in heard] == list(range(1, 8))

    async with one.stream() as events:
        while events.last_id is None:
            await events.block()
    await there.post("/v1/policies", {"tool": "notes.count", "effect": "deny"})
    async with two.stream(after=events.last_id) as events:
        assert (await events.next())["method"] == CHANGES[0]

    async def ask(arguments, ctx):
        return (await ctx.elicit("Which?"))["content"]["answer"]

    vendor.add_tool("ask", ask, annotations={"readOnlyHint": True})
    async with one.stream(one.message("tools/call", {"name": "notes__ask"})) as events:
        answer = {"action": "accept", "content": {"answer": "This."}}
        await two.post({"jsonrpc": "2.0", "id": (await events.until("elicitation/create"))["id"], "result": answer})
        assert said((await events.until(None))["result"]) == "This."
