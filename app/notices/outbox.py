"""Stores a notice in the commit that causes it, and later groups each person's notices into one mail."""

from collections import defaultdict
from datetime import timedelta
from functools import cache, partial

from sqlmodel import col, select

from app.accounts.invitations import InvitationToMail
from app.auth.models import User
from app.calls.records import QuestionAsked
from app.calls.schemas import ApprovalRequested, RunWaiting
from app.connections.states import ConnectionNeedsAuthorization
from app.core.db.transaction import BeforeCommitHook, BeforeCommitHooks, Transaction
from app.core.ids import new_id, now
from app.core.sealing import Sealer
from app.core.settings import Settings
from app.notices import subjects
from app.notices.models import Mail, Notice
from app.webhooks.outbox import needs_a_server
from app.work.events import NewEvent

MAX_SUBJECTS_PER_MAIL = 50
_BATCH_SIZE = 50
_GROUPING_SHARE = 1 / 3
"""The part of DEPUTIZE_MAIL_DELAY_SECONDS that a mail waits for more notices. A notice waits for the rest."""

_SUBJECT_FIELDS = {ApprovalRequested.type: "approval_id", ConnectionNeedsAuthorization.type: "connection_id"}


def hooks(settings: Settings, sealer: Sealer) -> BeforeCommitHooks:
    """There are none unless mail is set up."""
    if settings.smtp_url is None:
        return []
    return [
        BeforeCommitHook(NewEvent, partial(_add_for_events, settings)),
        BeforeCommitHook(QuestionAsked, partial(_add_for_questions, settings)),
        BeforeCommitHook(InvitationToMail, partial(_add_invitations, sealer)),
    ]


def _add_for_events(settings: Settings, tx: Transaction, events: list[NewEvent]) -> None:
    for event in events:
        if field := _SUBJECT_FIELDS.get(event.row["type"]):
            _add(settings, tx, event.row["user_id"], event.row["data"][field])
        elif event.row["type"] == RunWaiting.type and needs_a_server(event.row):
            _add(settings, tx, event.row["user_id"], event.row["run_id"])


def _add_for_questions(settings: Settings, tx: Transaction, questions: list[QuestionAsked]) -> None:
    for question in questions:
        _add(settings, tx, question.user_id, question.call_id)


def _add(settings: Settings, tx: Transaction, user_id: str, subject_id: str) -> None:
    due_at = now() + timedelta(seconds=settings.mail_delay_seconds * (1 - _GROUPING_SHARE))
    tx.add(Notice(id=new_id("ntc"), user_id=user_id, subject_id=subject_id, due_at=due_at))


def _add_invitations(sealer: Sealer, tx: Transaction, invitations: list[InvitationToMail]) -> None:
    for each in invitations:
        recipient = each.invitation.model_dump(include={"user_id", "user", "email"})
        mail = Mail(id=new_id("mail"), subject_ids=[each.invitation.id], team=each.team, due_at=now(), **recipient)
        sealer.put(mail, "invitation_url", each.url)
        tx.add(mail)


def group_due_notices(settings: Settings, tx: Transaction) -> None:
    """Moves a batch of notices into their recipients' mail, and drops those that no longer wait."""
    due = select(Notice).where(Notice.due_at <= now()).order_by(col(Notice.due_at)).limit(_BATCH_SIZE)
    approvers = cache(lambda deciders: deciders.with_email(tx))
    by_recipient: defaultdict[str, list[str]] = defaultdict(list)
    for notice in tx.exec(due).all():
        tx.delete(notice)
        if (subject := subjects.load(tx, settings, notice.subject_id)) is None:
            continue
        # A team's connection has a notice for each admin already.
        is_for_others = subject.deciders and subject.row.user_id == notice.user_id
        for user in approvers(subject.deciders) if is_for_others else [tx.get(User, notice.user_id)]:
            if user and subject.is_for(user):
                by_recipient[user.id].append(notice.subject_id)
    for user_id, subject_ids in by_recipient.items():
        _add_to_mail(settings, tx, tx.get_one(User, user_id), subject_ids)


def _add_to_mail(settings: Settings, tx: Transaction, user: User, subject_ids: list[str]) -> None:
    unsent = select(Mail).filter_by(user_id=user.id, status="pending", team=user.team, holder=None, invitation_url=None)
    mail = tx.exec(unsent.order_by(col(Mail.id).desc()).limit(1)).first()
    for id in subject_ids:
        if mail is None or len(mail.subject_ids) >= MAX_SUBJECTS_PER_MAIL:
            due_at = now() + timedelta(seconds=settings.mail_delay_seconds * _GROUPING_SHARE)
            recipient = user.model_dump(include={"user", "team", "email"})
            tx.add(mail := Mail(id=new_id("mail"), user_id=user.id, subject_ids=[], due_at=due_at, **recipient))
        if id not in mail.subject_ids:
            mail.subject_ids = [*mail.subject_ids, id]
