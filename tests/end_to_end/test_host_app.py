import re

from examples.host_app import create_app
from tests.providers import Call, Say
from tests.support.client import http_client
from tests.support.http import bind_loopback, serving, url_of
from tests.support.waiting import until
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth


async def test_the_example_connects_its_user_runs_and_takes_an_approval_by_webhook(deployment, model):
    service, listener = await deployment.start(), bind_loopback()
    key = (await service.admin.post("/v1/keys", {"act_as_only": True}))["key"]
    secret = (await service.admin.post("/v1/webhooks", {"url": f"{url_of(listener)}/webhook"}))["secret"]
    model.script(Call("notes__write_note", {"key": "a", "text": "<b>hello</b>"}), Say("Saved."))
    async with (
        http_client(base_url=service.url, headers={"Authorization": f"Bearer {key}"}) as deputize,
        serving(create_app(deputize, secret), listener) as url,
        http_client(base_url=url, follow_redirects=True) as browser,
        http_client(base_url=url, follow_redirects=True) as other,
        Vendor(auth=OAuth()) as vendor,
    ):

        async def home_shows(pattern):
            return re.search(pattern, (await browser.get("/")).text)

        await browser.post("/sign-in", data={"name": "Zoë "})
        await other.post("/sign-in", data={"name": "second"})
        assert "notes · connected" in (await browser.post("/connect", data={"name": "notes", "url": vendor.url})).text
        await browser.post("/runs", data={"task": "Save a note."})
        approve = (await until(lambda: home_shows(r"&lt;b&gt;hello.*?(/approvals/\w+/approve)")))[1]

        assert (await other.post(approve)).status_code == 404
        assert (await other.post("/webhook", json={"type": "approval.requested"})).status_code == 400
        await browser.post(approve)

        await until(lambda: home_shows(r"completed · Saved\. · USD 0\.\d+"))
        assert vendor.notes == {"a": "<b>hello</b>"}
