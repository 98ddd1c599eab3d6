"""Tries a rule on stored calls: decides each again, with the rule and without. Nothing is sent, and no hook runs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import monotonic

from cachetools import LRUCache
from msgspec import structs
from sqlalchemy import ColumnElement, func, or_, select, true
from sqlmodel import Session

from app.auth.principal import Principal
from app.calls import authorization, flow, reading
from app.calls.access import Access
from app.calls.deps import MAX_RULE_TESTS_PER_USER, CallServices
from app.calls.models import TOOLS_CALL, Call, CallData, DetachedCall
from app.catalog.definitions import ToolInfo
from app.core.db.lists import ListQuery, during
from app.core.db.scans import has_client_gone
from app.core.db.sizes import StoredBytes, first_batch
from app.core.db.statements import table_of
from app.core.errors import RateLimited
from app.core.shares import Tenant
from app.core.tasks import sliced
from app.dataflow.service import CallFlow
from app.dataflow.store import CREDENTIAL_WINDOW, Read, root_session
from app.policy import rules as policy_rules
from app.policy import service as policy
from app.policy.engine import CachedRule, FindAgent
from app.policy.models import DEPLOYMENT, Rule
from app.policy.schemas import ChangedCall, RuleTest, RuleTestResult
from app.policy.service import Subject
from app.policy.stored_rules import UserRules

MAX_CHANGED = 1000
"""In one reply."""

_BATCH_CALLS = 200
_MAX_CACHED_USERS = 200
_MAX_CACHED_CREDENTIALS = 8
"""For each of those users."""
_SPAN_PREFIX_CHARS = len("call_") + 7
"""Ids that share this prefix are under five minutes apart."""

_CALLS = table_of(Call).c
_COLUMNS = (
    *_CALLS["id", "created_at", "user_id", "team_id", "user", "team", "credential_id", "session_id", "slot"],
    *_CALLS["parent_call_id", "agent", "agent_id", "agents_above", "agent_ids_above"],
    *_CALLS["connection_id", "method", "tool", "arguments", "built_in"],
)


@dataclass(frozen=True)
class _CredentialReads:
    """What a credential read from the id `start` on, up to the call that it was loaded for."""

    start: str
    spans: Sequence[tuple[Read, str, str]]
    """A tool, with its first and last call in a few minutes. That settles whether it was read in any given hour."""


@dataclass
class _User:
    access: Access
    with_rule: UserRules
    reads: LRUCache[str, _CredentialReads] = field(default_factory=lambda: LRUCache(_MAX_CACHED_CREDENTIALS))


async def try_rule(
    services: CallServices, principal: Principal, body: RuleTest, find_agent: FindAgent
) -> RuleTestResult:
    """Newest first. Each request gets through at least one call, so following `next_cursor` ends."""
    owner, team = principal.owner, principal.team
    tenant = Tenant(owner.user_id if owner else principal.credential_id, team.id if team else None)
    if not services.rule_tests.try_acquire(tenant):
        detail = f"Too many rules are being tried at once; one user may try {MAX_RULE_TESTS_PER_USER}. Try again soon."
        raise RateLimited("too_many_rule_tests", detail, retry_after=1)
    try:
        return await _try_rule(services, principal, body, find_agent)
    finally:
        services.rule_tests.release(tenant)


async def _try_rule(
    services: CallServices, principal: Principal, body: RuleTest, find_agent: FindAgent
) -> RuleTestResult:
    deadline = monotonic() + services.settings.rule_test_seconds
    rule = await policy_rules.draft(services, principal, body.rule, find_agent)
    replaced = await policy_rules.get_replaceable(services.db, principal, body.replaces) if body.replaces else None
    trial = _Trial(services, rule, replaced)
    bound = {each.scope: _bound_by(each) for each in (rule, replaced) if each}
    where = [reading.visible_to(principal), or_(*bound.values()), *during(Call, "call", body.start, body.end)]
    where.append(_CALLS.erased_at.is_(None))
    result, cursor = trial.result, body.cursor
    while batch := await services.db.scan(partial(_load, [*where, *ListQuery(cursor=cursor).after_cursor(Call)])):
        is_abandoned = await has_client_gone()
        async for call in sliced(batch):
            is_full = len(result.changed) >= MAX_CHANGED
            if cursor != body.cursor and (is_full or is_abandoned or monotonic() > deadline):
                result.stopped_early, result.next_cursor = "too_many_changes" if is_full else "time_limit", cursor
                return result
            await trial.judge(call)
            cursor = call.id
    return result


def _bound_by(rule: Rule) -> ColumnElement[bool]:
    if rule.scope == DEPLOYMENT:
        return true()
    if rule.user_id:
        return _CALLS.user_id == rule.user_id
    return (_CALLS.team == rule.team) & (_CALLS.team_id == rule.team_id)  # The index is on the name.


def _load(where: Sequence[ColumnElement[bool]], session: Session) -> list[CallData]:
    newest = select(_CALLS.id).where(*where).order_by(_CALLS.id.desc()).limit(_BATCH_CALLS)
    ids = [id for (id,) in first_batch(session, newest, StoredBytes(_CALLS.arguments, _CALLS.built_in))]
    rows = session.execute(select(*_COLUMNS).where(_CALLS.id.in_(ids)).order_by(_CALLS.id.desc()))
    return [DetachedCall.of(row._asdict()) for row in rows]


class _Trial:
    def __init__(self, services: CallServices, rule: Rule, replaced: Rule | None) -> None:
        self.result = RuleTestResult()
        self._services, self._rule = services, CachedRule.of(rule)
        self._replaced_id = replaced.id if replaced else None
        self._users: LRUCache[str, _User] = LRUCache(_MAX_CACHED_USERS)

    async def judge(self, call: CallData) -> None:
        services, result, user = self._services, self.result, await self._user(call.user_id)
        # A user who has moved is under another team's rules, which are not for this team's eyes.
        if call.team_id not in (None, user.access.team_id) or (subject := await self._subject(user, call)) is None:
            result.skipped += 1
            return
        result.calls += 1
        is_named = self._names(self._rule.id, user.with_rule, subject, call)
        result.matched += is_named
        if not (is_named or (self._replaced_id and self._names(self._replaced_id, user.access.rules, subject, call))):
            return
        subject = structs.replace(subject, flow=await self._flow(user, subject, call))
        today = await services.access_cache.rules(user.access, call.session_id)
        with_rule = replace(user.with_rule, remembered=today.remembered)
        was = await authorization.decide(services, today, subject, call.agent_refs_above)
        would_be = await authorization.decide(services, with_rule, subject, call.agent_refs_above)
        if was.effect != would_be.effect or (was.effect == "ask" and was.approver != would_be.approver):
            shown = call.model_dump(include={"tool", "user", "session_id", "created_at"})
            result.changed.append(
                ChangedCall(call_id=call.id, was=was.effect, would_be=would_be.effect, reason=would_be.reason, **shown)
            )

    async def _user(self, user_id: str) -> _User:
        """Read past the shared cache, where it would push out the users who are making calls."""
        if (user := self._users.get(user_id)) is None:
            access = await self._services.db.read(partial(self._services.access_cache.read, user_id, None))
            rules = [rule for rule in access.rules.cached_rules if rule.id != self._replaced_id]
            rules += [self._rule] if self._rule.scope in (DEPLOYMENT, access.team_id, user_id) else []
            user = self._users[user_id] = _User(access, access.rules.with_rules(rules))
        return user

    async def _subject(self, user: _User, call: CallData) -> Subject | None:
        """None if the connection or the tool is gone. A disabled user's or connection's calls count."""
        connection = user.access.connections.get(call.connection_id or "")
        tool: ToolInfo | None = None
        if call.built_in is not None:
            connection = authorization.built_in_connection(call.owner)
            tool = authorization.built_in_tool(call.own_name, call.built_in)
        elif call.method != TOOLS_CALL:
            tool = ToolInfo.reading(call.method)
        elif connection:
            tool = await self._services.access_cache.tool(user.access, connection.id, call.own_name)
        if connection is None or tool is None:
            return None
        return Subject(call.owner, connection, tool, call.arguments, call.agent_ref, call.session_id)

    def _names(self, rule_id: str, rules: UserRules, subject: Subject, call: CallData) -> bool:
        subjects = (structs.replace(subject, agent=agent) for agent in {subject.agent, *call.agent_refs_above})
        lists = (listed for each in subjects for listed in policy.for_tool(self._services, rules, each).rule_lists)
        return any(rule.id == rule_id for listed in lists for rule in listed)

    async def _flow(self, user: _User, subject: Subject, call: CallData) -> CallFlow:
        services, session_id = self._services, call.session_id
        root = await services.db.read(partial(root_session, session_id=session_id)) if session_id else None
        scope = flow.scope_of(call, root, before=call.created_at)
        past = CallFlow(services, scope, user.access.connections, subject.connection.id, subject.tool, call.arguments)
        if root is None and call.credential_id:
            past.load_unrecorded_reads = partial(self._credential_reads, user, call.credential_id, call)
        return past

    async def _credential_reads(self, user: _User, credential_id: str, call: CallData) -> list[Read]:
        """Calls come newest first, and two hours are loaded at once, so no stored call is scanned more than twice."""
        start, loaded = flow.id_at(call.created_at - CREDENTIAL_WINDOW), user.reads.get(credential_id)
        if loaded is None or start < loaded.start:
            loaded = user.reads[credential_id] = await self._services.db.scan(partial(_load_reads, call))
        return list({read: None for read, first_id, last_id in loaded.spans if first_id < call.id and last_id >= start})


def _load_reads(call: CallData, session: Session) -> _CredentialReads:
    start = flow.id_at(call.created_at - 2 * CREDENTIAL_WINDOW)
    sent = flow.sent_directly(call.user_id, call.credential_id)
    spans = select(_CALLS.connection_id, _CALLS.tool, func.min(_CALLS.id), func.max(_CALLS.id))
    spans = spans.where(*sent, _CALLS.id >= start, _CALLS.id < call.id)
    rows = session.execute(
        spans.group_by(*_CALLS["connection_id", "tool"], func.substr(_CALLS.id, 1, _SPAN_PREFIX_CHARS))
    )
    return _CredentialReads(start, [(Read(id, tool), first, last) for id, tool, first, last in rows])
