"""What a process imports at start sets its idle memory and its start-up time."""

import subprocess
import sys

LOADED_ON_FIRST_USE = {
    "PIL",
    "asyncpg",
    "authlib.integrations.httpx_client",
    "jsonschema_rs",
    "pydantic_monty",
    "regex",
    "yaml",
}


def test_the_service_starts_without_the_libraries_that_only_some_use():
    program = "import sys, app.cli.main, app.cli.processes; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True, text=True).stdout.split()
    assert "app.main" in loaded
    assert not LOADED_ON_FIRST_USE & set(loaded)
