import asyncio

from app.gateway import sessions
from tests.gateway.helpers import OLDER, Mcp, OAuthClient, first_text
from tests.support.databases import needs_postgres

CHANGES = [f"notifications/{kind}/list_changed" for kind in ("tools", "prompts", "resources")]


async def status_of(mcp):
    return (await mcp.post(mcp.message("ping"))).status_code


def same_session(mcp, user, path="/mcp"):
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


async def test_another_user_cannot_use_a_session(service, user, stranger, notes):
    mine, theirs = [
        each.with_key((await OAuthClient(service).sign_in(each))["access_token"]) for each in (user, stranger)
    ]
    mcp = await Mcp(mine, OLDER).begin()
    for other in (same_session(mcp, theirs), same_session(mcp, stranger), same_session(mcp, mine, "/mcp/notes")):
        assert await status_of(other) == 404
        for method in ("GET", "DELETE"):
            assert (await other.user.send(method, other.path, other.headers())).status_code == 404
    assert await status_of(mcp) == 200


async def test_delete_ends_a_session_and_its_stream(tools_user):
    mcp = await Mcp(tools_user, OLDER).begin()
    async with mcp.stream() as events:
        assert (await tools_user.send("DELETE", "/mcp", mcp.headers())).status_code == 204
        assert await events.next() is None
    assert await status_of(mcp) == 404


async def test_an_idle_session_ends_and_the_client_starts_again(service, tools_user):
    mcp, redis = await Mcp(tools_user, OLDER).begin(), service.services.redis.client
    [key] = await redis.keys(f"*{mcp.session}")
    await redis.expire(key, 100)
    assert await status_of(mcp) == 200
    assert 100 < await redis.ttl(key) <= sessions.IDLE_SECONDS
    await redis.expire(key, 0)
    assert await status_of(mcp) == 404
    assert await status_of(await Mcp(tools_user, OLDER).begin()) == 200


async def test_a_broken_reply_is_resumed_strictly_after_the_last_event(user, tools_user, vendor):
    numbers, params = await add_counting_tool(user, vendor)
    mcp = await Mcp(tools_user, OLDER).begin()
    async with mcp.stream(mcp.message("tools/call", params)) as events:
        await events.next()
    for number in (2, 3, None):
        numbers.put_nowait(number)
    async with mcp.stream(after=events.last_id) as rest:
        assert [(await rest.next())["params"]["progress"] for _ in range(2)] == [2, 3]
        assert first_text((await rest.next())["result"]) == "Counted."
        assert await rest.next() is None


async def test_resuming_from_a_trimmed_event_says_that_the_lists_changed(deployment, vendor):
    user = (await deployment.start(gateway_session_events=4)).admin.as_user()
    numbers, params = await add_counting_tool(user, vendor)
    mcp = await Mcp(user, OLDER).begin()
    await mcp.tool_names()
    async with mcp.stream() as events:
        while events.last_id is None:
            await events.block()
    for number in (2, 3, 4, None):
        numbers.put_nowait(number)
    await mcp.exchange("tools/call", params)
    async with mcp.stream(after=events.last_id) as events:
        assert [(await events.next())["method"] for _ in CHANGES] == CHANGES


async def test_a_pending_reply_can_be_resumed_until_it_is_trimmed_from_the_log(deployment, vendor):
    user = (await deployment.start(gateway_session_events=1)).admin.as_user()
    numbers, params = await add_counting_tool(user, vendor)
    mcp = await Mcp(user, OLDER).begin()
    async with mcp.stream(mcp.message("tools/call", params)) as events:
        await events.block()
        place = events.last_id
        await events.next()
    async with mcp.stream(after=place) as rest:
        numbers.put_nowait(None)
        assert first_text((await rest.until(None))["result"]) == "Counted."

    assert (await user.send("GET", "/mcp", mcp.headers() | {"last-event-id": place})).status_code == 410


async def test_a_user_logs_only_a_share_in_redis_and_still_gets_every_reply(deployment, vendor):
    service = await deployment.start(max_stream_bytes=150_000)
    vendor.add_tool("dump", lambda *_: "x" * 100_000, annotations={"readOnlyHint": True})

    async def logged_sizes(user):
        await user.connect(vendor.url)
        mcp = await Mcp(user, OLDER).begin()
        for _ in range(4):
            reply = await mcp.post(mcp.message("tools/call", {"name": "notes__dump"}), accept="text/event-stream")
            assert "x" * 100_000 in reply.text
        key = f"{service.services.namespace}:mcp:{mcp.headers()['mcp-session-id']}:log"
        return [len(event[b"data"]) for _, event in await service.services.redis.client.xrange(key)]

    for _ in range(2):
        # Two are logged if a period ends meanwhile.
        assert 1 <= sum(size > 100_000 for size in await logged_sizes(service.admin.as_user())) <= 2


@needs_postgres
async def test_a_session_spans_two_replicas_with_no_gap(deployment, vendor):
    here, there = [(await deployment.start()).admin.as_user("ada") for _ in range(2)]
    numbers, params = await add_counting_tool(here, vendor)
    one = await Mcp(here, OLDER, elicitation={}).begin()
    two = same_session(one, there)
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
        assert first_text((await events.next())["result"]) == "Counted."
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
        assert first_text((await events.until(None))["result"]) == "This."
