import pytest

from app.cli.api import proxy_for
from app.cli.stdio_relay import Relay
from app.core.errors import SetupError
from tests.cli.test_admin import run_doctor
from tests.support.client import ADMIN_KEY
from tests.support.egress_proxies import PASSWORD, ImitatedProxy, real_proxy
from tests.support.http import free_port


async def test_doctor_shows_the_proxy_without_its_password_and_names_its_refusal(offline):
    async with ImitatedProxy().running() as proxy:
        offline.export(HTTPS_PROXY=proxy.url, DEPUTIZE_ALLOW_HOSTS="tools.test")
        assert f"through http://127.0.0.1:{proxy.port} (HTTPS_PROXY)" in (await run_doctor(offline, 0))["egress"]
        proxy.answer = b"HTTP/1.1 403 Forbidden\r\n\r\n"
        shown = (await offline("doctor", "https://tools.test/mcp", "--json", expect=1)).json["steps"][-1]
    assert "the egress proxy in HTTPS_PROXY does not allow this destination" in shown["detail"]
    offline.export(HTTPS_PROXY=f"http://ada:{PASSWORD}@127.0.0.1:{free_port()}")
    found = (await run_doctor(offline, 1))["egress"]
    assert "could not be reached" in found
    assert PASSWORD not in found


async def test_commands_reach_a_remote_service_through_the_proxy_in_dotenv(deputize, service):
    async with ImitatedProxy().running() as proxy:
        (deputize.project / ".env").write_text(f"HTTP_PROXY={proxy.url}\n")
        deputize.export(DEPUTIZE_URL=(remote := service.url.replace("127.0.0.1", "deputize.test")))
        await deputize("connections")
    assert proxy.lines[-1].startswith(f"GET {remote}/v1/connections")
    assert proxy_for(service.url) is None


async def test_commands_reach_a_service_through_socks(deputize, service, tmp_path):
    async with real_proxy("microsocks", tmp_path) as (url, log):
        # Another spelling of the loopback address, which is not known to be the local service.
        remote = service.url.replace("127.0.0.1", "127.1")
        deputize.export(ALL_PROXY=url, NO_PROXY="<-loopback>", DEPUTIZE_URL=remote)
        await deputize("connections")
    assert remote.removeprefix("http://") in log.read_text()


async def test_the_stdio_relay_opens_its_socket_through_the_proxy(offline, service):
    async with ImitatedProxy().running() as proxy:
        offline.export(ALL_PROXY=proxy.url)
        address = service.url.replace("http://127.0.0.1", "deputize.test")
        with pytest.raises(SetupError, match="is a service key"):
            await Relay(f"ws://{address}/mcp", ADMIN_KEY).run()
    assert proxy.lines == [f"CONNECT {address}"]
