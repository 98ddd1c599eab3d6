from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Index, String, Text
from sqlmodel import Field, SQLModel

from app.core.db.columns import Sealed
from app.core.db.models import Row, where_set

# Exports list chains in byte order, whatever the database's locale.
_CHAIN_NAME: Any = String().with_variant(String(collation="C"), "postgresql")


class Chain(SQLModel, table=True):
    """A chain's head. Whoever appends holds this row's lock."""

    __tablename__ = "ledger_chains"
    __table_args__ = (where_set("ledger_chains", "user_id", "id"), where_set("ledger_chains", "team_id", "id"))

    id: str = Field(primary_key=True, sa_type=_CHAIN_NAME)
    user_id: str | None = None
    team_id: str | None = None
    step: int = Field(sa_type=BigInteger)
    hash: str
    time: datetime


class LedgerEntry(Row, table=True):
    """Never changed or deleted. `line` is what was signed; the other columns repeat parts of it, for look-ups."""

    __tablename__ = "ledger_entries"
    __table_args__ = (
        Index(None, "chain", "step", unique=True),
        Index(None, "created_at"),
        Index(None, "kind", "id"),
        *(where_set("ledger_entries", column, "id") for column in ("user_id", "team_id", "session_id", "run_id")),
    )

    chain: str = Field(sa_type=_CHAIN_NAME)
    step: int = Field(sa_type=BigInteger)
    kind: str
    hash: str
    user_id: str | None = None
    team_id: str | None = None
    session_id: str | None = None
    run_id: str | None = None
    line: str = Field(sa_type=Text)


class ChainNames(SQLModel, table=True):
    """What the host calls a chain's user and team. Erasable."""

    __tablename__ = "ledger_names"

    chain: str = Field(primary_key=True, sa_type=_CHAIN_NAME)
    user: str | None = Field(None, index=True)
    team: str | None = Field(None, index=True)


class EntrySalt(SQLModel, table=True):
    """The salt of an entry's digests, and its tool's name. Erasable."""

    __tablename__ = "ledger_salts"
    __table_args__ = (where_set("ledger_salts", "tool", "id"),)

    id: str = Field(primary_key=True)
    salt: str
    tool: str | None = None


class EntryActor(SQLModel, table=True):
    """An entry's actor, unless that is its chain's user or its run. So a call's own entries have no row here."""

    __tablename__ = "ledger_actors"
    __table_args__ = (Index(None, "actor", "id"),)

    id: str = Field(primary_key=True)
    actor: str


class SigningKey(Row, table=True):
    """The id is the public key's fingerprint. The highest generation signs."""

    __tablename__ = "ledger_keys"

    generation: int = Field(unique=True)
    public_key: str
    secret: str | None = Field(default=None, sa_type=Sealed)
    """The private key, or empty once retired. If it unseals, the row was written with our encryption key."""
    retired_at: datetime | None = None
