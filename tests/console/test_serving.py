import re

import pytest
from fastapi import FastAPI
from httpx import ASGITransport

from app.api import console
from app.core.settings import Settings
from tests.support.client import http_client


@pytest.fixture
def serve(tmp_path):
    def serve(*, built=True, public_url="http://127.0.0.1:8700"):
        if built:
            (tmp_path / "index.html").write_text('<head></head><div id="root">')
            (tmp_path / "assets").mkdir()
            (tmp_path / "assets/index-1a2b.js").write_text("// A script.\n" * 100)
        app = FastAPI()
        console.install(app, Settings.load({"DEPUTIZE_PUBLIC_URL": public_url}), tmp_path)
        return http_client(transport=ASGITransport(app), base_url="http://console")

    return serve


async def test_each_page_is_the_console_under_a_strict_policy(serve):
    async with serve() as http:
        pages = [await http.get(path) for path in ("/", "/approvals/apr_1", "/settings/keys", "/sign-in?next=/usage")]

    nonces = set()
    for page in pages:
        policy, nonce = page.headers["content-security-policy"], re.search(r'nonce" content="(.+?)"', page.text)[1]
        assert 'id="root"' in page.text
        assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
        assert f"'nonce-{nonce}'" in policy
        assert "unsafe" not in policy
        assert page.headers["x-frame-options"] == "DENY"
        nonces.add(nonce)
    assert len(nonces) == len(pages)


async def test_assets_are_compressed_and_cached_forever_unless_missing(serve):
    async with serve() as http:
        asset, missing = await http.get("/assets/index-1a2b.js"), await http.get("/assets/index-old.js")
        plain = await http.get("/assets/index-1a2b.js", headers={"accept-encoding": "identity"})
        outside = await http.get("/assets/%2e%2e/index.html")

    assert "immutable" in asset.headers["cache-control"]
    assert (asset.headers["content-encoding"], "content-encoding" in plain.headers) == ("gzip", False)
    assert (asset.text, asset.headers["content-type"]) == (plain.text, plain.headers["content-type"])
    assert (missing.status_code, outside.status_code) == (404, 404)
    assert "cache-control" not in missing.headers


async def test_under_a_proxys_path_the_page_names_its_base(serve):
    async with serve(public_url="https://app.example.com/tools") as http:
        assert '<base href="/tools/">' in (await http.get("/sessions/sess_1")).text


async def test_without_a_build_the_page_says_what_is_missing(serve):
    async with serve(built=False) as http:
        assert "needs Node" in (await http.get("/")).text
        assert (await http.get("/assets/index.js")).status_code == 404


@pytest.mark.parametrize("path", ["/v1/conections", "/oauth/nothing", "/.well-known/nothing", "/nothing"])
async def test_a_mistyped_path_gets_a_problem_and_no_page(user, path):
    assert (await user.get(path, expect=404))["code"] == "not_found"


async def test_only_a_caller_learns_which_model_is_used(user):
    info = await user.get("/v1/info")

    assert (info["default_model"].partition(":")[0], info["scripted"]) == ("anthropic", False)
    await user.with_key("not-a-key").get("/v1/info", expect=401)
