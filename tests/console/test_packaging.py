"""tests/end_to_end/test_installed.py covers a machine that has Node."""

import os
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.support.databases import POSTGRES_URL

ROOT = Path(__file__).parents[2]
UV = ROOT / ".tools/uv/bin/uv"

pytestmark = pytest.mark.skipif(bool(POSTGRES_URL), reason="the SQLite pass covers it")


def build_without_node(folder, **variables):
    command = [UV, "build", "--wheel", "--python", UV.with_name("python"), "--out-dir", folder]
    return subprocess.run(command, cwd=ROOT, env=os.environ | {"PATH": str(folder)} | variables, capture_output=True)


def test_without_node_the_wheel_has_the_api_and_no_stale_console(tmp_path):
    built = build_without_node(tmp_path)

    assert b"The console is left out" in built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {"app/main.py", "app/servers/directory.toml"} <= set(wheel.namelist())
        assert [name for name in wheel.namelist() if name.startswith("app/console/")] == []


def test_a_release_can_require_the_console(tmp_path):
    built = build_without_node(tmp_path, DEPUTIZE_BUILD_CONSOLE="require")

    assert b"'npm'" in built.stderr
    assert list(tmp_path.glob("*.whl")) == []
