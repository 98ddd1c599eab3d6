"""`make example`: starts the application, a demo of Deputize, and a mail server that prints what it gets.

They listen on loopback, and keep nothing once they stop.
"""

import asyncio
import email.policy
import os
import secrets
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import uvicorn
from aiosmtpd.smtp import SMTP, Envelope, Session

from deputize_client import AsyncDeputize, errors

from .application import create_app
from .customers import ACME, GLOBEX, SAMPLE_USERS, SERVER, Customers
from .deps import Host


class PrintMail:
    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:  # noqa: N802
        mail = email.message_from_bytes(envelope.original_content or b"", policy=email.policy.default)
        print(f"\nMail to {mail['To']}: {mail['Subject']}\n\n{mail.get_content()}", flush=True)
        return "250 OK"


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the demo is stopped too.
    web, smtp = socket.create_server(("127.0.0.1", 0)), socket.create_server(("127.0.0.1", 0))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, deputize_url = free.getsockname()[1], f"http://{address(free)}"
    admin_key = secrets.token_urlsafe()

    with TemporaryDirectory() as folder, Path(folder, "deputize.log").open("w") as log:
        settings = {
            "DEPUTIZE_DATA_DIR": folder,
            "DEPUTIZE_ADMIN_KEY": admin_key,
            "DEPUTIZE_PUBLIC_URL": deputize_url,
            "DEPUTIZE_APP_NAME": "Compass",
            "DEPUTIZE_APP_COLOR": "#0a6b4a",
            "DEPUTIZE_SIGN_IN_URL": f"http://{address(web)}/sign-in",
            "DEPUTIZE_SMTP_URL": f"smtp://{address(smtp)}",
            "DEPUTIZE_MAIL_FROM": "assistant@compass.example",
            "DEPUTIZE_MAIL_DELAY_SECONDS": "1",
            "DEPUTIZE_REQUIRE_TEAM": "true",
            "DEPUTIZE_LISTED_SERVERS_ONLY": "true",
        }
        command = [str(Path(sys.executable).with_name("deputize")), "demo", f"--port={port}"]
        print(f"Starting Deputize. Its log is {log.name}", flush=True)
        with subprocess.Popen(command, env=os.environ | settings, stdout=log) as demo:
            try:
                asyncio.run(serve(web, smtp, demo, deputize_url, admin_key))
            finally:
                demo.terminate()


async def serve(
    web: socket.socket, smtp: socket.socket, demo: subprocess.Popen[bytes], deputize_url: str, admin_key: str
) -> None:
    mail_server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(PrintMail(), hostname="localhost"), sock=smtp
    )
    async with mail_server, AsyncDeputize(deputize_url, admin_key) as admin:
        await admin.servers.create(name=SERVER, title="Issue tracker", url=await tracker_url(admin, demo))
        customers = Customers(admin)
        for customer in (ACME, GLOBEX):
            await customers.onboard(customer)
        for user in SAMPLE_USERS:
            await customers.add_user(user)

        key = await admin.keys.create(name="Compass", act_as_only=True)
        async with AsyncDeputize(deputize_url, key.key) as deputize:
            host = Host(f"http://{address(web)}", deputize_url, deputize, customers)
            print(f"Compass is running at {host.url}\nIts users' mail is shown here.", flush=True)
            config = uvicorn.Config(create_app(host), log_level="warning", timeout_graceful_shutdown=1)
            await uvicorn.Server(config).serve([web])


async def tracker_url(admin: AsyncDeputize, demo: subprocess.Popen[bytes]) -> str:
    """Waits for the demo to start."""
    while demo.poll() is None:
        with suppress(errors.ConnectionFailed):
            if url := (await admin.info()).sample_server_url:
                return url
        await asyncio.sleep(0.1)
    raise SystemExit("Deputize did not start, for the reason above.")


def address(listener: socket.socket) -> str:
    return f"127.0.0.1:{listener.getsockname()[1]}"


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
