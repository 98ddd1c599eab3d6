"""The tables of sessions, runs, saved agents, schedules and run features."""

from datetime import datetime
from typing import Any, ClassVar

from sqlalchemy import JSON, Index, LargeBinary, Text, false, text
from sqlmodel import Field, SQLModel

from app.calls.models import UNFINISHED
from app.core.db.columns import FreeText, JsonText
from app.core.db.detached import Detached
from app.core.db.models import Owned, Row, where_set
from app.work.events import Source
from app.work.models import Work, fair_share_index, work_indexes

ENTRY_FORMAT = 1
UNFINISHED_RUN = (*UNFINISHED, "awaiting_children")
FAILED_RUN = ("failed", "budget_exceeded")
EVERYONE = "everyone"
SHARED = "shared"
_IS_UNINDEXED = text("unindexed_change IS NOT NULL")


class ConversationData(Owned):
    """The fields of what the API calls a session. `Session` is SQLModel's."""

    title: str | None = Field(default=None, sa_type=FreeText)
    meta: dict[str, str] = Field(sa_type=JSON)
    length: int = 0
    active_run_id: str | None = None
    latest_run_id: str | None = None
    parent_run_id: str | None = None
    """Set on a sub-agent's session."""
    context_start: int = 0
    """The position from which the transcript is loaded. The entries before it have been summarized."""
    state: dict[str, Any] = Field(default_factory=dict, sa_type=JsonText)
    """Small values that features keep for the session, each under its own key."""
    activity_id: str = Field(default="", sa_column_kwargs={"server_default": ""})
    """A new id whenever a run starts or ends. Ids sort by age, so it is the order and cursor of last activity."""
    unindexed_change: str | None = None
    """A new id at those times and at a renaming. It is cleared once no run is active and the index has everything."""


class DetachedConversation(Detached, ConversationData):
    pass


class Conversation(ConversationData, table=True):
    __tablename__ = "sessions"
    __table_args__ = (
        *(Index(None, column, "id") for column in ("user_id", "user", "team")),
        Index(None, "activity_id"),
        Index(None, "user_id", "activity_id"),
        where_set("sessions", "team", "activity_id"),
        where_set("sessions", "unindexed_change"),
        *(
            Index(None, owner, "unindexed_change", sqlite_where=_IS_UNINDEXED, postgresql_where=_IS_UNINDEXED)
            for owner in ("user_id", "team")
        ),
    )


class SessionWords(SQLModel, table=True):
    """The distinct words of a session's title and messages. `words` has a full-text index."""

    __tablename__ = "session_words"

    number: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    """FTS5 needs an integer key. The indexer picks it, so that no sequence has to follow a moved database."""
    session_id: str = Field(unique=True, foreign_key="sessions.id", ondelete="CASCADE")
    user_id: str = Field(index=True)
    change: str
    """The session's `unindexed_change` when this was written."""
    length: int
    """How many of its messages have been read."""
    words: str = Field(sa_type=Text)
    positions: str = Field(sa_type=Text)
    """For each word, the last message that has it."""


class ErasedSession(Row, table=True):
    """A session that has been deleted, until the rest of its rows have been too. The id is the session's."""

    __tablename__ = "erased_sessions"

    user_id: str = Field(index=True)


class SessionMessage(Row, table=True):
    """One transcript entry. Rows are only ever added."""

    __tablename__ = "messages"
    __table_args__ = (Index(None, "session_id", "position", unique=True),)

    user_id: str = Field(index=True)
    session_id: str
    position: int
    run_id: str
    format: int = ENTRY_FORMAT
    entry: dict[str, Any] = Field(sa_type=JsonText)


class UnreadMessage(Row, table=True):
    """A message for a busy run. It is deleted in the transaction that appends it to the transcript."""

    __tablename__ = "unread_messages"

    user_id: str = Field(index=True)
    run_id: str = Field(index=True)
    entry: dict[str, Any] = Field(sa_type=JsonText)


class RunData(Work):
    """A run's fields."""

    __tablename__ = "runs"
    has_fair_share: ClassVar[bool] = True

    session_id: str
    agent: str | None = None
    agent_id: str | None = None
    agent_version: int | None = None
    model: str
    parent_run_id: str | None = None
    parent_call_id: str | None = None
    root_run_id: str | None = None
    """Set on every sub-agent's run, however deep."""
    in_background: bool = False
    has_children: bool = False
    plan: dict[str, Any] = Field(sa_type=JsonText)
    """A `Plan`, fixed when the run is accepted."""
    turns: int = 0
    repairs: int = 0
    seconds_worked: float = 0
    skipped_connections: list[str] = Field(default_factory=list, sa_type=JsonText)
    warnings: list[dict[str, str]] = Field(default_factory=list, sa_type=JsonText)
    output: Any = Field(default=None, sa_type=JsonText, nullable=True)
    error: dict[str, str] | None = Field(default=None, sa_type=JsonText)
    started_at: datetime | None = None
    delay: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    """A `StoredDelay`."""
    connection_wait: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    """A `StoredWait`."""

    @property
    def origin(self) -> dict[str, str | None] | None:
        if self.parent_run_id is None:
            return None
        return {name: getattr(self, name) for name in ("root_run_id", "parent_run_id", "parent_call_id", "agent")}

    @property
    def source(self) -> Source:
        return Source(self.owner, self.id, self.session_id, self.meta, self.origin)


class DetachedRun(Detached, RunData):
    pass


class Run(RunData, table=True):
    __tablename__ = "runs"
    __table_args__ = (
        *work_indexes("runs"),
        fair_share_index("runs"),
        *(Index(None, column, "id") for column in ("session_id", "agent", "model")),
        Index(None, "agent", "status", "id"),
        where_set("runs", "agent_id", "agent_version"),
        where_set("runs", "parent_run_id"),
        where_set("runs", "root_run_id"),
    )


class Compaction(Owned, table=True):
    """A summary that replaces the entries before `position`, and earlier summaries. Rows are only ever added."""

    __tablename__ = "compactions"
    __table_args__ = (Index(None, "session_id", "position", unique=True), Index(None, "user_id"))

    session_id: str
    run_id: str
    position: int
    turns: int
    """How many of the model's turns lie before `position`."""
    reason: str
    tokens_before: int
    tokens_after: int
    summary: str = Field(sa_type=FreeText)


class Memory(Owned, table=True):
    __tablename__ = "memories"
    __table_args__ = (Index(None, "user_id", "agent", "agent_id", unique=True), where_set("memories", "team_id", "id"))

    agent: str
    """Empty for runs that name no saved agent."""
    agent_id: str
    """Empty too where the agent was deleted before memories had ids."""
    text: str = Field(sa_type=FreeText)
    updated_at: datetime
    flow: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    """A `NoteFlow`. None for a memory from before these were kept."""


class File(Owned, table=True):
    __tablename__ = "files"
    __table_args__ = (Index(None, "session_id", "path", unique=True), Index(None, "user_id"))

    session_id: str
    path: str
    size: int
    sha256: str
    updated_at: datetime
    content: bytes = Field(sa_type=LargeBinary)
    """After the columns that lists show, so that SQLite need not read past it."""
    is_uploaded: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    """Whether it is as it was uploaded, so that no model wrote any of it."""


class Skill(Row, table=True):
    """A user's own, or one that an admin shares with a team or with all."""

    __tablename__ = "skills"
    __table_args__ = (Index(None, "shelf", "name", unique=True), where_set("skills", "team_id"))

    shelf: str
    """The user's id, the team's, or EVERYONE. Unlike a null, that can be part of a unique index."""
    user_id: str | None = Field(default=None, index=True)
    team_id: str | None = None
    user: str | None = None
    team: str | None = None
    author_id: str | None = None
    """The user who gets it back if it is unshared."""
    name: str
    description: str = Field(sa_type=FreeText)
    files: list[str] = Field(sa_type=JsonText)
    version: int = 1
    updated_at: datetime


class SkillFile(Row, table=True):
    """One file of one version of a skill. Earlier versions are kept for the runs that started with them."""

    __tablename__ = "skill_files"
    __table_args__ = (Index(None, "skill_id", "version", "path", unique=True),)

    user_id: str | None = Field(default=None, index=True)
    skill_id: str
    version: int
    path: str
    content: bytes = Field(sa_type=LargeBinary)


class Agent(Owned, table=True):
    __tablename__ = "agents"
    __table_args__ = (Index(None, "scope", "name", unique=True), where_set("agents", "team_id"))

    # A shared agent is no user's.
    user_id: str | None = Field(default=None, index=True)  # type: ignore[assignment]
    user: str | None = None  # type: ignore[assignment]
    scope: str
    """Its user's id, its team's, or SHARED."""
    author_id: str | None = None
    """The user who gets it back if it is unshared."""
    name: str
    description: str = Field(sa_type=FreeText)
    version: int = 1
    """The live one. A rollback lowers it."""
    last_version: int = Field(default=1, sa_column_kwargs={"server_default": "1"})
    """The highest number that it has had, so that no number means two versions."""
    draft_version: int | None = None
    """The draft that the next draft builds on, until it is published or discarded."""
    fields: dict[str, Any] = Field(sa_type=JsonText)
    """The agent fields that were given. The rest take their defaults when a run starts."""
    rules: list[dict[str, Any]] = Field(default_factory=list, sa_type=JsonText)
    rule_ids: list[str] = Field(default_factory=list, sa_type=JsonText)
    """The stored rule for each of `rules`, in order. One may have been deleted by itself since."""
    names_versions: dict[str, dict[str, Any]] | None = Field(default=None, sa_type=JsonText)
    """For each entry of each tool list, the version of the user's connection names that it was written in."""
    updated_at: datetime


class AgentVersion(Row, table=True):
    """It stays with the user or team whose agent it was, so sharing an agent shows nobody its earlier text."""

    __tablename__ = "agent_versions"
    __table_args__ = (Index(None, "agent_id", "version", unique=True), where_set("agent_versions", "team_id"))

    user_id: str | None = Field(default=None, index=True)
    team_id: str | None = None
    """Set if it was a team's."""
    agent_id: str
    version: int
    definition: dict[str, Any] = Field(sa_type=JsonText)
    """The agent's `description`, `fields` and `rules` as they then were."""
    bindings: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    """What its names meant: its `names_versions` and `references`. None for a version from before these were kept."""
    draft: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    """Whether it has never been live."""
    based_on: int | None = None


class AgentReference(Row, table=True):
    """What one name in a saved agent's `sub_agents` or `skills` means."""

    __tablename__ = "agent_references"
    __table_args__ = (where_set("agent_references", "target_id"),)

    user_id: str | None = Field(default=None, index=True)
    agent_id: str = Field(index=True)
    field: str
    name: str = Field(index=True)
    target_id: str | None = None
    """None if it was stored while nothing had the name, until something does. It outlives the target."""


class Schedule(Owned, table=True):
    __tablename__ = "schedules"
    __table_args__ = (
        Index(None, "user_id", "id"),
        where_set("schedules", "team_id", "id"),
        *(where_set("schedules", column) for column in ("next_run_at", "agent_id", "recheck_at")),
    )

    name: str | None = None
    agent: str
    agent_id: str | None = None
    """None where the agent was deleted before schedules had ids."""
    agent_version: int | None = None
    cron: str
    tz: str
    request: dict[str, Any] = Field(sa_type=JsonText)
    """The rest of each run's body."""
    meta: dict[str, str] = Field(sa_type=JSON)
    version: int = 0
    """Rises with each change and each tick, so that of the workers who saw a tick due, one takes it."""
    next_run_at: datetime | None = None
    """None while it is paused."""
    last_run_id: str | None = None
    last_tick: dict[str, Any] | None = Field(default=None, sa_type=JsonText)
    problem: dict[str, str] | None = Field(default=None, sa_type=JsonText)
    """Why no run could start, at the last tick or check."""
    recheck_at: datetime | None = None
    """From when `problem` may be out of date."""


class Thread(Row, table=True):
    """Maps an AG-UI thread id, which the frontend chooses, to a session."""

    __tablename__ = "agui_threads"
    __table_args__ = (Index(None, "user_id", "name", unique=True),)

    user_id: str
    name: str
    session_id: str
    last_message_id: str | None = Field(default=None, sa_type=FreeText)
    """A frontend sends the whole conversation each time. This is the last of the user's messages that was accepted."""
