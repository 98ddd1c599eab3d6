"""Every table, and the lists that say how each is treated. tests/test_tables.py fails for a table that is left out."""

from sqlmodel import SQLModel

from app.accounts.models import Account, Erasure, Invitation, SignInAttempts
from app.auth.models import Credential, IdempotencyRecord, Team, User, Withdrawal
from app.calls.models import Approval, Call
from app.catalog.models import KeptPins, Tool, ToolListing
from app.connections.models import Connection, Flow, NameChange, Registration, Revocation
from app.core.db.models import DatabaseLocation, Deployment, Holder, JobTick, LastCommit
from app.core.db.statements import table_of
from app.core.deployment import TableLists
from app.gateway.models import ClientRegistration, GatewayGrant, GatewayToken, UncollectedCall
from app.ledger.models import Chain, ChainNames, EntrySalt, LedgerEntry, SigningKey
from app.policy.models import Rule, RuleSet
from app.runs import models as runs
from app.usage.models import Quota, QuotaAllowance, QuotaNotice, Rollup, UsageRecord
from app.webhooks.models import Delivery, Webhook
from app.work.models import Event, Restore

ERASED_WITH_USER: tuple[type[SQLModel], ...] = (
    GatewayToken,
    GatewayGrant,
    UncollectedCall,
    runs.Schedule,
    runs.Thread,
    runs.Compaction,
    runs.Memory,
    runs.File,
    runs.SkillFile,
    runs.Skill,
    runs.UnreadMessage,
    runs.SessionMessage,
    runs.Conversation,
    runs.Run,
    runs.AgentReference,
    runs.AgentVersion,
    runs.Agent,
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
    Erasure,
    ClientRegistration,
    Tool,
    ToolListing,
    Registration,
    User,
    Team,
    Withdrawal,
    Webhook,
    Restore,
    ChainNames,
    EntrySalt,
    SigningKey,
    Deployment,
    DatabaseLocation,
    Holder,
    LastCommit,
    JobTick,
)

ALL_TABLES = (*ERASED_WITH_USER, *KEPT_AFTER_ERASURE, *WITHOUT_USER_ID)

MOVED_WITH_USER: tuple[type[SQLModel], ...] = (
    Credential,
    Account,
    Connection,
    Rule,
    runs.Agent,
    runs.Memory,
    runs.Schedule,
    GatewayGrant,
)
"""Their rows move to the user's new team. History stays with the team in which it was made."""

WORK_TABLES = (Call, runs.Run)
"""Their rows are held under leases, parked, woken and swept."""

ACCESS_TABLES = (User, Connection, NameChange, Tool, Rule, Quota, UncollectedCall)
"""A change to one of these outdates the cached `Access` of the row's user, or everyone's."""

SEALED_COLUMNS = (
    table_of(Deployment).c.canary,
    table_of(SigningKey).c.secret,
    table_of(Webhook).c.sealed_url,
    table_of(Webhook).c.secret,
    table_of(Webhook).c.old_secret,
    table_of(IdempotencyRecord).c.reply,
    table_of(Connection).c.access,
    table_of(Connection).c.grant,
    table_of(Connection).c.challenge,
    table_of(NameChange).c.url,
    table_of(Flow).c.request,
    table_of(Flow).c.code,
    table_of(Registration).c.client,
    table_of(Revocation).c.access,
    table_of(Revocation).c.grant,
    table_of(KeptPins).c.url,
    table_of(Call).c.state,
)
"""A key rotation re-seals these, and a start checks that it has their keys."""

TABLE_LISTS = TableLists(ERASED_WITH_USER, MOVED_WITH_USER, SEALED_COLUMNS)
