import os

import pytest
from dotenv import dotenv_values
from structlog.testing import capture_logs

from tests.cli.terminal import Terminal
from tests.clients.examples import ROOT
from tests.support.client import ADMIN_KEY
from tests.support.deployment import clean_environ


@pytest.fixture
def offline(tmp_path, monkeypatch, capsys):
    """A terminal with an empty home folder, and no service configured."""
    to_unset = {"BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "APPDATA", "LOCALAPPDATA", "CLAUDE_CONFIG_DIR"}
    for name in list(os.environ):
        if name not in clean_environ() or name in to_unset or name.startswith("XDG_"):
            monkeypatch.delenv(name)
    terminal = Terminal(tmp_path, monkeypatch, capsys)
    (terminal.project / ".git").mkdir(parents=True)
    monkeypatch.chdir(terminal.project)
    terminal.export(HOME=terminal.home, DEPUTIZE_DATA_DIR=terminal.data)
    with capture_logs():  # The service in this process would log to the terminal's stdout.
        yield terminal


@pytest.fixture
def checkout(offline, monkeypatch):
    """A terminal in the checkout, with the settings from `.env` and from any parent `make` cleared."""
    monkeypatch.chdir(ROOT)
    offline.export(
        **dict.fromkeys([*dotenv_values(ROOT / ".env"), "MAKEFLAGS"], "") | {"DEPUTIZE_DATA_DIR": offline.data}
    )
    return offline


@pytest.fixture
def deputize(offline, service, user):
    """A terminal that acts for `user` on the shared service."""
    offline.export(DEPUTIZE_URL=service.url, DEPUTIZE_API_KEY=ADMIN_KEY, DEPUTIZE_USER=user.name)
    return offline


@pytest.fixture
async def notes(user, vendor):
    """The vendor, connected as `notes`. Its tools are cached, so one added later needs a refresh."""
    connection = await user.connect(vendor.url)
    await user.get(f"/v1/connections/{connection['id']}/tools")
    return vendor
