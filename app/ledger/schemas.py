from datetime import datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints, ValidatorFunctionWrapHandler, field_validator

from app.core.schemas import Body, Label, Public
from app.ledger.verification import FaultReason

_Hex32 = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{64}$", to_lower=True)]
_Hex64 = Annotated[str, StringConstraints(pattern="^[0-9a-fA-F]{128}$", to_lower=True)]


class EntryPublic(Public):
    """The signed fields, with the names that are kept beside them until the user is erased."""

    chain: str
    step: int
    time: str
    kind: str
    actor: str
    actor_class: str
    actor_name: str | None = Field(
        default=None,
        description="Not signed. The user's id until they are erased, or a key's name, if you may know it.",
    )
    session_id: str | None
    run_id: str | None
    tool: str | None
    payload: dict[str, Any]
    prev_hash: str
    key_id: str
    hash: str
    signature: str


class EntryWithSalt(EntryPublic):
    salt: str | None = Field(description="Lets whoever holds it test content against this entry's digests.")


class RuleInTrail(BaseModel):
    id: str
    level: str
    effect: str
    approver: str
    remembered: bool = Field(description="Whether it is a remembered approval.")
    created: EntryPublic | None = Field(description="Its `rule.created` entry, with its tool, if you may read that.")


class CallTrail(BaseModel):
    call_id: str
    entries: list[EntryPublic] = Field(description="Oldest first, and at most 1,000.")
    rules: list[RuleInTrail] = Field(description="Those that the entries name in `rule_id`, even if deleted since.")


class ContentCheck(Body):
    content: dict[str, Any] = Field(min_length=1, description="Values by the name of their digest.")


class ContentMatches(BaseModel):
    matches: dict[str, bool]


class PublicKey(BaseModel):
    id: str
    algorithm: str = "Ed25519"
    public_key: str = Field(description="32 bytes in hex.")
    created_at: datetime
    retired_at: datetime | None


class ScanRequest(Body):
    user: Label | None = None
    team: Label | None = None
    checkpoint: list[dict[str, Any]] | None = Field(
        default=None, description="A checkpoint saved earlier: its line, or a list of its lines."
    )

    @field_validator("checkpoint", mode="wrap", json_schema_input_type=list[dict[str, Any]] | dict[str, Any] | None)
    @classmethod
    def _looks_like_one(cls, given: Any, parse: ValidatorFunctionWrapHandler) -> Any:
        lines = parse([given] if isinstance(given, dict) else given)
        if lines is not None and not any(line.get("type") == "checkpoint" for line in lines):
            raise ValueError("must be what GET /v1/ledger/checkpoint gave")
        return lines


class Finding(BaseModel):
    reason: FaultReason
    detail: str
    chain: str | None
    step: int | None


class ScanReport(BaseModel):
    intact: bool | None = Field(description="Null while the scan goes on.")
    fault: Finding | None = None
    chains: int
    entries: int
    total: int = Field(description="The entries that there are to scan.")
    saved_heads: int = Field(description="The heads of the saved checkpoint that were found in place.")


class ActorCreate(Body):
    public_key: _Hex32 = Field(description="An Ed25519 public key: 32 bytes in hex.")


class ActorPublic(Public):
    public_key: str
    chain: str
    step: int = Field(description="The chain's last step. Sign the next.")
    hash: str = Field(description="The `prev_hash` of the next step.")


class Statement(Body):
    step: int = Field(ge=1, le=2**53 - 1, strict=True)
    prev_hash: _Hex32
    payload: dict[str, Any] = Field(description="Kept as it is, for good. Put ids and digests here, not content.")
    signature: _Hex64
