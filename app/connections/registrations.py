"""Dynamic registrations, shared between the users of one issuer."""

from sqlalchemy import delete
from sqlmodel import col

from app.connections.models import Registration
from app.core.db.transaction import Tx
from app.upstream.oauth.values import Client


def retire(tx: Tx, client: Client) -> None:
    """The next authorization registers again. Other grants keep their copy, and fare as the provider decides."""
    if client.registration_id is not None:
        tx.exec(delete(Registration).where(col(Registration.id) == client.registration_id))
