"""The log of mail."""

from datetime import timedelta
from functools import partial

from sqlalchemy import delete
from sqlmodel import col, select

from app.auth.principal import Principal
from app.core.db.database import Database
from app.core.db.lists import ListQuery, equal, page
from app.core.db.transaction import Transaction
from app.core.ids import now
from app.core.schemas import Page
from app.notices.limits import PERIOD
from app.notices.models import LOCK, Mail, MailCount, Notice
from app.notices.schemas import MailPublic

_RETENTION = timedelta(days=7)
_BATCH_SIZE = 1000


async def list_all(
    db: Database, principal: Principal, list_query: ListQuery, *, status: str | None
) -> Page[MailPublic]:
    principal.require_any_admin()
    where = equal(Mail, status=status, team=principal.managed_team and principal.managed_team.name)
    return await page(db, Mail, list_query, *where, show=partial(_to_public, principal))


def _to_public(principal: Principal, mail: Mail) -> MailPublic:
    public = MailPublic(next_attempt_at=mail.due_at, **vars(mail))
    if mail.error and mail.attempts and mail.smtp_code is None and not principal.is_admin:
        # The cause may name the operator's host or login.
        public.error = "The mail server is not taking mail. The operator can see why."
    return public


async def clear_expired(db: Database) -> None:
    """Also deletes what was still waiting when the operator turned mail off."""
    cutoff = now() - _RETENTION
    expired = (
        (Mail, Mail.created_at < cutoff),
        (Notice, Notice.due_at < cutoff),
        (MailCount, MailCount.created_at < now() - PERIOD),
    )

    def delete_batch(tx: Transaction) -> int:
        return sum(
            tx.exec(delete(table).where(col(table.id).in_(select(table.id).where(is_old).limit(_BATCH_SIZE)))).rowcount
            for table, is_old in expired
        )

    while await db.write(delete_batch, lock=LOCK):
        pass
