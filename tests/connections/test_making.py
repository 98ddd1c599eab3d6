from app.connections import service as connections
from app.connections.line import open_line
from app.upstream.exchange import Request


async def test_an_open_server_is_connected_at_once(service, user, vendor):
    made = await user.connect(f"  {vendor.url}\n")
    assert (made["status"], made["url"], made["server"]) == ("connected", vendor.url, vendor.origin)
    me = await user.get("/v1/me")
    line = await open_line(service.rt, await connections.named(service.rt, me["id"], "notes"))
    assert (await line.send(Request("tools/list", {}, 5))).result["tools"]
    assert len(await user.list("/v1/connections")) == 1
    await user.delete(f"/v1/connections/{made['id']}")


async def test_oauth(service, user):
    from tests.vendor import Vendor
    from tests.vendor.oauth import OAuth, connect_with_consent, reconnect

    async with Vendor(auth=OAuth()) as vendor:
        made = await connect_with_consent(user, vendor)
        assert made["status"] == "connected"
        await reconnect(user, vendor, made)
        await user.post(f"/v1/connections/{made['id']}/refresh")
        await user.delete(f"/v1/connections/{made['id']}")
        assert vendor.auth.revocations
