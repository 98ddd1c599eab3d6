"""What tokens cost: the operator's prices first, then the data bundled with genai-prices."""

from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from functools import lru_cache
from types import MappingProxyType
from typing import TYPE_CHECKING

from app.agent.prompt import Tokens
from app.core.config import Price, ProviderConfig

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_MILLION = Decimal(1_000_000)
# Other makers' models cost what their host asks, and a name does not tell us the host.
_PRICE_LISTS = {
    "anthropic": "anthropic",
    "openai": "openai",
    "openai-chat": "openai",
    "google": "google",
    "azure": "azure",
    "bedrock": "aws",
    "vertex": "google",
}


class Prices:
    def __init__(
        self, overrides: Mapping[str, Price], providers: Mapping[str, ProviderConfig] = MappingProxyType({})
    ) -> None:
        self._overrides = overrides
        self._providers = providers

    def cost(self, model: str, tokens: Tokens) -> Decimal | None:
        """In USD. None means that the price is unknown."""
        if price := self._override(model):
            return _overridden_cost(price, tokens)
        listed = _token_price(self._listing(model))
        return None if listed is None else _listed_cost(listed, tokens)

    def is_priced(self, model: str) -> bool:
        return bool(self._override(model) or _token_price(self._listing(model)))

    def context_window(self, model: str) -> int | None:
        if (price := self._override(model)) and price.context_window:
            return price.context_window
        listing = self._listing(model)
        return listing.context_window if listing else None

    def _override(self, model: str) -> Price | None:
        return self._overrides.get(model) or self._overrides.get(":".join(self._base_model(model)))

    def _listing(self, model: str) -> "ModelInfo | None":
        name, model_id = self._base_model(model)
        if name in _PRICE_LISTS:
            return _find_listing(model_id, _PRICE_LISTS[name], None)
        if (provider := self._providers.get(name)) is None:
            return None
        if provider.api in ("azure", "bedrock", "vertex"):
            return _find_listing(model_id, _PRICE_LISTS[provider.api], None)
        return _find_listing(model_id, None, provider.base_url)

    def _base_model(self, model: str) -> tuple[str, str]:
        """The provider, and the model that the operator says the name stands for."""
        name, _, model_id = model.partition(":")
        return name, self._providers[name].models.get(model_id, model_id) if name in self._providers else model_id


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


def _token_price(listing: "ModelInfo | None") -> "ModelPrice | None":
    if listing is None:
        return None
    price = listing.get_prices(datetime.now(UTC))
    # A listing without token prices would otherwise come to zero.
    return None if price.input_mtok is None or price.output_mtok is None else price


@lru_cache(maxsize=1024)
def _find_listing(model_id: str, price_list: str | None, url: str | None) -> "ModelInfo | None":
    """In the named list, or else in that of the host at `url`."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(model_id.removeprefix("models/"), None, price_list, url)[1]
    except LookupError:
        return None
