"""A throwaway PgBouncer on loopback. All but its address and its pool mode is as PgBouncer's defaults have it."""

import asyncio
import shutil
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.http import free_port
from tests.support.servers import OWNER, find_program
from tests.support.waiting import until

_CONFIG = """
[databases]
* = host={target.hostname} port={target.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = {mode}
"""


@asynccontextmanager
async def pgbouncer(url, mode="transaction", *, files=None, **settings):
    """Yields `url` with the pooler in place of the server."""
    target, port = urlsplit(url), free_port()
    with tempfile.TemporaryDirectory(prefix="deputize-pgbouncer-") as name:
        folder, more = Path(name), "".join(f"{key} = {value}\n" for key, value in settings.items())
        (folder / "users.txt").write_text(f'"{target.username}" "{target.password or ""}"\n')
        (folder / "pgbouncer.ini").write_text(_CONFIG.format(target=target, port=port, mode=mode) + more)
        for file, content in (files or {}).items():
            (folder / file).write_text(content)
        if OWNER:
            shutil.chown(folder, OWNER)
        command = [find_program("pgbouncer"), "--quiet", *([f"--user={OWNER}"] if OWNER else []), "pgbouncer.ini"]
        process = await asyncio.create_subprocess_exec(*command, cwd=folder)

        async def is_listening():
            assert process.returncode is None, "PgBouncer did not start."
            with suppress(OSError):
                (await asyncio.open_connection("127.0.0.1", port))[1].close()
                return True

        try:
            await until(is_listening)
            yield url.replace(f":{target.port}/", f":{port}/")
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()
