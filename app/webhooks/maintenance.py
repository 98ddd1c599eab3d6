"""The periodic job of webhooks."""

from datetime import timedelta

from sqlalchemy import delete, update
from sqlmodel import col, select

from app.core.db.database import Database
from app.core.db.sizes import first_batch, row_bytes
from app.core.db.statements import table_of
from app.core.db.transaction import Transaction
from app.core.ids import now
from app.webhooks.models import Delivery, Webhook

_RETENTION = timedelta(days=30)


async def clear_expired(db: Database) -> None:
    """Deletes old deliveries, and the previous secrets of rotations whose overlap has ended."""
    cutoff, due_at = now() - _RETENTION, col(Delivery.due_at)
    old = select(Delivery.id).where(Delivery.created_at < cutoff, due_at.is_(None) | (due_at < cutoff))
    rotated = update(Webhook).where(col(Webhook.old_secret_expires_at) < now())

    def delete_batch(tx: Transaction) -> int:
        tx.exec(rotated.values(old_secret=None, old_secret_expires_at=None))
        ids = [id for (id,) in first_batch(tx, old.limit(1000), row_bytes(table_of(Delivery)))]
        return tx.exec(delete(Delivery).where(col(Delivery.id).in_(ids))).rowcount

    while await db.write(delete_batch, lock="webhooks"):
        pass
