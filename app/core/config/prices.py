from decimal import Decimal
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

UsdPerMillion = Annotated[Decimal, Field(ge=0, le=1_000_000)]


class Price(BaseModel):
    """A model's price in USD for a million tokens. A missing cache price is the input price."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: UsdPerMillion
    output: UsdPerMillion
    cache_read: UsdPerMillion | None = None
    cache_write: UsdPerMillion | None = None
    context_window: int | None = Field(default=None, ge=1)
