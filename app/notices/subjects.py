"""What waits for a person: whether it still does, who may hear of it, and what they are told."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Text, func, type_coerce
from sqlmodel import Session, col, select

from app.accounts.models import Invitation
from app.auth import users
from app.auth.models import User
from app.calls.models import Approval, Call
from app.calls.schemas import with_links
from app.connections.models import Connection
from app.core.db.sizes import without_large_columns
from app.core.ids import now
from app.core.settings import Settings
from app.notices.text import Link, Paragraph, inert
from app.runs import connection_waits
from app.runs.models import Run

MAX_APPROVERS_TOLD = 100
_MAX_QUOTED = 400


@dataclass(frozen=True)
class Deciders:
    """The users with one of these roles in a team or, with no team, anywhere."""

    team_id: str | None
    roles: tuple[str, ...]

    def include(self, user: User) -> bool:
        return user.role in self.roles and self.team_id in (None, user.team_id)

    def with_email(self, session: Session) -> Sequence[User]:
        found = select(User).where(col(User.role).in_(self.roles), col(User.email).is_not(None), ~col(User.disabled))
        found = found.where(User.team_id == self.team_id) if self.team_id else found
        return session.exec(found.order_by(User.id).limit(MAX_APPROVERS_TOLD)).all()


@dataclass(frozen=True)
class Subject:
    row: Approval | Call | Connection | Run
    paragraph: Paragraph
    deciders: Deciders | None = None
    """Who settles it, if its owner does not."""

    def is_for(self, user: User) -> bool:
        if user.email is None or users.refusal(user):
            return False
        if self.deciders:
            return user.id != self.row.user_id and self.deciders.include(user)
        return user.id == self.row.user_id and self.row.team_id in (None, user.team_id)


def load(session: Session, settings: Settings, id: str) -> Subject | None:
    """None once it no longer waits."""
    loaders = {"apr": _approval, "call": _question, "conn": _connection, "run": _missing_servers}
    return loaders[id.partition("_")[0]](session, settings, id)


def _approval(session: Session, settings: Settings, id: str) -> Subject | None:
    approval = session.get(Approval, id, options=without_large_columns(Approval))
    if approval is None or approval.status != "pending" or approval.expires_at <= now():
        return None
    lines = [f"Server: {inert(approval.server)}"] if approval.server else []
    if settings.notify_arguments:
        start = func.substr(type_coerce(Approval.arguments, Text), 1, _MAX_QUOTED + 1)
        lines.append(f"Arguments: {inert(session.exec(select(start).where(Approval.id == id)).one(), _MAX_QUOTED)}")
    lines.append(f"Expires: {approval.expires_at:%Y-%m-%d %H:%M} UTC")
    title = f"Approval needed: {inert(approval.tool)}, for {inert(approval.user)}"
    paragraph = Paragraph(title, lines, Link("Review it", f"{settings.public_url}/approvals/{id}"))
    if approval.approver != "team":
        return Subject(approval, paragraph)
    roles = ("approver", "team_admin", "admin") if approval.approver_team_id else ("admin",)
    return Subject(approval, paragraph, Deciders(approval.approver_team_id, roles))


def _question(session: Session, settings: Settings, id: str) -> Subject | None:
    call = session.get(Call, id, options=without_large_columns(Call))
    if call is None or call.status != "awaiting_input" or call.by_host:
        return None
    prompts = [each["prompt"] for key, each in (call.questions or {}).items() if key not in (call.answers or {})]
    if not prompts:
        return None
    title = f"A question from {inert(call.tool)}, for {inert(call.user)}"
    link = Link("Answer it", f"{settings.public_url}/approvals")
    return Subject(call, Paragraph(title, [f"It asks: “{inert(prompts[0], _MAX_QUOTED)}”"], link))


def _connection(session: Session, settings: Settings, id: str) -> Subject | None:
    connection = session.get(Connection, id)
    if connection is None or connection.status == "disabled":
        return None
    if connection.status == "needs_authorization":
        why = "It has stopped working, and agents cannot use it until it is connected again."
    elif connection.wanted_scopes is not None:
        why = "Its server wants more access than was granted."
    else:
        return None
    title = f"Reconnect {inert(connection.name)}, for {inert(connection.user or connection.team or '')}"
    link = Link("Reconnect", f"{settings.public_url}/connect?connection={id}")
    paragraph = Paragraph(title, [f"Server: {inert(connection.server)}", why], link)
    return Subject(connection, paragraph, Deciders(connection.team_id, ("team_admin",)) if connection.shared else None)


def _missing_servers(session: Session, settings: Settings, id: str) -> Subject | None:
    if (run := session.get(Run, id, options=without_large_columns(Run))) is None:
        return None
    waits = with_links(settings.public_url, connection_waits.waits_of(run))
    if not (
        links := {each.server: each.url for each in waits if each.server and each.url and not each.needs_team_admin}
    ):
        return None
    title = f"Connect {inert(', '.join(links))}, for {inert(run.user)}"
    lines = ["An agent is waiting, and goes on once that is done.", f"Expires: {run.parked_until:%Y-%m-%d %H:%M} UTC"]
    return Subject(run, Paragraph(title, lines, Link("Connect", next(iter(links.values())))))


def describe_invitation(session: Session, settings: Settings, id: str, url: str) -> Paragraph | None:
    """None once it has been used, replaced or withdrawn, or has expired."""
    invitation = session.get(Invitation, id)
    if invitation is None or invitation.expires_at <= now():
        return None
    lines = [f"Team: {inert(invitation.team)}"] if invitation.team else []
    lines.append(f"Expires: {invitation.expires_at:%Y-%m-%d %H:%M} UTC")
    lines.append("Whoever has this link gets the account, so do not pass it on. If you did not expect it, ignore it.")
    if invitation.resets:
        return Paragraph("Set a new way to sign in", lines, Link("Set it", url))
    return Paragraph("You are invited", lines, Link("Accept", url))
