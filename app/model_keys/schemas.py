from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from app.core.config import ModelApi, Region
from app.core.schemas import Body, Public
from app.usage.schemas import BilledTo


class ModelKeyPut(Body):
    """Replaces the whole key, so that an address cannot be changed without it."""

    api_key: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=16_384)] = Field(
        repr=False,
        description="For Bedrock, also `ACCESS_KEY_ID:SECRET`. For Vertex, also the text of a service account's key.",
    )
    base_url: Annotated[str, StringConstraints(strip_whitespace=True, max_length=2048)] | None = Field(
        default=None, repr=False, description="Default: the provider's public address. Azure has none."
    )
    region: Region | None = Field(default=None, description="For Bedrock and Vertex.")


class ModelKeyPublic(Public):
    user: str | None = None
    provider: str
    hint: str = Field(description="The key's last four characters, unless it is short; or a service account's address.")
    base_url: str = Field(description="Where the key is sent, with `***` for whatever may be a key.")
    region: str | None
    updated_at: datetime


class ModelProviderPublic(BaseModel):
    name: str = Field(description="The part of a model's name before the colon.")
    api: ModelApi
    billed_to: BilledTo | None = Field(description="Whose key pays for the caller's runs. Null if nobody has one.")
    default_model: str | None
    default_base_url: str | None = Field(
        description="For admins: where a team's key goes if it has no `base_url`. Null if that depends on the key."
    )
