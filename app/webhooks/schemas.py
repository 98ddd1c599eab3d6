from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints

from app.core.edits import Edit
from app.core.schemas import Body, Label, Note, Public, SetBy, Stored, UnknownName
from app.webhooks.outbox import EventType

DeliveryStatus = Literal["pending", "delivered", "failed", "skipped"]
WebhookFormat = Literal["json", "slack"]

Url = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2048)]
Types = Annotated[list[EventType], Field(min_length=1, max_length=100)]


class WebhookCreate(Body):
    url: Url
    description: Note = ""
    format: WebhookFormat = Field(default="json", description="`slack` sends messages, for a Slack incoming webhook.")
    types: Types | None = Field(
        default=None, description="Null for every type, later releases' too. For Slack, those that need a person."
    )
    team: Label | None = Field(default=None, description="Only this team's events.")


class WebhookUpdate(Edit):
    """A null `types` or `team` takes that filter off. The masked `url`, sent back, changes nothing."""

    url: Url | None = None
    description: Note | None = None
    format: WebhookFormat | None = None
    types: Types | None = None
    team: Label | None = None
    disabled: bool | None = None


class SecretRotation(Body):
    overlap_seconds: int = Field(default=86_400, ge=0, le=30 * 86_400, description="How long the old one also signs.")


class WebhookPublic(Public):
    user: str | None = None
    set_by: SetBy
    url: str = Field(description="With `***` for whatever may be a key.")
    description: str
    format: WebhookFormat = "json"
    types: list[EventType] | None
    disabled: bool
    disabled_reason: str | None
    failing: bool = Field(
        default=False, description="A delivery is being retried, the last to end failed, or a 410 disabled it."
    )
    old_secret_expires_at: datetime | None


class WebhookWithSecret(WebhookPublic):
    secret: str = Field(description="Shown this once.")


class WebhookCreated(WebhookWithSecret):
    warnings: list[UnknownName] = []


class WebhookChanged(WebhookPublic):
    warnings: list[UnknownName]


class DeliveryAttempt(BaseModel):
    at: datetime
    duration_ms: int
    status_code: int | None = None
    response: str | None = Field(default=None, description="The start of the reply's body.")
    error: str | None = Field(default=None, description="Null when the attempt succeeded.")


class DeliveryPublic(Public):
    webhook_id: str
    event_id: str
    type: str
    status: DeliveryStatus = Field(description="`skipped` is for a Slack message about what no longer waited.")
    next_attempt_at: datetime | None
    attempts: list[DeliveryAttempt] = Field(description="The latest, oldest first.")
    event: Stored[dict[str, Any]] = Field(description="The body that is sent, or what a Slack message is written from.")
