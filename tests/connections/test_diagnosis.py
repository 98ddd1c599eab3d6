from contextlib import aclosing

import pytest

from app.connections.diagnosis import inspect
from app.connections.listed_servers import ServerList
from app.core.config import Config
from app.core.deps import BaseServices
from app.core.outbound import Outbound
from app.core.settings import Settings


async def test_a_working_server_passes_every_step_and_nothing_is_registered(user, oauth_vendor):
    report = await user.post("/v1/servers/inspect", {"url": f"{oauth_vendor.url}?key=hunter2"})
    names = ["address", "handshake", "resource_metadata", "provider_metadata", "pkce", "client"]
    assert [(step["name"], step["status"]) for step in report["steps"]] == [(name, "ok") for name in names]
    assert (report["ok"], report["auth"], report["client"]) == (True, "oauth", "dynamic")
    assert (oauth_vendor.auth.registrations, "hunter2" in repr(report)) == ([], False)
    await user.connect(oauth_vendor.url)
    assert oauth_vendor.auth.registrations[0]["redirect_uris"] == [report["redirect_uri"]]


@pytest.mark.parametrize(
    ("quirks", "step", "setting"),
    [
        ({"resource_metadata": {"resource": "https://a.example"}}, "resource_metadata", "resource"),
        ({"metadata": {"issuer": "https://a.example"}}, "provider_metadata", "accept_issuer"),
        ({"metadata_at": None}, "provider_metadata", "issuer"),
        ({"metadata": {"code_challenge_methods_supported": None}}, "pkce", "assume_pkce"),
        ({"registers": False}, "client", "client_id"),
    ],
)
async def test_the_step_that_fails_names_the_setting_that_would_help(user, start_oauth_vendor, quirks, step, setting):
    report = await user.post("/v1/servers/inspect", {"url": (await start_oauth_vendor(**quirks)).url})
    last = report["steps"][-1]
    assert (report["ok"], last["name"], last["status"], last["setting"]) == (False, step, "failed", setting)
    assert bool(last["attempts"]) == step.endswith("metadata")


async def diagnose_offline(url, allow_hosts):
    async with aclosing(Outbound(allow_hosts)) as outbound:
        return await inspect(BaseServices(Settings(), Config(), outbound), ServerList.of_file(Config()), url)


async def test_diagnosis_needs_no_service_and_passes_the_guard(vendor):
    blocked = await diagnose_offline(vendor.url, [])
    assert (blocked.ok, blocked.steps[-1].setting, vendor.requests) == (False, "DEPUTIZE_ALLOW_HOSTS", [])
    allowed = await diagnose_offline(vendor.url, ["127.0.0.1"])
    assert (allowed.ok, allowed.auth, allowed.dialect) == (True, "none", "http/2026-07-28")
