from dataclasses import dataclass
from decimal import Decimal

from pydantic import BaseModel, ConfigDict, Field


@dataclass
class Spent:
    """Totals for the whole run, across waits and workers."""

    turns: int = 0
    tokens: int = 0
    cost_usd: Decimal = Decimal(0)


class Budget(BaseModel):
    """Checked before each model request, so the last request may pass a limit."""

    model_config = ConfigDict(extra="forbid")

    turns: int = Field(default=50, ge=1, le=100_000)
    tokens: int | None = Field(default=None, ge=1)
    cost_usd: Decimal | None = Field(default=None, gt=0, le=1_000_000)
    seconds: float | None = Field(
        default=None, gt=0, le=365 * 86_400, description="Of work. Waiting for a person is free."
    )

    def used_up(self, spent: Spent) -> str | None:
        """The name of a limit that has been reached."""
        limits = {"turns": self.turns, "tokens": self.tokens, "cost_usd": self.cost_usd}
        return next((name for name, limit in limits.items() if limit and getattr(spent, name) >= limit), None)
