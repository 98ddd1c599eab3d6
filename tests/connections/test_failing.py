from tests.vendor import Vendor


async def test_the_failing_filter_finds_a_connection_whose_server_is_gone(user, vendor):
    healthy = await user.connect(vendor.url)
    async with Vendor() as other:
        broken = await user.connect(other.url, name="gone")
        await user.call("gone.read_note", {"key": "k"})
    await user.call("gone.read_note", {"key": "k"})

    found = [await user.list("/v1/connections", failing=failing) for failing in (True, False)]

    assert [[(each["id"], each["health"]) for each in page] for page in found] == [
        [(broken["id"], "server_failing")],
        [(healthy["id"], "ok")],
    ]
