"""The amounts that reports and quotas sum. Each is defined once, for records and rollups alike."""

from collections.abc import Iterable
from decimal import Decimal
from operator import add
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Integer, Select, and_, case, func, literal_column

from app.core.db.statements import table_of
from app.usage.models import Rollup, UsageRecord
from app.usage.schemas import Usage, UsagePart

PICO = 10**12
MICRO = 10**6

RECORDS = table_of(UsageRecord).c
ROLLUPS = table_of(Rollup).c
IS_SETTLED = RECORDS.outcome.is_not(None)


class Amounts(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    model_requests: int = 0
    tool_calls: int = 0
    priced_requests: int = 0
    # The cost is in two parts, since one 64-bit sum would overflow at nine million dollars.
    micro_usd: int = 0
    pico_usd: int = 0
    estimates: int = 0
    tool_errors: int = 0
    timed_calls: int = 0
    tool_ms: int = 0

    @classmethod
    def of(cls, sums: Iterable[Any]) -> "Amounts":
        return cls._make([int(value or 0) for value in sums])

    def plus(self, other: "Amounts") -> "Amounts":
        return Amounts(*map(add, self, other))

    def only(self, part: UsagePart) -> "Amounts":
        """With the other part's amounts at zero."""
        of_tools = {name: getattr(self, name) for name in ("tool_calls", "tool_errors", "timed_calls", "tool_ms")}
        return Amounts(**of_tools) if part == "tools" else self._replace(**dict.fromkeys(of_tools, 0))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def cost_usd(self) -> Decimal:
        return dollars(self.micro_usd * MICRO + self.pico_usd)

    @property
    def usage_fields(self) -> dict[str, Any]:
        return {
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cache_read_tokens": self.cache_read_tokens,
            "cache_write_tokens": self.cache_write_tokens,
            "model_requests": self.model_requests,
            "tool_calls": self.tool_calls,
            "cost_usd": self.cost_usd if self.priced_requests else None,
            "unpriced_requests": self.model_requests - self.priced_requests,
            "estimated": self.estimates > 0,
        }

    @property
    def usage(self) -> Usage:
        return Usage(**self.usage_fields)


ZERO = Amounts()


def dollars(pico_usd: int) -> Decimal:
    return Decimal(pico_usd) / PICO


def in_tail(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """Matches among the few records that are not rolled up yet. The CASE keeps planners off the other indexes."""
    return RECORDS.position.is_(None) & (_one_if(*conditions) == 1)


def among(ids: Select[Any], *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """Matches among the records with those ids. The CASE keeps planners on the primary key."""
    return RECORDS.id.in_(ids) & (_one_if(*conditions) == 1)


def _one_if(*conditions: ColumnElement[bool]) -> ColumnElement[int]:
    return case((and_(*conditions), literal_column("1", Integer)), else_=literal_column("0", Integer))


_IS_CALL = RECORDS.call_id.is_not(None)
_DERIVED: dict[str, ColumnElement[Any]] = {
    "model_requests": _one_if(RECORDS.model.is_not(None)),
    "tool_calls": _one_if(_IS_CALL),
    "priced_requests": _one_if(RECORDS.cost_pico_usd.is_not(None)),
    "micro_usd": RECORDS.cost_pico_usd // MICRO,
    "pico_usd": RECORDS.cost_pico_usd % MICRO,
    "estimates": _one_if(RECORDS.estimated),
    "tool_errors": _one_if(_IS_CALL, (RECORDS.outcome == "failed") | (RECORDS.outcome == "unknown")),
    "timed_calls": _one_if(_IS_CALL, RECORDS.duration_ms.is_not(None)),
    "tool_ms": case((_IS_CALL, RECORDS.duration_ms)),
}

OF_RECORD = tuple(_DERIVED[name] if name in _DERIVED else RECORDS[name] for name in Amounts._fields)
RECORD_SUMS = tuple(func.sum(amount) for amount in OF_RECORD)
ROLLUP_SUMS = tuple(func.sum(ROLLUPS[name]) for name in Amounts._fields)
