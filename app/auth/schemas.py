from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, StringConstraints, field_validator, model_validator

from app.auth.principal import Scope, UserRole
from app.auth.redirects import MAX_PATH_LENGTH, is_own_path
from app.core.edits import Edit
from app.core.mail_addresses import check_address
from app.core.schemas import Body, Label, Public, SetBy, UnknownName

MailAddress = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True), AfterValidator(check_address)]


class UserCreate(Body):
    user: Label = Field(description="Your own id for the user.")
    display_name: Label | None = Field(default=None, description="What the console calls them.")
    team: Label | None = None
    role: UserRole = "member"
    email: MailAddress | None = Field(default=None, description="Where they are told of what waits for them.")


class UserUpdate(Edit):
    display_name: Label | None = Field(default=None, description="Null clears it.")
    team: Label | None = Field(default=None, description="Null takes the user out of their team.")
    role: UserRole | None = None
    disabled: bool | None = None
    email: MailAddress | None = Field(default=None, description="Null stops their mail.")


class UserPublic(Public):
    display_name: str | None = None
    role: UserRole
    role_set_by: SetBy = Field(description="A team's admins cannot change an `auditor` whom the operator placed.")
    email: str | None = None
    disabled: bool
    team_disabled: bool = Field(description="Their team is suspended, or being erased.")
    namespace: str = Field(description="`host` for your own ids, `console` for accounts.")
    erasing: bool


class UserSaved(UserPublic):
    warnings: list[UnknownName] = []


class NamePublic(BaseModel):
    """A user or a team, for choosing one or showing who it is."""

    id: str
    name: str = Field(description="What other requests take as `user` or `team`.")
    display_name: str | None
    team: str | None


class TeamCreate(Body):
    team: Label = Field(description="Your own id for the team.")


class TeamUpdate(Body):
    disabled: bool = Field(description="True suspends the team, and false undoes that.")


class TeamPublic(Public):
    team: str = Field(description="Your own id for the team.")
    members: int
    disabled: bool = Field(description="It is suspended, or being erased.")
    erasing: bool


class Me(BaseModel):
    id: str | None
    user: str | None
    team: str | None
    role: str
    scopes: list[str]


class KeyCreate(Body):
    name: Label = "key"
    kind: Literal["service", "user"] | None = Field(default=None, description="Default: `user` if there is one.")
    scopes: list[Scope] | None = Field(default=None, description="For a user's key. Default: all but `approvals`.")
    act_as_only: bool = Field(default=False, description="A service key that acts for users and is no admin.")
    role: Literal["admin", "team_admin", "auditor"] | None = Field(
        default=None, description="For a service key. Default: `admin`, or `team_admin` with a team."
    )
    team: Label | None = Field(default=None, description="Confines a service key to this team and its users.")
    expires_in: int | None = Field(default=None, ge=1, le=10 * 365 * 86_400)


class KeyPublic(Public):
    name: str
    kind: str = Field(description="`service` or `user`.")
    hint: str
    role: str | None
    act_as_only: bool
    scopes: list[str]
    expires_at: datetime | None
    revoked_at: datetime | None


class KeyCreated(KeyPublic):
    key: str = Field(description="Shown once.")
    warnings: list[UnknownName] = []


class TokenCreate(Body):
    scopes: list[Scope] | None = None
    agents: list[Label] | None = Field(default=None, max_length=100)
    expires_in: int = Field(default=3600, ge=1, le=86_400)


class TokenCreated(BaseModel):
    token: str
    scopes: list[str]
    expires_at: datetime


class LoginLinkCreate(Body):
    connection_id: Label | None = Field(default=None, description="Go on to this connection's consent page.")
    next: str | None = Field(default=None, max_length=MAX_PATH_LENGTH, description="The path to land on.")
    confirm: bool = Field(
        default=False, description="Asks for a click first, so that a mail scanner or a chat's preview cannot use it."
    )

    @field_validator("next")
    @classmethod
    def _stays_here(cls, path: str | None) -> str | None:
        if path and not is_own_path(path):
            raise ValueError("must be the percent-encoded path of one of this service's pages, such as /connect")
        return path or None

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        if self.next and self.connection_id:
            raise ValueError("give `next` or `connection_id`, and not both")
        return self


class LoginLink(BaseModel):
    url: str
    expires_at: datetime
