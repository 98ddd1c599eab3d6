"""A real SMTP server on loopback."""

import asyncio
import email.policy
from contextlib import asynccontextmanager
from email import message_from_bytes

from aiosmtpd.smtp import SMTP, AuthResult


class Mailbox:
    """`refusals` maps an address to the replies that it gets before its mail is taken."""

    def __init__(self):
        self.port, self.messages, self.refusals, self.recipients_tried = None, [], {}, []
        self.answering = asyncio.Event()
        self.answering.set()
        self._arrivals = asyncio.Condition()

    @property
    def settings(self):
        url = f"smtp://127.0.0.1:{self.port}"
        return {"smtp_url": url, "mail_from": "agents@example.com", "mail_delay_seconds": 0.1}

    def to(self, address):
        return [message for recipients, message in self.messages if recipients == [address]]

    async def wait_for(self, address, count=1):
        """The address's `count`th message."""
        async with asyncio.timeout(30), self._arrivals:
            await self._arrivals.wait_for(lambda: len(self.to(address)) >= count)
        return self.to(address)[count - 1]

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802 (aiosmtpd's name)
        self.recipients_tried.append(address)
        await self.answering.wait()
        if replies := self.refusals.get(address):
            return replies.pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        message = message_from_bytes(envelope.content.replace(b"\r\n", b"\n"), policy=email.policy.default)
        async with self._arrivals:
            self.messages.append((envelope.rcpt_tos, message))
            self._arrivals.notify_all()
        return "250 OK"


@asynccontextmanager
async def mail_server(*, starttls=None, tls=None, login=None):
    """`starttls` and `tls` take a server's context. A refused login is quoted back, as a careless server would."""

    def authenticate(server, session, envelope, mechanism, given):
        is_right = (given.login.decode(), given.password.decode()) == login
        refusal = f"535 5.7.8 Wrong password {given.password.decode()}"
        return AuthResult(success=is_right, handled=False, message=None if is_right else refusal)

    mailbox = Mailbox()
    options = {"tls_context": starttls, "require_starttls": bool(starttls), "hostname": "mail.test"}
    options |= {"authenticator": authenticate, "auth_required": True} if login else {}
    server = await asyncio.get_running_loop().create_server(lambda: SMTP(mailbox, **options), "127.0.0.1", 0, ssl=tls)
    mailbox.port = server.sockets[0].getsockname()[1]
    try:
        yield mailbox
    finally:
        mailbox.answering.set()
        server.close()
