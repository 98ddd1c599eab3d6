"""Sends the mail in the outbox. Each is sent under a lease, so a crash only delays it."""

from datetime import timedelta
from functools import partial

import structlog
from sqlmodel import col, select

from app.auth.models import User
from app.core.backoff import backoff
from app.core.db.transaction import Transaction
from app.core.deps import CoreServices
from app.core.errors import Unavailable
from app.core.ids import now
from app.core.lease import Lease
from app.core.scheduler import is_any_due
from app.notices import limits, outbox, subjects
from app.notices.models import LOCK, Mail, Notice
from app.notices.smtp import NotSent, SmtpClient
from app.notices.text import Paragraph

log = structlog.get_logger()

_GIVE_UP_AFTER = timedelta(days=3)
_MAX_RETRY_SECONDS = 900
_MAX_SENDERS = 100
"""Each worker holds one mail at most, so a free one is among this many."""


class MailDispatcher:
    def __init__(self, services: CoreServices) -> None:
        self._services = services
        self._client = SmtpClient(services.settings)

    async def run(self) -> None:
        db, tasks = self._services.db, self._services.tasks
        while await is_any_due(db, Notice.due_at):
            await db.write(partial(outbox.group_due_notices, self._services.settings), lock=LOCK)
        if not tasks.stopping.is_set() and await is_any_due(db, Mail.due_at):
            # A shutdown waits for the mail in flight, which would otherwise be sent twice.
            await tasks.shield(self._send_all_due())

    async def _send_all_due(self) -> None:
        services, lease = self._services, Lease(self._services.heartbeat)
        try:
            with lease.renewing():
                while not services.tasks.stopping.is_set():
                    mail, paragraphs = await services.db.write(partial(self._acquire_next, lease), lock=LOCK)
                    if mail is None:
                        return
                    if paragraphs:
                        store = partial(self._store_outcome, mail.id, lease, await self._attempt(mail, paragraphs))
                        await services.tasks.retry_until_stored(
                            partial(services.db.write, store, lock=LOCK), what="mail's outcome"
                        )
        finally:
            await self._client.close()

    def _acquire_next(self, lease: Lease, tx: Transaction) -> tuple[Mail | None, list[Paragraph]]:
        """The oldest due mail, and what it says. It says nothing if it has been dropped or put off instead."""
        due = select(Mail).where(col(Mail.due_at) <= now()).order_by(col(Mail.due_at)).limit(_MAX_SENDERS)
        if (mail := next((each for each in tx.exec(due).all() if lease.is_free(tx, each)), None)) is None:
            return None, []
        mail.holder = None
        try:
            paragraphs = self._still_waiting(tx, mail)
        except Unavailable as error:  # Its link cannot be unsealed.
            self._record(mail, NotSent(error.detail))
            return mail, []
        if not paragraphs:
            tx.delete(mail)
        elif mail.attempts == 0 and (over := limits.count(tx, self._services.settings, mail)):
            mail.due_at, mail.error = over.until, over.detail
            return mail, []
        else:
            lease.acquire(tx, mail)
            mail.attempts += 1
        return mail, paragraphs

    def _still_waiting(self, tx: Transaction, mail: Mail) -> list[Paragraph]:
        """Also brings the mail's address and subjects up to date."""
        settings = self._services.settings
        if mail.invitation_url:
            url = self._services.sealer.get(mail, "invitation_url")
            invitation = subjects.describe_invitation(tx, settings, mail.subject_ids[0], url)
            return [invitation] if invitation else []
        user = tx.get(User, mail.user_id)
        if user is None or user.email is None or user.team != mail.team:
            return []
        loaded = (subjects.load(tx, settings, id) for id in mail.subject_ids)
        waiting = [each for each in loaded if each and each.is_for(user)]
        mail.email, mail.subject_ids = user.email, [each.row.id for each in waiting]
        return [each.paragraph for each in waiting]

    async def _attempt(self, mail: Mail, paragraphs: list[Paragraph]) -> NotSent | None:
        """An error in our own code counts as a failed attempt too, so that it cannot block the later mail."""
        try:
            await self._client.send(mail.id, mail.email, paragraphs)
        except NotSent as failure:
            # A refusal may quote the address, which an erasure could not take out of the log.
            log.warning("mail not sent", mail_id=mail.id, cause=failure.code or failure.detail)
            return failure
        except Exception:
            log.exception("mail not sent", mail_id=mail.id)
            return NotSent(f"This is our fault. The log has more, at {mail.id}.")
        return None

    def _store_outcome(self, id: str, lease: Lease, failure: NotSent | None, tx: Transaction) -> None:
        if (mail := tx.get(Mail, id)) and lease.release(mail):
            self._record(mail, failure)

    def _record(self, mail: Mail, failure: NotSent | None) -> None:
        mail.error, mail.smtp_code = (failure.detail, failure.code) if failure else (None, None)
        if failure and not failure.is_permanent and now() < mail.created_at + _GIVE_UP_AFTER:
            first = 5 * self._services.settings.retry_seconds
            pause = backoff(mail.attempts - 1, first=first, growth=3, cap=_MAX_RETRY_SECONDS, jitter=(1, 1.2))
            mail.due_at = now() + timedelta(seconds=pause)
        else:
            mail.status, mail.due_at, mail.invitation_url = "failed" if failure else "sent", None, None
