"""The whole service behind an egress proxy."""

from starlette.responses import JSONResponse, Response

from tests.gateway.helpers import REDIRECT_URI, OAuthClient
from tests.providers import Call, Say
from tests.support.egress_proxies import LOOPBACK_TOO, ImitatedProxy
from tests.support.http import bind_loopback, serving, url_of
from tests.support.waiting import until
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth, connect_with_consent


async def test_oauth_tools_models_hooks_and_webhooks_all_go_through_the_proxy(deployment, model):
    async with ImitatedProxy().running() as proxy, Vendor(auth=OAuth()) as vendor, serving(Response("{}")) as other:
        deployment.environ |= {"http_proxy": proxy.url} | LOOPBACK_TOO
        config = f'[[hooks.before_tool]]\nurl = "{other}/hook"\nsecret = "whsec_{"A" * 32}"'
        async with deployment.running(config=config) as service:
            user = service.admin.as_user()
            await service.admin.post("/v1/webhooks", {"url": f"{other}/events"})
            await connect_with_consent(user, vendor)
            model.script(Call("notes__read_note", {"key": "a"}), Say("Done."))
            assert (await user.run())["status"] == "completed"
            await until(lambda: f"POST {other}/events" in proxy.lines)

            proxy.answer = b"HTTP/1.1 407 Who\r\n\r\n"
            step = (await user.post("/v1/servers/inspect", {"url": vendor.url}))["steps"][-1]
            assert (step["name"], step["status"], step["setting"]) == ("handshake", "failed", "http_proxy")

    assert {f"POST {other}/hook", f"POST {vendor.origin}/register", f"POST {vendor.origin}/token"} <= set(proxy.lines)
    assert sum(model.url in line for line in proxy.lines) == 2
    assert [seen.path for seen in vendor.requests if "proxy-authorization" not in seen.headers] == ["/authorize"]


async def test_a_gateway_clients_metadata_document_is_fetched_through_the_proxy(deployment):
    listener = bind_loopback()
    url = f"{url_of(listener)}/client.json"
    document = JSONResponse({"client_id": url, "client_name": "Published", "redirect_uris": [REDIRECT_URI]})
    async with ImitatedProxy().running() as proxy, serving(document, listener):
        deployment.environ |= {"http_proxy": proxy.url} | LOOPBACK_TOO
        async with deployment.running(worker=False) as service:
            await OAuthClient(service, url).sign_in(user := service.admin.as_user())

            assert [each["client_name"] for each in await user.list("/v1/gateway/clients")] == ["Published"]
    assert set(proxy.lines) == {f"GET {url}"}
