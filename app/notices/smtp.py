"""Writes a mail and hands it to the operator's server. Import it only when mail is set up."""

import asyncio
from base64 import b64encode
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from email.headerregistry import Address
from email.message import EmailMessage
from email.utils import format_datetime
from functools import cached_property
from ssl import SSLContext

import aiosmtplib
import httpx2
import idna

from app.core.ids import now
from app.core.mail_addresses import MailSender, SmtpServer, check_address
from app.core.settings import Settings
from app.notices.text import Paragraph, one_line

_TIMEOUT_SECONDS = 30
_LOGIN_REQUIRED = 530
_BAD_ADDRESS = 553


class NotSent(Exception):
    """With a `code`, the server refused this one mail. Without, it would have taken no other either."""

    def __init__(self, detail: str, code: int | None = None) -> None:
        super().__init__(detail)
        self.detail, self.code = detail, code

    @property
    def is_permanent(self) -> bool:
        return self.code is not None and self.code >= 500


class SmtpClient:
    """Sends one mail at a time, and keeps its connection until `close` or an error."""

    def __init__(self, settings: Settings) -> None:
        assert settings.smtp_url
        assert settings.mail_from
        self.server, self.sender = SmtpServer.parse(settings.smtp_url), MailSender.parse(settings.mail_from)
        self._app_name = settings.app_name
        self._connection: aiosmtplib.SMTP | None = None

    async def send(self, id: str, recipient: str, paragraphs: Sequence[Paragraph]) -> None:
        try:
            to = _address(check_address(recipient))
        except ValueError:
            raise NotSent("Mail cannot be sent to this address. Correct it.", _BAD_ADDRESS) from None
        async with self._connected() as connection:
            message = self._write(id, to, paragraphs)
            await connection.send_message(message, sender=self._from.addr_spec, recipients=[to.addr_spec])

    async def check(self) -> None:
        """Connects, logs in and names the sender, but sends nothing."""
        async with self._connected() as connection:
            await connection.mail(self._from.addr_spec)
            await connection.rset()

    async def close(self) -> None:
        if connection := self._connection:
            try:
                with suppress(aiosmtplib.SMTPException, OSError):
                    await connection.quit(timeout=1)
            finally:
                self._drop()

    def _drop(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @property
    def _from(self) -> Address:
        return _address(self.sender.address, one_line(self.sender.name or self._app_name, 100))

    @cached_property
    def _tls_context(self) -> SSLContext:
        """Trusts what our HTTP requests trust. Their context cannot be shared, since it announces HTTP."""
        return httpx2.create_ssl_context()

    def _write(self, id: str, to: Address, paragraphs: Sequence[Paragraph]) -> EmailMessage:
        message = EmailMessage()
        title = paragraphs[0].title if len(paragraphs) == 1 else f"{len(paragraphs)} requests are waiting for you"
        message["From"], message["To"] = self._from, to
        message["Subject"] = f"[{one_line(self._app_name, 100)}] {title}"
        message["Date"] = format_datetime(now())
        message["Message-ID"] = f"<{id}@{self._from.domain}>"  # The same on a retry, so a mailbox can drop a repeat.
        message["Auto-Submitted"] = "auto-generated"
        blocks = [
            "\n".join([each.title, *each.lines, *([f"{each.link.label}: {each.link.url}"] if each.link else [])])
            for each in paragraphs
        ]
        footer = f"Sent by {self._app_name}. Opening a link decides nothing, and neither does a reply."
        message.set_content("\n\n".join([*blocks, footer]), cte="quoted-printable")
        return message

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[aiosmtplib.SMTP]:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                if self._connection is None or not self._connection.is_connected:
                    self._connection = self._new_connection()
                    await self._connection.connect()
                yield self._connection
        except (aiosmtplib.SMTPException, OSError, UnicodeError) as error:
            self._drop()
            detail, code = self._explain(error)
            raise NotSent(one_line(self._without_password(detail), 600), code) from None

    def _new_connection(self) -> aiosmtplib.SMTP:
        server = self.server
        return aiosmtplib.SMTP(
            hostname=server.host,
            port=server.port,
            username=server.username,
            password=server.password,
            local_hostname=self._from.domain,
            use_tls=server.tls == "implicit",
            start_tls=None if server.tls == "if_offered" else server.tls == "starttls",
            tls_context=self._tls_context,
        )

    def _explain(self, error: Exception) -> tuple[str, int | None]:
        if isinstance(error, aiosmtplib.SMTPRecipientsRefused):
            error = error.recipients[0]
        where = f"The mail server at {self.server.host}:{self.server.port}"
        if isinstance(error, aiosmtplib.SMTPResponseException):
            reply = f"{error.code} {error.message}".rstrip(".")
            if isinstance(error, aiosmtplib.SMTPAuthenticationError) or error.code == _LOGIN_REQUIRED:
                return f"{where} refused the login: {reply}. Check the user and password in DEPUTIZE_SMTP_URL.", None
            if isinstance(error, aiosmtplib.SMTPRecipientRefused | aiosmtplib.SMTPDataError):
                return f"The mail server refused it: {reply}.", error.code
            if isinstance(error, aiosmtplib.SMTPSenderRefused):
                return f"{where} refused the sender: {reply}. Check DEPUTIZE_MAIL_FROM.", None
            return f"{where} answered: {reply}.", None
        if isinstance(error, aiosmtplib.SMTPNotSupported):
            return "The mail server does not take addresses that are not ASCII (SMTPUTF8).", _BAD_ADDRESS
        if isinstance(error, TimeoutError):
            return f"{where} did not answer in {_TIMEOUT_SECONDS} s. If it expects TLS at once, use smtps://.", None
        cause = str(error).rstrip(".") or type(error).__name__
        if "STARTTLS" in cause:
            return f"{where} failed: {cause}. To send unencrypted, end DEPUTIZE_SMTP_URL with ?tls=off.", None
        return f"{where} failed: {cause}. Check DEPUTIZE_SMTP_URL.", None

    def _without_password(self, text: str) -> str:
        """A server may quote the command that it refuses."""
        if password := self.server.password:
            sent = (b64encode(each.encode()).decode() for each in (f"\0{self.server.username}\0{password}", password))
            for secret in (*sent, password):
                text = text.replace(secret, "***")
        return text


def _address(address: str, name: str = "") -> Address:
    user, _, domain = address.partition("@")
    return Address(name, user, domain if domain.isascii() else idna.encode(domain, uts46=True).decode())
