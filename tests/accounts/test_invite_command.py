import asyncio

import pytest
from typer import Typer
from typer.testing import CliRunner

from app.cli.commands import admin as admin_commands
from tests.accounts.helpers import accept, new_email
from tests.support.client import ADMIN_KEY


async def invite(environ, *arguments):
    (alone := Typer()).command()(admin_commands.invite)
    return await asyncio.to_thread(CliRunner().invoke, alone, arguments, env=environ)


@pytest.mark.parametrize("direct", [False, True])
async def test_the_first_admin_gets_in_from_a_terminal(deployment, new_browser, monkeypatch, direct):
    monkeypatch.chdir(deployment.folder)
    service = await deployment.start(worker=False)
    with_a_key = {"DEPUTIZE_URL": service.url, "DEPUTIZE_API_KEY": ADMIN_KEY, "DEPUTIZE_USER": "someone"}
    environ = deployment.variables(public_url=service.url) | ({} if direct else with_a_key)

    done = await invite(environ, new_email(), "--role=admin", *["--direct"] * direct)

    link = done.stdout.splitlines()[-1]  # The service in this process logs above it.
    assert link.startswith(f"{service.url}/invitations/"), done.output
    await accept(browser := await new_browser(service), {"url": link})
    assert (await browser.get("/v1/me"))["role"] == "admin"
