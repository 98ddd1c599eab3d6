"""What tokens cost: the operator's prices first, then the data bundled with genai-prices."""

from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from app.agent.prompt import Tokens
from app.core.config import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_MILLION = Decimal(1_000_000)
# Other makers' models cost what their host asks, and a name does not tell us the host.
_PRICE_LISTS = {"anthropic": "anthropic", "openai": "openai", "openai-chat": "openai", "google": "google"}


class Prices:
    def __init__(self, overrides: Mapping[str, Price]) -> None:
        self._overrides = overrides

    def cost(self, model: str, tokens: Tokens) -> Decimal | None:
        """In USD. None means that the price is unknown."""
        if price := self._overrides.get(model):
            return _overridden_cost(price, tokens)
        listed = _listed_price(model)
        return None if listed is None else _listed_cost(listed, tokens)

    def is_priced(self, model: str) -> bool:
        return model in self._overrides or _listed_price(model) is not None

    def context_window(self, model: str) -> int | None:
        if (price := self._overrides.get(model)) and price.context_window:
            return price.context_window
        listing = _listing(model)
        return listing.context_window if listing else None


def _overridden_cost(price: Price, tokens: Tokens) -> Decimal:
    cache_read = price.input if price.cache_read is None else price.cache_read
    cache_write = price.input if price.cache_write is None else price.cache_write
    return (
        tokens.input * price.input
        + tokens.output * price.output
        + tokens.cache_read * cache_read
        + tokens.cache_write * cache_write
    ) / _MILLION


def _listed_cost(price: "ModelPrice", tokens: Tokens) -> Decimal:
    """As `price.calc_price`, which works out for each request how dozens of other units overlap."""
    from genai_prices.types import calc_unit_price

    rates, prompt = vars(price), tokens.total - tokens.output
    cost = Decimal(0)
    for kind in ("input", "output", "cache_read", "cache_write"):
        rate = rates.get(f"{kind}_mtok")
        cost += calc_unit_price(price.input_mtok if rate is None else rate, getattr(tokens, kind), prompt, 1_000_000)
    return cost


def _listed_price(model: str) -> "ModelPrice | None":
    listing = _listing(model)
    if listing is None:
        return None
    price = listing.get_prices(datetime.now(UTC))
    # A listing without token prices would otherwise come to zero.
    return None if price.input_mtok is None or price.output_mtok is None else price


@lru_cache(maxsize=1024)
def _listing(model: str) -> "ModelInfo | None":
    prefix, _, model_id = model.partition(":")
    if prefix not in _PRICE_LISTS:
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model_id.removeprefix("models/"), None, _PRICE_LISTS[prefix], None)[1]
    except LookupError:
        return None
