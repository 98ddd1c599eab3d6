from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Literal

from sqlalchemy import BigInteger, Index, text
from sqlmodel import Field, SQLModel

from app.core.db.columns import Sealed
from app.core.db.stored import Stored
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


@dataclass(frozen=True)
class Owner:
    """Whose a thing is: by our opaque ids, and by the host's."""

    user_id: str
    team_id: str | None
    user: str
    team: str | None

    @property
    def columns(self) -> dict[str, Any]:
        return dict(vars(self))


@dataclass(frozen=True)
class Actor:
    """Who did a thing, by opaque id."""

    id: str
    kind: Literal["agent", "system", "user", "admin", "auditor"]


SYSTEM = Actor("deputize", "system")


class Row(Stored):
    id: str = Field(primary_key=True)
    created_at: datetime = Field(default_factory=now)


class Owned(Row):
    follows_user: ClassVar[bool] = False
    """Whether the row moves to a new team with its user. History stays where it was made."""

    user_id: str
    team_id: str | None = None
    user: str
    team: str | None = None

    @property
    def owner(self) -> Owner:
        return Owner(self.user_id, self.team_id, self.user, self.team)


class Deployment(Row, table=True):
    """The one row that names this database."""

    __tablename__ = "deployment"

    namespace: str
    """Keeps deployments apart on a shared Redis."""
    canary: str | None = Field(default=None, sa_type=Sealed)
    """Shows at start whether the keys are the ones that sealed this database."""


class LastCommit(Row, table=True):
    """Each PostgreSQL writer's latest batch, which is read back when a commit's result is unclear."""

    __tablename__ = "last_commits"

    batch: int = Field(sa_type=BigInteger)
