"""How long each kind of database work may take, in seconds."""

from dataclasses import dataclass
from typing import Self

from app.core.settings import Settings


@dataclass(frozen=True)
class Timeouts:
    silence: float
    """With no answer to anything for this long, the database counts as away."""
    brief: float
    """A look-up, a bulk statement, and the start or the commit of a transaction."""
    waiting: float
    """A write's wait for a lock, and a wait for a connection. By default it outlasts a frozen process's locks."""
    statements: float
    """A transaction's statements, or a request's list or report."""
    long: float
    """Erasure, verification, and maintenance."""
    idle_in_transaction: float
    """A frozen process must not keep its locks past its lease."""

    @classmethod
    def of(cls, settings: Settings) -> Self:
        silence, statements = settings.database_timeout_seconds, settings.database_statement_seconds
        return cls(silence, 2 * silence, 4 * silence, statements, 30 * statements, max(settings.lease_seconds, 5))
