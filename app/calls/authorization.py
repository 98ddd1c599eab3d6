"""Decides whether a call may be sent, must ask a person, or is refused."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from msgspec import Struct, structs
from sqlmodel import Session

from app.calls import flow
from app.calls.access import Access
from app.calls.deps import CallServices
from app.calls.models import BUILT_IN, TOOLS_CALL, Approval, CallData
from app.catalog import pins
from app.catalog.definitions import ToolInfo
from app.connections.listed_servers import ServerMatch
from app.connections.models import Connection
from app.core import jsontext
from app.core.db.models import Owner
from app.core.deps import CoreServices
from app.core.process_pool import TooComplex
from app.core.sealing import Sealer
from app.dataflow.schemas import AddressOrigin
from app.policy import engine
from app.policy import flow as flow_rules
from app.policy import service as policy
from app.policy.deps import PolicyServices
from app.policy.engine import AgentRef, CachedRule, Verdict
from app.policy.hooks import HookCall
from app.policy.service import Subject, ToolPolicy
from app.policy.stored_rules import UserRules

MAY_HAVE_RUN_BEFORE_RESTORE = (
    "This call may already have run: the database was restored, and has no record of what happened after its backup. "
    "Check on the server before you approve it."
)

_BUILT_IN_DEFAULT = Verdict("allow", "No rule applies, and the tool is built in.")


@dataclass(frozen=True)
class CallRefusal:
    """Why a call ends without being sent."""

    status: str
    code: str
    detail: str
    rule_id: str | None = None


class Authorization(Struct, frozen=True):
    """A decision to send a call or to ask a person, with the data that it was based on."""

    access: Access
    rules: UserRules
    subject: Subject
    tool_policy: ToolPolicy
    verdict: Verdict
    is_approved: bool
    is_read_only: bool
    unmet_rules: Sequence[CachedRule] = ()
    """The rules for this tool whose `after` did not hold. The claim checks that it still does not."""
    origins: Sequence[AddressOrigin] = ()
    """Where the addresses in its arguments came from. Set only if it needs approval."""

    @property
    def needs_approval(self) -> bool:
        return self.verdict.effect == "ask" and not self.is_approved

    def for_hooks(self, sealer: Sealer, call: CallData) -> HookCall:
        return HookCall(
            call_id=call.id,
            user=call.user,
            team=self.subject.owner.team,
            run_id=call.run_id,
            session_id=call.session_id,
            metadata=call.meta,
            connection=self.subject.connection.name,
            server=ServerMatch(sealer, self.rules.servers, self.subject.connection).operators_name,
            tool=self.subject.tool.name,
            arguments=call.arguments,
            approved=self.is_approved,
        )


async def authorize(
    services: CallServices, access: Access, call: CallData, root_session_id: str | None = None
) -> Authorization | CallRefusal:
    """Evaluates policy, outside any transaction. With a warm cache, only data flow or an approval needs a query."""
    cache, tool = services.access_cache, None
    if call.connection_id in access.connections and call.method == TOOLS_CALL:
        tool = await cache.tool(access, call.connection_id, call.own_name)
    subject = _subject(access, call, tool)
    if isinstance(subject, CallRefusal):
        return subject
    rules = await cache.rules(access, call.session_id)
    if root_session_id or rules.after_rules:
        subject = flow.with_flow(services, access, subject, flow.scope_of(call, root_session_id))
    verdict = await decide(services, rules, subject, call.agent_refs_above)
    if verdict.effect == "deny":
        return CallRefusal("denied", "denied_by_policy", f"The call was denied. {verdict.reason}", verdict.rule_id)
    tool_policy = policy.for_tool(services, rules, subject)
    is_read_only = tool_policy.is_read_only
    if call.restored_at and _writes_outside(call, is_read_only=is_read_only):
        verdict = _ask_after_restore(verdict)
    approval = await services.db.get(Approval, call.approval_id) if call.approval_id else None
    is_approved = approval is not None and _approval_covers(approval, subject, verdict)
    unmet = await _unmet_rules(services, rules, subject, call) if rules.after_rules else ()
    origins = await policy.origins(services, subject) if verdict.effect == "ask" and not is_approved else ()
    return Authorization(access, rules, subject, tool_policy, verdict, is_approved, is_read_only, unmet, origins)


async def _unmet_rules(
    services: PolicyServices, rules: UserRules, subject: Subject, call: CallData
) -> list[CachedRule]:
    subjects = (structs.replace(subject, agent=agent) for agent in {subject.agent, *call.agent_refs_above})
    for_tool = (rule for each in subjects for rule in policy.for_tool(services, rules, each).flow_rules)
    if not (subject.flow and (after_rules := [rule for rule in for_tool if rule.after is not None])):
        return []
    met = flow_rules.rules_met(subject.flow, rules, after_rules, await subject.flow.reads())
    return [rule for rule in after_rules if rule.id not in met]


async def of_sent_call(
    services: CallServices, access: Access, call: CallData, root_session_id: str | None
) -> Authorization | CallRefusal:
    """Authorizes fetching a task's result. It applies no rule, since the call has already been sent."""
    if access.owner is None:
        return CallRefusal("failed", access.refusal or "", f"The call was stopped, because {access.why_refused}.")
    if (connection := access.connections.get(call.connection_id or "")) is None:
        return CallRefusal("failed", "connection_gone", "The connection was deleted, or is no longer the user's.")
    if connection.status == "disabled":
        return CallRefusal("failed", "connection_disabled", "The connection was disabled.")
    tool = await services.access_cache.tool(access, connection.id, call.own_name)
    tool = tool or ToolInfo.of(call.own_name, {}, "", "", None)
    subject = Subject(access.owner, connection, tool, call.arguments, call.agent_ref, call.session_id)
    if root_session_id:
        subject = flow.with_flow(services, access, subject, flow.scope_of(call, root_session_id))
    tool_policy, verdict = policy.for_tool(services, access.rules, subject), Verdict("allow", "The call has been sent.")
    is_approved = call.approval_id is not None
    return Authorization(access, access.rules, subject, tool_policy, verdict, is_approved, call.read_only)


def still_holds(services: CallServices, session: Session, authorization: Authorization, call: CallData) -> bool:
    """Whether the data behind a decision is unchanged. A change to the user's other data does not count."""
    call_flow, unmet = authorization.subject.flow, authorization.unmet_rules
    if (
        call_flow
        and unmet
        and flow_rules.rules_met(call_flow, authorization.rules, unmet, call_flow.reads_now(session))
    ):
        return False
    access = services.access_cache.read(call.user_id, authorization.access, session)
    if access.versions == authorization.access.versions:
        return True
    subject, rules = read_subject(session, access, call)
    return (
        isinstance(subject, Subject) and is_unchanged(authorization.subject, subject) and rules == authorization.rules
    )


def is_unchanged(before: Subject, subject: Subject) -> bool:
    return (
        subject.owner == before.owner
        and subject.connection.version == before.connection.version
        and (subject.tool.digest, subject.tool.changed) == (before.tool.digest, before.tool.changed)
    )


def read_subject(session: Session, access: Access, call: CallData) -> tuple[Subject | CallRefusal, UserRules]:
    """What `authorize` decides on, for a caller that is inside a transaction."""
    tool = pins.current(session, call.connection_id, call.own_name) if call.connection_id else None
    return _subject(access, call, tool), access.rules.in_session(session, call.user_id, call.session_id)


async def decide(
    services: PolicyServices, rules: UserRules, subject: Subject, agents_above: Sequence[AgentRef | None] = ()
) -> Verdict:
    """A sub-agent gets the strictest of its own verdict and those of the agents above it."""
    others = [structs.replace(subject, agent=agent) for agent in dict.fromkeys(agents_above) if agent != subject.agent]
    verdicts = [await _decide_one(services, rules, each) for each in (subject, *others)]
    return max(verdicts, key=lambda verdict: verdict.strictness)


async def is_always_denied(services: CoreServices, rules: UserRules, built_in: Subject) -> bool:
    return await engine.possible_effects(policy.matching_rules(services, rules, built_in), "allow") == {"deny"}


async def check_arguments(
    services: CoreServices, user_id: str, tool: ToolInfo, arguments: object
) -> CallRefusal | None:
    try:
        problems = await services.validator.problems_for_server(user_id, tool.input_schema, arguments, tool.digest)
    except TooComplex as error:
        detail = f"The call was not sent. Checking its arguments against the tool's schema {error.reason}."
        return CallRefusal("failed", error.code, detail)
    if not problems:
        return None
    detail = f"The arguments do not fit the tool's schema: {'; '.join(problems)}. Correct them."
    return CallRefusal("failed", "invalid_arguments", detail)


def is_same_json(one: object, other: object) -> bool:
    """Unlike `==`, this tells 0 from false."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


@lru_cache(maxsize=1024)
def built_in_connection(owner: Owner) -> Connection:
    """The connection that rules and hooks see for a built-in tool. It is never stored, and is read-only."""
    return Connection(id=BUILT_IN, name=BUILT_IN, server=BUILT_IN, status="connected", **owner.columns)


def built_in_tool(name: str, definition: dict[str, Any], description: str = "") -> ToolInfo:
    # Approvals store the digest, so its floats must stay spelt as Python spells them.
    written = json.dumps(jsontext.clean([name, definition]), separators=(",", ":"), ensure_ascii=False)
    digest = hashlib.sha256(written.encode()).hexdigest()
    annotations = {"readOnlyHint": definition["read_only"]}
    return ToolInfo(name, description, definition["input_schema"], None, annotations, digest, changed=False)


def _subject(access: Access, call: CallData, tool: ToolInfo | None) -> Subject | CallRefusal:
    if access.owner is None:
        return CallRefusal("denied", access.refusal or "", f"The call was denied, because {access.why_refused}.")
    connection = access.connections.get(call.connection_id or "")
    if call.built_in is not None:
        connection, tool = built_in_connection(access.owner), built_in_tool(call.own_name, call.built_in)
    elif call.method != TOOLS_CALL:
        tool = ToolInfo.reading(call.method)
    if connection is None and call.on_team_connection:
        detail = "The team's connection was deleted, or the user has left the team, so the call was not sent."
        return CallRefusal("failed", "connection_gone", detail)
    if connection is None:
        return CallRefusal("failed", "connection_gone", "The connection was deleted, so the call was not sent.")
    if connection.status == "disabled":
        return CallRefusal("failed", "connection_disabled", "The connection is disabled, so the call was not sent.")
    if tool is None:
        return CallRefusal("failed", "unknown_tool", f"The server no longer offers `{call.own_name}`.")
    return Subject(access.owner, connection, tool, call.arguments, call.agent_ref, call.session_id)


async def _decide_one(services: PolicyServices, rules: UserRules, subject: Subject) -> Verdict:
    if subject.connection.id != BUILT_IN:
        return await policy.decide(services, rules, subject)
    # An approval can be remembered only for a stored connection.
    verdict = await policy.decide_built_in(services, rules, subject)
    return replace(verdict, can_remember=False) if verdict else _BUILT_IN_DEFAULT


def _writes_outside(call: CallData, *, is_read_only: bool) -> bool:
    """Whether the call may change something that a restore does not undo. Our own tools change only the database."""
    if call.built_in is None:
        return not is_read_only
    return call.by_host and not call.built_in["read_only"] and not call.has_begun


def _ask_after_restore(verdict: Verdict) -> Verdict:
    if verdict.effect == "ask":
        return replace(verdict, reason=f"{MAY_HAVE_RUN_BEFORE_RESTORE} {verdict.reason}")
    return Verdict("ask", MAY_HAVE_RUN_BEFORE_RESTORE)


def _approval_covers(approval: Approval, subject: Subject, verdict: Verdict) -> bool:
    # If a rule now asks for a second person, the requester's own approval is not enough.
    is_right_person = verdict.approver == "user" or approval.decider_id != subject.owner.user_id
    has_changed_team = approval.approver == "team" and approval.approver_team_id != subject.owner.team_id
    return (
        approval.status == "approved"
        and approval.tool_digest == subject.tool.digest
        and is_same_json(approval.arguments, subject.arguments)
        and is_right_person
        and not (verdict.approver == "team" and has_changed_team)
    )
