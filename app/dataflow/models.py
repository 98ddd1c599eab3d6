"""A session's sub-agents share its rows, so `session_id` is always that of the session at the top."""

from datetime import datetime
from typing import Literal

from sqlalchemy import Index
from sqlmodel import Field, SQLModel

from app.core.db.columns import FreeText
from app.core.db.models import Row, where_set

Kind = Literal["user", "result", "new", "sent", "stored", "written_host", "incomplete"]


class FlowRead(Row, table=True):
    """That a session, or a credential outside any session, has read from a tool. `created_at` is when it first did."""

    __tablename__ = "flow_reads"
    __table_args__ = (where_set("flow_reads", "session_id", "user_id"), Index(None, "user_id", "credential_id"))

    user_id: str
    session_id: str | None = Field(default=None, foreign_key="sessions.id", ondelete="CASCADE")
    credential_id: str | None = None
    connection_id: str
    tool: str = Field(sa_type=FreeText)
    """CONNECTION.TOOL, with the name that the connection had then."""
    call_id: str | None = None
    """The first call. None for an image in the input, and for what came through memory."""
    turn: str | None = None
    """The model's turn that made that call. The turn's other calls were written before its result."""
    last_at: datetime
    """Kept up to date for a credential only."""


class FlowAddress(SQLModel, table=True):
    """One fact about an address, a host or a paging cursor in a session. Rows are only ever added.

    | `kind` | Means |
    | `user` | A person wrote the address, or named the host |
    | `result` | It was in a result before the model had written it |
    | `new` | The model sent it to a tool before any result held it |
    | `sent` | The model sent it to this tool before the session had read anything, so sending it again tells nothing |
    | `stored` | A `new` address that went to a tool that writes, and may come back in any of the user's sessions |
    | `written_host` | The host of such an address. A tool may return it cut or changed |
    | `incomplete` | Some of what the model wrote is not recorded, so no later result counts |
    """

    __tablename__ = "flow_addresses"
    __table_args__ = (Index(None, "user_id", "kind", "key"), Index(None, "session_id", "number"))

    user_id: str = Field(primary_key=True)
    session_id: str = Field(primary_key=True, foreign_key="sessions.id", ondelete="CASCADE")
    key: str = Field(primary_key=True)
    kind: str = Field(primary_key=True)
    call_id: str | None = None
    number: int
    """Counts the session's rows, other than a person's, which have 0."""
    created_at: datetime


class FlowText(Row, table=True):
    """The start of a text that a person wrote for a session: an input, instructions, or an answer."""

    __tablename__ = "flow_texts"
    __table_args__ = (Index(None, "session_id", "last_at"), Index(None, "user_id"))

    user_id: str
    session_id: str = Field(foreign_key="sessions.id", ondelete="CASCADE")
    text: str = Field(sa_type=FreeText)
    last_at: datetime
