"""Every table, and the lists that say how each is treated. tests/test_tables.py fails for a table that is left out."""

from typing import Any

from sqlalchemy import ColumnElement, Select, String, bindparam, or_, select
from sqlmodel import SQLModel, col

from app.accounts.models import Account, Erasure, Invitation, SignInAttempts
from app.auth.models import Credential, ErasedName, IdempotencyRecord, Team, User, Withdrawal
from app.calls.models import Approval, Call, UpstreamTask
from app.catalog.models import KeptPins, Tool, ToolListing
from app.connections.models import (
    ApiDeclaration,
    Connection,
    DeletedServer,
    Flow,
    NameChange,
    Registration,
    Revocation,
    ServerDocument,
    StoredServer,
)
from app.core.db.models import DatabaseLocation, Deployment, Holder, JobTick, LastCommit, MetadataEntry
from app.core.db.statements import table_of
from app.core.deployment import TableLists
from app.dataflow.models import FlowAddress, FlowRead, FlowText
from app.gateway.models import ClientRegistration, GatewayGrant, GatewayTask, GatewayToken, UncollectedCall
from app.ledger.models import Chain, ChainNames, EntryActor, EntrySalt, LedgerEntry, SigningKey
from app.model_keys.models import ModelKey
from app.notices.models import Mail, MailCount, Notice
from app.policy.models import Rule, RuleSet
from app.runs import models as runs
from app.runs.request_records.models import ModelRequest, PromptPart
from app.usage.models import Quota, QuotaAllowance, QuotaNotice, Rollup, UsageRecord
from app.webhooks.models import Delivery, Webhook
from app.work.models import Event, Restore

ERASED_WITH_USER: tuple[type[SQLModel], ...] = (
    GatewayToken,
    GatewayGrant,
    GatewayTask,
    UncollectedCall,
    runs.Schedule,
    runs.Thread,
    runs.Compaction,
    runs.Memory,
    runs.File,
    runs.SkillFile,
    runs.Skill,
    ModelRequest,
    PromptPart,
    runs.UnreadMessage,
    runs.SessionMessage,
    FlowRead,
    FlowAddress,
    FlowText,
    runs.SessionWords,
    runs.Conversation,
    runs.Run,
    runs.ErasedSession,
    runs.AgentReference,
    runs.AgentVersion,
    runs.Agent,
    UpstreamTask,
    Call,
    Approval,
    Rule,
    RuleSet,
    Quota,
    QuotaAllowance,
    QuotaNotice,
    KeptPins,
    Flow,
    NameChange,
    Connection,
    Delivery,
    Notice,
    Mail,
    Event,
    IdempotencyRecord,
    Credential,
    Invitation,
    Account,
)
"""An erasure deletes the user's rows in this order, so a table comes before those that it refers to."""

KEPT_AFTER_ERASURE: tuple[type[SQLModel], ...] = (Chain, LedgerEntry, UsageRecord, Rollup, Revocation)
"""The ledger and usage keep their rows and lose the names. A revocation is deleted once the provider has been told."""

WITHOUT_USER_ID: tuple[type[SQLModel], ...] = (
    SignInAttempts,
    MailCount,
    Erasure,
    ClientRegistration,
    Tool,
    ToolListing,
    Registration,
    StoredServer,
    ServerDocument,
    ApiDeclaration,
    DeletedServer,
    User,
    Team,
    ErasedName,
    Withdrawal,
    Webhook,
    ModelKey,
    Restore,
    ChainNames,
    EntryActor,
    EntrySalt,
    SigningKey,
    Deployment,
    DatabaseLocation,
    Holder,
    LastCommit,
    JobTick,
    MetadataEntry,  # Triggers delete a row's entries with it.
)

ALL_TABLES = (*ERASED_WITH_USER, *KEPT_AFTER_ERASURE, *WITHOUT_USER_ID)

MOVED_WITH_USER: tuple[type[SQLModel], ...] = (
    Credential,
    Account,
    Connection,
    Rule,
    runs.Agent,
    runs.Skill,
    runs.Memory,
    runs.Schedule,
    GatewayGrant,
)
"""Their rows move to the user's new team. History stays with the team in which it was made."""

_TEAM_ID, _TEAM_NAME, _USER_ID = (bindparam(name, type_=String) for name in ("erased_id", "erased_name", "member_id"))


def _of_team(model: type[SQLModel]) -> ColumnElement[bool]:
    columns = table_of(model).c
    return columns.team_id == _TEAM_ID if "team_id" in columns else columns.team == _TEAM_NAME


def _under(reference: Any, parent: type[SQLModel]) -> ColumnElement[bool]:
    return col(reference).in_(select(table_of(parent).c.id).where(_of_team(parent)))


ERASED_WITH_TEAM: dict[type[SQLModel], ColumnElement[bool]] = {
    runs.AgentReference: _under(runs.AgentReference.agent_id, runs.Agent),
    runs.AgentVersion: _under(runs.AgentVersion.agent_id, runs.Agent) | _of_team(runs.AgentVersion),
    runs.Agent: _of_team(runs.Agent),
    runs.SkillFile: _under(runs.SkillFile.skill_id, runs.Skill),
    runs.Skill: _of_team(runs.Skill),
    Rule: _of_team(Rule),
    RuleSet: col(RuleSet.scope) == _TEAM_ID,
    QuotaNotice: col(QuotaNotice.payer_id) == _TEAM_ID,
    QuotaAllowance: _of_team(QuotaAllowance),
    Quota: _of_team(Quota),
    Delivery: _of_team(Delivery) | _under(Delivery.webhook_id, Webhook),
    Webhook: _of_team(Webhook),
    Mail: _of_team(Mail),
    ServerDocument: _under(ServerDocument.id, StoredServer),
    StoredServer: _of_team(StoredServer),
    ModelKey: _of_team(ModelKey),
    Credential: _of_team(Credential),
    Invitation: _of_team(Invitation),
}
"""The rows that are a team's own. They are deleted in this order, after the team's users have been erased."""


def _ids_in_history(model: type[SQLModel]) -> Select[Any]:
    columns = table_of(model).c
    return select(columns.id).where(columns.user_id == _USER_ID, _in_history(model)).correlate(None)


def _in_history(model: type[SQLModel]) -> ColumnElement[bool]:
    """A session that was begun in the team goes whole, even if it went on after its user left."""
    if model is runs.Conversation:
        return _of_team(model)
    columns = table_of(model).c
    in_session = columns.session_id.in_(_ids_in_history(runs.Conversation))
    return in_session | _of_team(model) if "team_id" in columns else in_session


TEAM_HISTORY: dict[type[SQLModel], ColumnElement[bool]] = {
    IdempotencyRecord: or_(
        *(col(IdempotencyRecord.object_id).in_(_ids_in_history(each)) for each in (Call, runs.Run, runs.Conversation))
    ),
    GatewayTask: col(GatewayTask.id).in_(_ids_in_history(Call)),
    UncollectedCall: col(UncollectedCall.call_id).in_(_ids_in_history(Call)),
    ModelRequest: col(ModelRequest.run_id).in_(_ids_in_history(runs.Run)),
    PromptPart: _in_history(PromptPart),
    runs.UnreadMessage: col(runs.UnreadMessage.run_id).in_(_ids_in_history(runs.Run)),
    **{
        model: _in_history(model)
        for model in (runs.Thread, runs.Compaction, runs.File, runs.SessionMessage, Event, Approval, Call, runs.Run)
    },
    **{model: _in_history(model) for model in (FlowRead, FlowAddress, FlowText, runs.SessionWords)},
    runs.Conversation: _in_history(runs.Conversation),
}
"""Of a former member's rows, those that they made in the team. They are deleted with it, in this order."""

KEPT_AFTER_TEAM_ERASURE: tuple[type[SQLModel], ...] = (Chain, ChainNames, LedgerEntry, UsageRecord, Rollup, ErasedName)
"""They keep the team's id, and lose its name."""

_SESSION_ID, _OWNER_ID = bindparam("erased_session", type_=String), bindparam("session_owner", type_=String)


def _of_session(model: type[SQLModel]) -> ColumnElement[bool]:
    return table_of(model).c.session_id == _SESSION_ID


def _of_its_runs(model: type[SQLModel]) -> ColumnElement[bool]:
    return table_of(model).c.run_id.in_(select(col(runs.Run.id)).where(_of_session(runs.Run)))


ERASED_WITH_SESSION: dict[type[SQLModel], ColumnElement[bool]] = {
    Notice: or_(
        col(Notice.subject_id).in_(select(col(Approval.id)).where(_of_its_runs(Approval))),
        col(Notice.subject_id).in_(select(col(Call.id)).where(_of_session(Call))),
    ),
    Delivery: col(Delivery.subject_id) == _SESSION_ID,
    ModelRequest: _of_its_runs(ModelRequest) & (col(ModelRequest.user_id) == _OWNER_ID),
    PromptPart: _of_session(PromptPart) & (col(PromptPart.user_id) == _OWNER_ID),
    **{model: _of_session(model) & (table_of(model).c.user_id == _OWNER_ID) for model in (runs.Thread, Rule)},
    **{model: _of_its_runs(model) for model in (Event, Approval, runs.UnreadMessage)},
    **{model: _of_session(model) for model in (runs.SessionMessage, runs.Compaction, runs.File, Call, runs.Run)},
}
"""They are deleted in this order, after the session's own row, which takes with it those that have a foreign key."""

WORK_TABLES = (Call, runs.Run)
"""Their rows are held under leases, parked, woken and swept."""

ACCESS_TABLES = (
    User,
    Connection,
    NameChange,
    StoredServer,
    ApiDeclaration,
    Tool,
    Rule,
    Quota,
    ModelKey,
    UncollectedCall,
)
"""A change to one of these outdates the cached `Access` of the row's user, or everyone's."""

SEALED_COLUMNS = (
    table_of(Deployment).c.canary,
    table_of(SigningKey).c.secret,
    table_of(Webhook).c.sealed_url,
    table_of(Webhook).c.secret,
    table_of(Webhook).c.old_secret,
    table_of(Mail).c.invitation_url,
    table_of(ModelKey).c.secret,
    table_of(IdempotencyRecord).c.reply,
    table_of(Connection).c.access,
    table_of(Connection).c.grant,
    table_of(Connection).c.challenge,
    table_of(NameChange).c.url,
    table_of(Flow).c.request,
    table_of(Flow).c.code,
    table_of(Registration).c.client,
    table_of(StoredServer).c.settings,
    table_of(DeletedServer).c.settings,
    table_of(Revocation).c.access,
    table_of(Revocation).c.grant,
    table_of(KeptPins).c.url,
    table_of(Call).c.state,
    table_of(UpstreamTask).c.handle,
)
"""A key rotation re-seals these, and a start checks that it has their keys."""

TABLE_LISTS = TableLists(ERASED_WITH_USER, SEALED_COLUMNS, ERASED_WITH_TEAM, TEAM_HISTORY, ERASED_WITH_SESSION)
