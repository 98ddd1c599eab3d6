import json

import pytest

from app.agent.prompt import ModelSettings
from tests.llm.prompts import ignore, prompt
from tests.providers import MODELS, Say

VERDICT = {
    "type": "object",
    "properties": {"score": {"type": "integer", "minimum": 1}, "why": {"$ref": "#/$defs/why"}},
    "required": ["score", "why"],
    "$defs": {"why": {"type": ["string", "null"]}},
}


@pytest.fixture
def send(server, models):
    async def send(model, **fields):
        server.script(Say("{}"))
        await models.stream(model, prompt(**fields), ignore)
        return server.requests[-1]

    return send


@pytest.mark.parametrize(
    ("provider", "expected"),
    [
        ("anthropic", {"max_tokens": 77, "temperature": 1}),
        ("openai", {"max_output_tokens": 77, "temperature": 1.5, "top_p": 0.5}),
        ("openai-chat", {"max_tokens": 77, "temperature": 1.5, "top_p": 0.5}),
        ("google", {"maxOutputTokens": 77, "temperature": 1.5, "topP": 0.5}),
    ],
)
async def test_sampling_settings_reach_the_provider(send, provider, expected):
    body = (await send(MODELS[provider], settings=ModelSettings(max_tokens=77, temperature=1.5, top_p=0.5))).body

    assert expected.items() <= body.get("generationConfig", body).items()


@pytest.mark.parametrize("model", ["anthropic:claude-sonnet-5-5", "openai:gpt-6.1-terra", "openai:gpt-5.4"])
async def test_sampling_settings_are_dropped_for_a_model_that_refuses_them(send, model):
    body = (await send(model, settings=ModelSettings(temperature=0.2, thinking="high"))).body

    assert "temperature" not in body


async def test_the_thinking_level_reaches_the_provider(send, model):
    plain, thinking = await send(model), await send(model, settings=ModelSettings(thinking="high"))

    assert '"high"' not in json.dumps(plain.body).lower()
    assert '"high"' in json.dumps(thinking.body).lower()


async def test_anthropic_caches_tools_instructions_and_history(send):
    body = (await send(MODELS["anthropic"])).body

    for blocks in (body["tools"], body["system"], body["messages"][-1]["content"]):
        assert blocks[-1]["cache_control"]["type"] == "ephemeral"


async def test_openai_is_asked_to_store_nothing(send):
    body = (await send(MODELS["openai"])).body

    assert body["store"] is False
    assert "reasoning.encrypted_content" in body["include"]


async def test_an_output_schema_is_enforced_by_the_provider_and_shown_whole(send, model):
    request = await send(model, output_schema=VERDICT, tools=[])

    assert request.output_schema["required"] == ["score", "why"]
    assert request.output_schema["properties"]["why"] == {"anyOf": [{"type": "string"}, {"type": "null"}]}
    assert request.instructions.startswith("Be brief.")
    assert json.dumps(VERDICT) in request.instructions


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "array", "items": {"type": "string"}},
        {"type": "object", "additionalProperties": {"type": "integer"}},
        {"type": "object", "properties": {"child": {"$ref": "#"}}},
    ],
    ids=["array", "map", "recursive"],
)
async def test_a_schema_that_providers_cannot_enforce_goes_in_the_instructions(send, model, schema):
    request = await send(model, output_schema=schema, tools=[])

    assert request.output_schema is None
    assert json.dumps(schema) in request.instructions


@pytest.mark.parametrize(
    ("model", "enforced"),
    [(MODELS["anthropic"], True), (MODELS["openai"], True), (MODELS["google"], True), (MODELS["openai-chat"], False)],
)
async def test_a_constraint_never_rules_out_tool_calls(send, model, enforced):
    request = await send(model, output_schema=VERDICT)

    assert request.tools
    assert (request.output_schema is not None) == enforced
