"""Whether a call may go now. Asked before the slow steps, and again inside the transaction that claims it."""

import json
from dataclasses import dataclass

from app.auth.models import User
from app.calls import verdicts
from app.calls.models import TOOLS_CALL, Approval, Call
from app.catalog import service as catalog
from app.catalog.service import ToolInfo
from app.connections.models import Connection
from app.core import validation
from app.core.db.session import Session
from app.core.runtime import Runtime
from app.policy.hooks import HookCall
from app.policy.service import Subject, Verdict


@dataclass(frozen=True)
class Stopped:
    status: str
    code: str
    detail: str
    rule_id: str | None = None


@dataclass(frozen=True)
class Clearance:
    subject: Subject
    verdict: Verdict
    approved: bool

    @property
    def needs_approval(self) -> bool:
        return self.verdict.effect == "ask" and not self.approved

    def is_like(self, other: "Clearance") -> bool:
        """Whether what was checked and opened for `other` holds for this one."""
        return self._versions == other._versions

    @property
    def _versions(self) -> object:
        subject = self.subject
        return subject.owner, subject.connection.version, subject.tool.digest, self.needs_approval, self.approved

    def for_hooks(self, call: Call) -> HookCall:
        return HookCall(
            call_id=call.id,
            user=call.user,
            team=self.subject.owner.team,
            run_id=call.run_id,
            session_id=call.session_id,
            metadata=call.meta,
            connection=self.subject.connection.name,
            server=self.subject.connection.server,
            tool=self.subject.tool.name,
            arguments=call.arguments,
            approved=self.approved,
        )


def survey(rt: Runtime, session: Session, call: Call) -> Clearance | Stopped:
    subject = subject_of(session, call)
    if isinstance(subject, Stopped):
        return subject
    verdict = verdicts.decide(rt, session, subject, call.agents_above)
    if verdict.effect == "deny":
        return Stopped("denied", "denied_by_policy", f"The call was denied. {verdict.reason}", verdict.rule_id)
    approval = session.get(Approval, call.approval_id) if call.approval_id else None
    return Clearance(subject, verdict, approval is not None and _covers(approval, subject, verdict))


def presume(rt: Runtime, session: Session, subject: Subject) -> Clearance | None:
    """For a new call, from what its caller has just read. The claim checks it all, and a refusal needs a survey."""
    verdict = verdicts.decide(rt, session, subject, None)
    return None if verdict.effect == "deny" else Clearance(subject, verdict, approved=False)


def subject_of(session: Session, call: Call) -> Subject | Stopped:
    user = session.get(User, call.user_id)
    if user is None or user.disabled:
        return Stopped("denied", "user_disabled", "The call was denied, because its user is disabled.")
    if call.built_in is not None:
        ours, built_in = verdicts.built_in_connection(user.owner), verdicts.built_in_tool(call.own_name, call.built_in)
        return Subject(user.owner, ours, built_in, call.arguments, call.agent, call.session_id)
    connection = session.get(Connection, call.connection_id) if call.connection_id else None
    if connection is None or connection.user_id != call.user_id:
        return Stopped("failed", "connection_gone", "The connection was deleted, so the call was not sent.")
    if connection.status == "disabled":
        return Stopped("failed", "connection_disabled", "The connection is disabled, so the call was not sent.")
    is_tool = call.method == TOOLS_CALL
    tool = catalog.current(session, connection.id, call.own_name) if is_tool else ToolInfo.reading(call.method)
    if tool is None:
        return Stopped("failed", "unknown_tool", f"The server no longer offers `{call.own_name}`.")
    return Subject(user.owner, connection, tool, call.arguments, call.agent, call.session_id)


def argument_faults(tool: ToolInfo, arguments: object) -> str | None:
    faults = validation.problems(tool.input_schema, arguments)
    return f"The arguments do not fit the tool's schema: {'; '.join(faults)}. Correct them." if faults else None


def is_same(one: object, other: object) -> bool:
    """As JSON. To Python, 0 equals False."""
    return json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)


def _covers(approval: Approval, subject: Subject, verdict: Verdict) -> bool:
    # A rule that has since asked for a second person is not met by the requester's own approval.
    right_person = verdict.approver == "user" or approval.decider_id != subject.owner.user_id
    has_changed_team = approval.approver == "team" and approval.approver_team_id != subject.owner.team_id
    return (
        approval.status == "approved"
        and approval.tool_digest == subject.tool.digest
        and is_same(approval.arguments, subject.arguments)
        and right_person
        and not (verdict.approver == "team" and has_changed_team)
    )
