"""Tokens that a provider bills and does not count in the usual place."""

import asyncio
from contextlib import aclosing

import pytest

from app.agent.prompt import Delta, ModelSettings, Tokens
from app.llm.client import ModelClient
from app.llm.errors import ModelError
from app.llm.estimate import OutputEstimate
from tests.llm.prompts import ignore, prompt
from tests.providers import MODELS, Say


@pytest.mark.parametrize("provider", ["openai", "openai-chat", "google"])
@pytest.mark.parametrize("cached", [0, 5_000])
async def test_reasoning_that_shows_only_in_the_total_is_output(server, models, provider, cached):
    server.script(Say("Four.", usage=(100, 10, cached), only_in_total=900))

    assert (await models.stream(MODELS[provider], prompt(), ignore)).tokens == Tokens(100, 910, cached)


async def test_an_answer_that_is_reported_as_no_output_is_estimated(server, models, model):
    server.script(Say("word " * 80, usage=(100, 0)))

    assert (await models.stream(model, prompt(), ignore)).tokens == Tokens(100, 100, estimated=True)


async def stalled(server, model, step, **settings):
    async with aclosing(ModelClient(server.environ, stall_seconds=0.5)) as models:
        server.script(step)
        with pytest.raises(ModelError) as raised:
            await models.stream(model, prompt(settings=ModelSettings(**settings)), ignore)
    return raised.value.tokens


async def test_hidden_thinking_that_is_cut_off_is_estimated_by_its_time(server, model):
    step = Say("Four.", thinking="Hm.", hold=asyncio.Event(), hold_early=True)

    tokens = await stalled(server, model, step, thinking="high")

    assert tokens.estimated
    assert tokens.output >= 20


async def test_a_thinking_block_counts_though_no_setting_asked_for_it(server):
    step = Say("Four.", thinking="Hm.", hold=asyncio.Event(), hold_early=True)

    assert (await stalled(server, MODELS["anthropic"], step)).output >= 20


async def test_waiting_for_a_model_that_does_not_think_counts_no_output(server):
    step = Say("Four.", hold=asyncio.Event(), hold_early=True)

    assert (await stalled(server, MODELS["anthropic"], step)).output <= 1


def test_thinking_counts_until_the_answer_begins_and_within_max_tokens():
    seconds = 0
    open_ended, capped = (OutputEstimate(limit, clock=lambda: seconds) for limit in (None, 4_000))
    for estimate in (open_ended, capped):
        estimate.begin_thinking()
        estimate.add(Delta("thinking", "A short summary of long thinking."))
    seconds = 300
    for estimate in (open_ended, capped):
        estimate.add(Delta("text", "word" * 10))
    seconds = 900

    assert (open_ended.tokens, capped.tokens) == (15_010, 4_000)
