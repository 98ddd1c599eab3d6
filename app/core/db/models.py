from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, structs
from pydantic import ConfigDict
from sqlalchemy import BigInteger, Index, text
from sqlmodel import Field, SQLModel

from app.core.db.columns import JsonText, Sealed
from app.core.ids import now

# SQLite can alter only constraints that have names.
SQLModel.metadata.naming_convention = {
    "pk": "pk_%(table_name)s",
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_N_name)s",
}


def where_set(table: str, column: str, *then: str, unique: bool = False) -> Index:
    """An index of only the rows where `column` is set. The others cost it nothing, to write or to search."""
    is_set, name = text(f"{column} IS NOT NULL"), "_".join(("ix", table, column, *then))
    return Index(name, column, *then, unique=unique, sqlite_where=is_set, postgresql_where=is_set)


class Owner(Struct, frozen=True):
    """A row's user and team, by our opaque ids and by the host application's names."""

    user_id: str
    team_id: str | None
    user: str
    team: str | None

    @property
    def columns(self) -> dict[str, Any]:
        return structs.asdict(self)


class Actor(Struct, frozen=True):
    """Who made a change, by opaque id."""

    id: str
    kind: Literal["agent", "system", "user", "admin", "auditor"]


DEPLOYMENT_ROW = "deployment"
SYSTEM = Actor("deputize", "system")


class Row(SQLModel):
    model_config = ConfigDict(defer_build=True)  # type: ignore[assignment]

    id: str = Field(primary_key=True)
    created_at: datetime = Field(default_factory=now)


class Owned(Row):
    user_id: str
    team_id: str | None = None
    user: str
    team: str | None = None

    @property
    def owner(self) -> Owner:
        return Owner(self.user_id, self.team_id, self.user, self.team)


class Deployment(Row, table=True):
    """The single row that identifies this deployment."""

    __tablename__ = "deployment"

    namespace: str
    """Keeps deployments apart on a shared Redis."""
    canary: str | None = Field(default=None, sa_type=Sealed)
    """A random secret. Opening it shows at start that the keys fit, and it is the key of `keyed_digest`."""
    access_version: str = Field(default="", sa_column_kwargs={"server_default": ""})
    """See calls/access.py."""


class DatabaseLocation(Row, table=True):
    """The one row that says where in PostgreSQL this data was last served from. See `location.py`."""

    __tablename__ = "database_location"

    parts: dict[str, str] = Field(sa_type=JsonText)


class LastCommit(Row, table=True):
    """Each PostgreSQL writer's latest batch, which is read back when a commit's result is unclear."""

    __tablename__ = "last_commits"

    batch: int = Field(sa_type=BigInteger)


class Holder(SQLModel, table=True):
    """A live process. Renewing this one row renews every lease that it holds."""

    __tablename__ = "holders"

    id: str = Field(primary_key=True)
    expires_at: float
    sealing_key: str | None = None
    """The id of the key that it seals with, which key rotation waits for."""


class MetadataEntry(SQLModel, table=True):
    """One key of a row's `meta`. Only triggers write here. See `metadata_index.py`."""

    __tablename__ = "metadata_entries"
    __table_args__ = ({"sqlite_with_rowid": False},)

    table_name: str = Field(primary_key=True)
    key: str = Field(primary_key=True)
    value: str = Field(primary_key=True)
    row_id: str = Field(primary_key=True)


class JobTick(SQLModel, table=True):
    """The latest interval for which a worker claimed a periodic job, counted from the Unix epoch."""

    __tablename__ = "job_ticks"

    job: str = Field(primary_key=True)
    tick: int = Field(sa_type=BigInteger)
