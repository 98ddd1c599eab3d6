"""Requests of which a provider refuses one part: thinking that no longer fits, or a field that it does not know."""

import json
from contextlib import aclosing
from dataclasses import replace

import pytest

from app.agent.prompt import ModelSettings
from app.agent.transcript import AssistantEntry, ToolCall
from app.llm.client import ModelClient
from app.llm.errors import ModelError
from tests.llm.prompts import SEARCH, ignore, prompt, result, stored, user
from tests.providers import MODELS, Call, Fail, Say

STALE = "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def signatures(request):
    return [signature for message in request.messages for signature in message.signatures]


async def take_turn(models, model, entries, instructions="Be brief.", **settings):
    sent = replace(prompt(*entries, settings=ModelSettings(**settings)), instructions=instructions)
    entry = stored((await models.stream(model, sent, ignore)).entry)
    entries += [entry, result(entry.tool_calls[0])]


@pytest.mark.parametrize("thinking", [None, "off", "high"])
@pytest.mark.parametrize("model", ["anthropic:claude-sonnet-5-5", "anthropic:claude-opus-5-5"])
async def test_a_changed_prompt_costs_claude_one_request_a_turn(server, models, model, thinking):
    def respond(request):
        config = request.body.get("thinking", {})
        drops = config.get("block_binding") == {"prefix_mismatch_behavior": "drop_block"}
        if drops and (config["type"] != "adaptive" or "thinking-binding" not in request.headers["anthropic-beta"]):
            return Fail(400, message="thinking.block_binding: Extra inputs are not permitted")
        return Fail(400, message=STALE) if signatures(request) and not drops else Call(SEARCH.name, thinking="Hm.")

    server.respond, entries = respond, [user("Go")]

    for turn, level in enumerate([None, thinking, thinking]):
        await take_turn(models, model, entries, f"You remember {turn} things.", thinking=level)

    last = server.requests[-1]
    assert len(server.requests) == 3
    is_off = thinking == "off" and "sonnet" in model  # Opus cannot turn it off, and thinks as little as it can.
    assert (last.body["thinking"]["type"], len(signatures(last))) == (
        ("between_tools", 0) if is_off else ("adaptive", 2)
    )
    assert is_off or last.body.get("output_config", {}).get("effort") == {"off": "low"}.get(thinking, thinking)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("anthropic:claude-sonnet-5-5", '"display": "summarized"'),
        (MODELS["google"], '"include_thoughts": true'),
    ],
)
async def test_a_model_that_thinks_unasked_is_asked_for_summaries(server, models, model, words):
    server.script(Say("Hi"))

    await models.stream(model, prompt(), ignore)

    assert words in json.dumps(server.requests[0].body).replace("includeThoughts", "include_thoughts")


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("anthropic", STALE),
        ("openai", "The encrypted content for item rs_1 could not be verified."),
        ("google", "Corrupted thought signature."),
    ],
)
async def test_thinking_that_was_refused_is_never_sent_again_and_later_thinking_is(server, models, provider, message):
    call = Call(SEARCH.name, thinking="Hm.")
    server.script(call, Fail(400, message=message), call, call)
    entries = [user("Go")]

    for _ in range(3):
        await take_turn(models, MODELS[provider], entries)

    assert [len(signatures(request)) for request in server.requests] == [0, 1, 0, 1]


async def test_a_gateway_that_does_not_know_claudes_thinking_controls_is_sent_none(server):
    def respond(request):
        if "block_binding" in request.body.get("thinking", {}):
            return Fail(400, message="thinking.adaptive.block_binding: Extra inputs are not permitted")
        return Fail(400, message=STALE) if signatures(request) else Call(SEARCH.name, thinking="Hm.")

    server.respond, entries = respond, [user("Go")]

    async with aclosing(ModelClient(server.environ)) as models:
        for _ in range(3):
            await take_turn(models, "anthropic:claude-sonnet-5-5", entries)

    assert len(server.requests) == 4


def roles(body):
    return " ".join(message["role"] for message in body["messages"])


def lacks_reasoning(body):
    return not all(message.get("reasoning_content") for message in body["messages"] if "tool_calls" in message)


REFUSALS = {
    "body.stream_options: Extra inputs are not permitted": lambda body: "stream_options" in body,
    "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.": (
        lambda body: body.get("max_completion_tokens") != 77 or "max_tokens" in body
    ),
    "Unsupported value: 'temperature' does not support 0.5 with this model.": lambda body: "temperature" in body,
    '"llama3" does not support thinking': lambda body: "reasoning_effort" in body,
    "'messages.2': property 'reasoning_content' is unsupported": lambda body: "Hm." in str(body),
    "The `reasoning_content` in the thinking mode must be passed back to the API.": lacks_reasoning,
    "Unexpected role 'user' after role 'tool'": lambda body: "tool user" in roles(body),
}


@pytest.mark.parametrize(("message", "is_refused"), REFUSALS.items(), ids=range(len(REFUSALS)))
async def test_a_compatible_server_refuses_a_part_once_and_is_then_sent_what_it_takes(server, message, is_refused):
    foreign = ToolCall(id="call_1", name=SEARCH.name, arguments={})
    entries = [user("Go"), AssistantEntry(content=[foreign], model="demo:scripted"), result(foreign), user("Hurry")]
    settings = ModelSettings(max_tokens=77, temperature=0.5, thinking="low")
    async with aclosing(ModelClient(server.environ)) as models:
        server.script(Call(SEARCH.name, thinking="Hm."))
        await take_turn(models, MODELS["openai-chat"], entries)
        server.reset()
        server.respond = lambda request: Fail(400, message=message) if is_refused(request.body) else Say("Fine.")

        for _ in range(2):
            reply = await models.stream(MODELS["openai-chat"], prompt(*entries, settings=settings), ignore)

    assert (reply.entry.text, len(server.requests)) == ("Fine.", 3)
    assert reply.ignored_thinking == ("support thinking" in message)


async def test_a_refused_output_constraint_is_left_out_of_that_request_alone(server, models):
    sent = prompt(tools=[], output_schema=SEARCH.input_schema)
    server.script(Fail(400, message="This response_format type is unavailable now"), Say("{}"), Say("{}"))

    for _ in range(2):
        await models.stream(MODELS["openai-chat"], sent, ignore)

    assert [bool(request.output_schema) for request in server.requests] == [True, False, True]


async def test_a_change_that_does_not_help_is_tried_once_and_not_kept(server, models):
    refusal = Fail(400, message="The tool `temperature` is not allowed")
    server.script(refusal, refusal, Say("Fine."))
    sent = prompt(settings=ModelSettings(temperature=0.5))

    with pytest.raises(ModelError, match="is not allowed"):
        await models.stream(MODELS["openai-chat"], sent, ignore)
    await models.stream(MODELS["openai-chat"], sent, ignore)

    assert ["temperature" in request.body for request in server.requests] == [True, False, True]
