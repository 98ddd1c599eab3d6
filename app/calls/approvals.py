"""Lists approvals, and approves or denies them. The first decision on an approval is final."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from msgspec import structs
from sqlalchemy import ColumnElement, and_
from sqlmodel import Session, col, select

from app.auth.principal import Principal
from app.calls import authorization, flow, records
from app.calls.authorization import CallRefusal, check_arguments, is_same_json, is_unchanged
from app.calls.deps import CallServices
from app.calls.models import Approval, Call
from app.calls.schemas import ApprovalPublic, ApprovalSchema, Consent, Decision, DecisionResult, DecisionResults, Denial
from app.connections.models import Connection
from app.core import jsontext
from app.core.db.database import Database
from app.core.db.lists import ListQuery, View, equal, per_row
from app.core.db.transaction import UserTransaction
from app.core.errors import Conflict, DeputizeError, Forbidden, Invalid, NotFound
from app.core.ids import now
from app.core.jsontext import Json
from app.core.reply_memory import Reservation
from app.core.schemas import Page, Problem
from app.core.tasks import sliced
from app.dataflow import reading
from app.dataflow import store as flow_store
from app.dataflow.addresses import Address
from app.dataflow.schemas import AddressOrigin
from app.policy import service as policy
from app.policy import stored_rules
from app.policy.engine import AgentRef, Verdict
from app.policy.service import Subject
from app.policy.stored_rules import UserRules
from app.work import leases

_VIEW = View(Approval, per_row(ApprovalPublic.of), raw=("arguments", "requested_arguments"))
_MAX_ATTEMPTS = 5


@dataclass(frozen=True)
class _Review:
    """What an edit, or a request to remember, is judged on. Judging may be slow, so it is done between two writes."""

    subject: Subject
    """With the arguments as approved."""
    rules: UserRules
    agents_above: Sequence[AgentRef | None]
    is_edit: bool
    requested_arguments: Json
    verdict: Verdict | None = None
    origins: Sequence[AddressOrigin] = ()
    """For an edit."""
    added_addresses: Sequence[Address] = ()
    """Those that the approver wrote."""


async def show(db: Database, principal: Principal, id: str, reservation: Reservation) -> ApprovalPublic:
    principal.require("approvals", "runs:read")
    if shown := await _VIEW.one(db, reservation, col(Approval.id) == id, _visible_to(principal)):
        return shown
    raise NotFound.of("approval")


async def schema_of(services: CallServices, principal: Principal, id: str) -> ApprovalSchema:
    principal.require("approvals")

    def read(session: Session) -> ApprovalSchema:
        approval = _find(session, principal, id)
        if approval.status != "pending":
            raise Conflict("already_decided", f"This approval is already {approval.status}, and cannot be edited.")
        call = session.get_one(Call, approval.call_id)
        subject, _ = authorization.read_subject(session, services.access_cache.read(call.user_id, None, session), call)
        if isinstance(subject, CallRefusal):
            raise Conflict(subject.code, f"{subject.detail} Deny the call.")
        return ApprovalSchema(input_schema=subject.tool.input_schema)

    return await services.db.read(read)


async def list_all(
    db: Database, principal: Principal, list_query: ListQuery, *, status: str | None, run_id: str | None
) -> Page[ApprovalPublic]:
    principal.require("approvals", "runs:read")
    where = equal(Approval, status=status, run_id=run_id)
    return await _VIEW.page(db, list_query, _visible_to(principal, *where))


async def decide(services: CallServices, principal: Principal, id: str, body: Denial, *, approve: bool) -> Approval:
    principal.require("approvals")
    owner_id = await services.db.first(select(Approval.user_id).where(Approval.id == id, _visible_to(principal)))
    if owner_id is None:
        raise NotFound.of("approval")
    noted = await _addresses_in_note(services, id, body.note) if body.note and not approve else []

    def apply(judged: _Review | None, tx: UserTransaction) -> Approval | _Review:
        approval = _find(tx, principal, id)
        if approval.approver == "team" and approve:
            _require_second_person(principal, approval)
        elif approve:
            principal.require_may_act_for(approval)
        if _is_repeat(approval, body, approve=approve):
            return approval
        call = tx.get_one(Call, approval.call_id)
        consent = body if approve and isinstance(body, Consent) else None
        if review := _review(services, tx, approval, call, consent) if consent else None:
            if not (judged and is_unchanged(judged.subject, review.subject) and judged.rules == review.rules):
                return review
            review = judged
        approval.note, approval.decider_id = body.note, principal.actor.id
        approval.decided_by = principal.owner.user if principal.owner else principal.credential_id
        if consent:
            _approve(tx, principal, approval, call, consent, review)
            if approval.remember:
                stored_rules.forget_oldest(tx, call.user_id, keep=services.settings.max_remembered_approvals)
        else:
            _deny(tx, principal, approval, call)
            _record_as_persons(tx, call, noted)
        return approval

    judged = None
    for _ in range(_MAX_ATTEMPTS):
        outcome = await services.db.write_for(owner_id, partial(apply, judged))
        if isinstance(outcome, Approval):
            return outcome
        judged = await _judge(services, outcome)
    raise Conflict("rules_changed", "The user's rules or the tool kept changing during the check. Try again.")


async def decide_many(services: CallServices, principal: Principal, decisions: Sequence[Decision]) -> DecisionResults:
    principal.require("approvals")
    results, room = [], services.settings.max_page_bytes
    for decision in decisions:
        results.append(result := DecisionResult(id=decision.id))
        try:
            approval = await decide(services, principal, decision.id, decision, approve=decision.decision == "approve")
        except DeputizeError as error:
            result.error = Problem(code=error.code, detail=error.detail)
            continue
        if room > 0:
            result.approval = ApprovalPublic.of(approval)
            room -= len(jsontext.encode([approval.arguments, approval.requested_arguments]))
    return DecisionResults(data=results)


def _require_second_person(principal: Principal, approval: Approval) -> None:
    if principal.actor.id == approval.user_id:
        raise Forbidden("approver_required", "A rule says that another person, an approver of your team, decides.")
    if approval.user_id in principal.author_ids:
        raise Forbidden(
            "approver_required",
            "A rule says that another person decides, and this credential comes from a key that the requester made. "
            "Decide with one that they did not make.",
        )


def _approve(
    tx: UserTransaction, principal: Principal, approval: Approval, call: Call, body: Consent, review: _Review | None
) -> None:
    """`remember` stays null on the approval when nothing could be remembered."""
    if review and review.is_edit:
        approval.requested_arguments = approval.arguments
        approval.arguments = call.arguments = review.subject.arguments
        call.edited = True
        approval.origins = [each.model_dump() for each in review.origins] or None
        still_held = review.verdict.new_hosts if review.verdict else ()
        approval.new_hosts = [host for host in approval.new_hosts or () if host in still_held] or None
        _record_as_persons(tx, call, review.added_addresses)
    can_remember = review and review.verdict and review.verdict.can_remember
    if body.remember == "host":
        if review and approval.new_hosts:
            policy.remember_hosts(tx, review.subject, approval.new_hosts, principal.actor)
            approval.remember = body.remember
    elif body.remember and review and can_remember and review.subject.tool.digest == approval.tool_digest:
        policy.remember(tx, review.subject, body.remember, principal.actor)
        approval.remember = body.remember
    records.close_approval(tx, call, approval, "approved", principal.actor)
    call.parked_until = None
    leases.queue(tx, call)


def _deny(tx: UserTransaction, principal: Principal, approval: Approval, call: Call) -> None:
    detail = "The call was denied by a person." + (f" Their note: {approval.note}" if approval.note else "")
    records.finish(tx, call, "denied", "denied_by_person", detail, actor=principal.actor)
    if call.run_id:
        leases.wake(tx, call.run_id)


def _review(
    services: CallServices, tx: UserTransaction, approval: Approval, call: Call, body: Consent
) -> _Review | None:
    """None for a plain approval, which needs no check."""
    is_edit = body.arguments is not None and not is_same_json(body.arguments, approval.arguments)
    if not (is_edit or body.remember):
        return None
    if body.remember == "session" and call.session_id is None:
        raise Invalid("no_session", "This call is in no session. Use `remember: always`, or leave it out.")
    # A remembered approval refers to the connection. A team's is deleted under the team's lock, which this lacks.
    tx.exec(select(Connection.id).where(Connection.id == call.connection_id).with_for_update(read=True, key_share=True))
    access = services.access_cache.read(call.user_id, None, tx)
    subject, rules = authorization.read_subject(tx, access, call)
    if isinstance(subject, CallRefusal):
        raise Conflict(subject.code, f"{subject.detail} Deny the call.")
    if body.arguments is not None and is_edit:
        subject = structs.replace(subject, arguments=body.arguments)
    scope = flow.scope_of(call, call.session_id and flow_store.root_session(tx, call.session_id))
    subject = flow.with_flow(services, access, subject, scope)
    return _Review(subject, rules, call.agent_refs_above, is_edit, approval.arguments)


async def _judge(services: CallServices, review: _Review) -> _Review:
    subject, user_id = review.subject, review.subject.owner.user_id
    if review.is_edit and (refusal := await check_arguments(services, user_id, subject.tool, subject.arguments)):
        raise Invalid(refusal.code, refusal.detail)
    verdict = await authorization.decide(services, review.rules, subject, review.agents_above)
    if review.is_edit and verdict.effect == "deny":
        raise Invalid("denied_by_policy", f"A rule denies those arguments. {verdict.reason} The approval stays open.")
    if not review.is_edit:
        return replace(review, verdict=verdict)
    edited = await reading.arguments(services, user_id, subject.arguments, subject.tool.input_schema)
    added = await _not_in(services, user_id, [each.address for each in edited.addresses], review.requested_arguments)
    values = {address.value for address in added}
    origins = [
        AddressOrigin(value=each.value, origin="user") if each.value in values else each
        for each in await policy.origins(services, subject)
    ]
    return replace(review, verdict=verdict, origins=origins, added_addresses=added)


async def _addresses_in_note(services: CallServices, id: str, note: str) -> list[Address]:
    if (approval := await services.db.get(Approval, id)) is None or approval.session_id is None:
        return []
    written = await reading.person_text(services, approval.user_id, note)
    return await _not_in(services, approval.user_id, written.addresses, approval.arguments)


async def _not_in(services: CallServices, user_id: str, addresses: Sequence[Address], arguments: Json) -> list[Address]:
    """A person who shortens an address, or writes "not to that host", has not chosen the host."""
    if not addresses or not (asked := await reading.arguments(services, user_id, arguments, {})).is_complete:
        return []
    hosts = {f".{each.host or each.canonical}" for each in (*asked.echoes, *(each.address for each in asked.addresses))}
    return [
        address
        async for address in sliced(addresses)
        if not any(host.endswith(f".{address.host or address.canonical}") for host in hosts)
    ]


def _record_as_persons(tx: UserTransaction, call: Call, addresses: Sequence[Address]) -> None:
    if addresses and call.session_id:
        flow_store.add_person_addresses(
            tx, flow.scope_of(call, flow_store.root_session(tx, call.session_id)), addresses
        )


def _is_repeat(approval: Approval, body: Denial, *, approve: bool) -> bool:
    status = "expired" if approval.status == "pending" and approval.expires_at <= now() else approval.status
    if status == "pending":
        return False
    edit = body.arguments if approve and isinstance(body, Consent) else None
    asked = approval.arguments if approval.requested_arguments is None else approval.requested_arguments
    same_arguments = not approve or is_same_json(asked if edit is None else edit, approval.arguments)
    if status != ("approved" if approve else "denied") or not same_arguments:
        other = "" if same_arguments or status != "approved" else ", with other arguments"
        raise Conflict("already_decided", f"This approval is already {status}{other}. That cannot be changed.")
    return True


def team_decided_for(principal: Principal) -> str | None:
    """The id of the team whose requests for a second person the caller may decide."""
    may_decide = principal.role in ("approver", "team_admin") and "approvals" in principal.scopes
    return principal.team.id if may_decide and principal.team else None


def _visible_to(principal: Principal, *where: ColumnElement[bool]) -> ColumnElement[bool]:
    """A person who is a team's admin has an approver's view. What a member decides alone stays that member's."""
    own = and_((principal.personal if principal.managed_team else principal).owns(Approval), *where)
    team_id = team_decided_for(principal)
    # With `where` outside the OR, SQLite would read every team's approvals of that status.
    return own | and_(col(Approval.approver_team_id) == team_id, *where) if team_id else own


def _find(session: Session, principal: Principal, id: str) -> Approval:
    approval = session.exec(select(Approval).where(Approval.id == id, _visible_to(principal))).first()
    if approval is None:
        raise NotFound.of("approval")
    return approval
