from dataclasses import replace
from decimal import Decimal

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from app.agent.prompt import Tokens
from app.core.config import Price
from app.llm.prices import Prices

TOKENS = Tokens(input=1_000, output=100, cache_read=10_000, cache_write=2_000)


def test_each_kind_of_token_is_charged_once_at_its_listed_price():
    # 3, 15, 0.30 and 3.75 USD for a million.
    assert Prices({}).cost("anthropic:claude-sonnet-4-5", TOKENS) == Decimal("0.015")


def test_a_long_prompt_is_charged_at_the_higher_tier():
    prices = Prices({})

    short, long = (prices.cost("openai:gpt-5.4", Tokens(input=count)) for count in (100_000, 300_000))

    assert long == short * 3 * 2


@pytest.mark.parametrize("model", ["openai:gpt-4o", "openai-chat:gpt-4o", "google:models/gemini-2.5-flash"])
def test_listed_models_have_a_price_and_a_window(model):
    prices = Prices({})

    assert prices.is_priced(model)
    assert prices.cost(model, TOKENS) > 0
    assert prices.context_window(model) >= 128_000


@pytest.mark.parametrize(
    "model", ["openai-chat:my-model", "anthropic:nothing", "demo:scripted", "openai:whisper-1", ""]
)
def test_an_unknown_price_is_none_not_zero(model):
    prices = Prices({})

    assert not prices.is_priced(model)
    assert prices.cost(model, TOKENS) is None
    assert prices.cost(model, Tokens()) is None


def test_an_override_wins_and_its_cache_prices_fall_back_to_input():
    prices = Prices({"openai:gpt-4o": Price(input="2", output="10", cache_read="0")})

    assert prices.cost("openai:gpt-4o", TOKENS) == Decimal("0.007")
    assert prices.context_window("openai:gpt-4o") == 128_000


def test_an_operator_can_declare_a_model_free():
    prices = Prices({"openai-chat:mine": Price(input=0, output=0, context_window=8_192)})

    assert prices.is_priced("openai-chat:mine")
    assert (prices.cost("openai-chat:mine", TOKENS), prices.context_window("openai-chat:mine")) == (0, 8_192)


@pytest.mark.parametrize("provider", ["anthropic", "openai", "google"])
@pytest.mark.parametrize("fresh", [0, 1_000, 195_000, 900_000])
def test_every_listed_model_costs_what_the_library_says(provider, fresh):
    tokens, prices = replace(TOKENS, input=fresh), Prices({})
    usage = Usage(input_tokens=fresh + 12_000, output_tokens=100, cache_read_tokens=10_000, cache_write_tokens=2_000)
    [models] = [each.models for each in get_snapshot().providers if each.id == provider]
    priced = [model.id for model in models if prices.is_priced(f"{provider}:{model.id}")]
    assert len(priced) > 10
    for id in priced:
        assert prices.cost(f"{provider}:{id}", tokens) == calc_price(usage, id, provider_id=provider).total_price, id
