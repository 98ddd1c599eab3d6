from datetime import datetime
from typing import Annotated, ClassVar

from pydantic import BaseModel, Field, HttpUrl, StringConstraints

from app.auth.principal import UserRole
from app.core.schemas import Body, Label, Public, UnknownName
from app.work.events import EventData

_PART = r"[^@\s\x00-\x1f\x7f]+"

Email = Annotated[
    str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=120, pattern=f"^{_PART}@{_PART}$")
]
Secret = Annotated[str, Field(max_length=1024, repr=False)]
NewPassword = Annotated[str, Field(min_length=12, max_length=1024, repr=False)]


class Provider(BaseModel):
    name: str
    title: str
    url: str = Field(description="Send the browser here, with `?next=PATH` or `?invitation=TOKEN`.")


class SignInMethods(BaseModel):
    passwords: bool
    providers: list[Provider]


class SignIn(Body):
    email: Email
    password: Secret


class PasswordChange(Body):
    current_password: Secret
    new_password: NewPassword


class AccountPublic(Public):
    user_id: str
    email: str
    method: str = Field(description="`password` or `openid`.")


class InvitationCreate(Body):
    email: Email
    role: UserRole | None = Field(default=None, description="Default: `member`, or the role that they have.")
    team: Label | None = None
    user: Label | None = Field(default=None, description="Your own id for the user whom the account signs in as.")
    expires_in: int = Field(default=7 * 86_400, ge=1, le=30 * 86_400)
    send_mail: bool = Field(default=True, description="Mail the link to `email`, if mail is set up.")


class InvitationPublic(Public):
    email: str
    role: UserRole | None = Field(description="As it was given. Null keeps the role that the user has.")
    current_role: UserRole | None = Field(description="The user's role now. Null if accepting makes the user.")
    resulting_role: UserRole = Field(description="The role of whoever accepts it.")
    resulting_team: str | None = Field(description="The team of whoever accepts it.")
    resets: bool = Field(description="The account exists, and accepting replaces its way of signing in.")
    expires_at: datetime


class InvitationCreated(InvitationPublic):
    url: str = Field(description="Shown once. Whoever opens it gets the account.")
    mailed: bool = Field(default=False, description="Whether the link is also being sent by mail.")
    warnings: list[UnknownName] = []


class InvitationToken(Body):
    token: Secret


class InvitationAcceptance(InvitationToken):
    password: NewPassword


class HistoryErased(EventData):
    """A team that the user has left was erased, and with it the sessions, runs and calls that they made there."""

    type: ClassVar[str] = "history.erased"


class SessionErased(EventData):
    """A session was deleted or has expired. Its runs are gone, with their events, so `run.finished` may never come."""

    type: ClassVar[str] = "session.erased"


class CallErased(EventData):
    """Stands in for a user's last event, if that was about a call outside a run whose content has expired."""

    type: ClassVar[str] = "call.erased"
    call_id: str


class OpenIdMetadata(BaseModel):
    issuer: str
    authorization_endpoint: HttpUrl
    token_endpoint: HttpUrl
    jwks_uri: HttpUrl
    userinfo_endpoint: HttpUrl | None = None
