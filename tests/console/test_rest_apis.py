import base64

import pytest
from playwright.async_api import expect

from tests.rest_apis.api import list_api, notes_api

pytestmark = pytest.mark.browser


async def test_the_connect_form_asks_for_what_each_api_takes(visitor, admin, user):
    def key(place, name):
        return {"type": "apiKey", "in": place, "name": name}

    async with notes_api() as api:
        machine = {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": f"{api.origin}/token"}}}
        cases = [
            ({"a": key("query", "key")}, {"API key": "one"}),
            ({"a": key("query", "app"), "b": key("header", "X-User")}, {"app": "two", "X-User": "ada"}),
            ({"a": {"type": "http", "scheme": "basic"}}, {"User name": "ada", "Password": "three"}),
            ({"a": machine}, {"Client ID": "mine", "Client secret": "four"}),
        ]
        for schemes, typed in cases:
            api.secure(**schemes)
            name = (await list_api(admin, api))["name"]
            page = await visitor.open("/connections")
            await page.get_by_role("button", name="Connect a server").first.click()
            await page.get_by_role("radio", name=name).check()
            for label, text in typed.items():
                await page.get_by_role("dialog").get_by_label(label, exact=True).fill(text)
            await page.keyboard.press("Enter")
            await expect(page.get_by_role("button", name="Try whoami")).to_be_visible()
            await user.call(f"{name}.whoami")
            await admin.delete(f"/v1/servers/{name}?force=true")

    assert [
        (each.url.query, each.headers.get("x-user"), each.headers.get("authorization")) for each in api.requests
    ] == [
        ("key=one", None, None),
        ("app=two", "ada", None),
        ("", None, f"Basic {base64.b64encode(b'ada:three').decode()}"),
        ("", None, "Bearer token-number-1"),
    ]
