import asyncio
import json
import os
import subprocess
import sys

import pytest

from app.cli.api import Api, ApiError
from app.cli.local import FILE, LocalService
from tests.support.client import ADMIN_KEY
from tests.support.http import bind_loopback, url_of


def write_local_file(terminal, url, user="me", pid=None):
    terminal.data.mkdir(exist_ok=True)
    (terminal.data / FILE).write_text(LocalService(url, ADMIN_KEY, user, pid or os.getpid()).to_json())


async def test_a_local_service_is_found_with_no_settings(offline, service, user, notes):
    write_local_file(offline, service.url, user.name)
    assert [each["name"] for each in (await offline("connections", "--json")).json["data"]] == ["notes"]


async def test_a_local_key_is_not_sent_to_another_url(offline, service, vendor):
    write_local_file(offline, service.url)
    offline.export(DEPUTIZE_URL=vendor.origin)
    assert "DEPUTIZE_API_KEY" in (await offline("connections", expect=2)).err
    assert vendor.requests == []


async def test_a_local_key_is_not_sent_through_a_proxy(offline, service, vendor):
    write_local_file(offline, service.url)
    offline.export(http_proxy=vendor.origin, no_proxy="", NO_PROXY="")
    await offline("connections")
    assert vendor.requests == []


async def test_a_local_key_is_not_sent_once_its_service_has_stopped(offline, vendor):
    write_local_file(offline, vendor.origin)
    api = Api.find()
    write_local_file(offline, vendor.origin, pid=2**22 + 1)
    with pytest.raises(ApiError, match="has stopped"):
        api.get("/v1/me")
    assert vendor.requests == []


def test_a_command_can_refuse_the_local_key(offline, service):
    write_local_file(offline, service.url)
    with pytest.raises(ApiError) as refusal:
        Api.find(allow_local_key=False)
    assert refusal.value.code == "key_missing"
    offline.export(DEPUTIZE_API_KEY="their own")
    api = Api.find(allow_local_key=False)
    assert (api.url, api.key, api.user) == (service.url, "their own", None)


async def test_settings_come_from_a_dotenv_saved_on_windows(offline, service):
    lines = f"DEPUTIZE_URL={service.url}/\r\nDEPUTIZE_API_KEY={ADMIN_KEY}\r\nDEPUTIZE_USER=Zoë 山田\r\n"
    (offline.project / ".env").write_bytes(lines.encode("utf-16"))
    assert (await offline("keys", "create", "--json")).json["user"] == "Zoë 山田"


async def test_each_problem_is_one_line_that_names_the_fix(offline, service, vendor):
    with bind_loopback() as closed:
        for variables, fix in [
            ({}, "deputize serve"),
            ({"DEPUTIZE_URL": "localhost:1"}, "DEPUTIZE_URL must be"),
            ({"DEPUTIZE_URL": url_of(closed), "DEPUTIZE_API_KEY": "wrong"}, "Cannot reach"),
            ({"DEPUTIZE_URL": vendor.origin}, "did not answer as Deputize does"),
            ({"DEPUTIZE_URL": service.url}, "Check DEPUTIZE_API_KEY"),
            ({"DEPUTIZE_API_KEY": "clé"}, "Copy it again"),
            ({"DEPUTIZE_API_KEY": ADMIN_KEY}, "DEPUTIZE_USER"),
        ]:
            offline.export(**variables)
            result = await offline("run", "Go.", expect=2)
            assert fix in result.err
            assert (result.out, result.err.count("\n")) == ("", 1)


async def test_every_page_of_a_list_is_read(deputize, user):
    made = [(await user.post("/v1/keys"))["id"] for _ in range(3)]
    listed = await asyncio.to_thread(list, Api.find().pages("/v1/keys", limit=2))
    assert sorted(key["id"] for key in listed) == sorted(made)


def test_starting_the_command_imports_no_slow_library():
    program = (
        "import json, sys, app.cli.main, app.cli.discovery;app.cli.main.build(); print(json.dumps(list(sys.modules)))"
    )
    loaded = json.loads(subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout)
    assert not {"fastapi", "sqlalchemy", "starlette", "mcp", "httpx", "pydantic_core"} & set(loaded)
