import subprocess
import sys
from contextlib import aclosing

import pytest

from app.agent.prompt import Delta, ModelReply, Tokens
from app.agent.transcript import AssistantEntry, Text
from app.core.errors import Invalid
from app.llm.client import ModelClient
from app.llm.errors import ModelError
from app.llm.prices import Prices
from tests.llm.prompts import ignore, prompt
from tests.providers import MODELS, Say


def refusal(environ, model):
    with pytest.raises(Invalid) as raised:
        ModelClient(environ).check(model)
    return raised.value


@pytest.mark.parametrize(
    "name", ["", "gpt-5", "acme:big", "openai:", "openai: gpt", "openai:a\n", "google:../files", "google:a?key=b"]
)
def test_a_malformed_name_is_refused_with_the_right_form(server, name):
    error = refusal(server.environ, name)

    assert error.code == "unknown_model"
    assert "PROVIDER:ID" in error.detail


def test_a_missing_key_is_named_whatever_the_process_holds(model, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY"):
        monkeypatch.setenv(name, "from-the-process")

    error = refusal({"OPENAI_API_KEY": " "}, model)

    assert error.code == "provider_key_missing"
    assert "_API_KEY" in error.detail


def test_a_damaged_key_or_url_is_named_but_not_shown():
    key = refusal({"OPENAI_API_KEY": "sk-one\ntwo"}, "openai:gpt-5.4")
    url = refusal({"OPENAI_BASE_URL": "localhost:8080/v1"}, "openai-chat:local")

    assert (key.code, url.code) == ("provider_key_missing", "provider_url_invalid")
    assert "sk-one" not in key.detail
    assert "OPENAI_BASE_URL" in url.detail


async def test_a_compatible_server_needs_no_key_and_gets_nothing_from_the_process(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-process")
    monkeypatch.setenv("OPENAI_ORG_ID", "from-the-process")
    server.script(Say("Hi"))

    async with aclosing(ModelClient({"OPENAI_BASE_URL": f" {server.url}/v1\r"})) as models:
        reply = await models.stream("openai-chat:org/llama3:8b", prompt(), ignore)

    assert (reply.entry.text, server.requests[0].model) == ("Hi", "org/llama3:8b")
    assert "from-the-process" not in str(server.requests[0].headers)


async def test_streaming_without_a_key_fails_as_a_model_error():
    with pytest.raises(ModelError) as raised:
        await ModelClient({}).stream(MODELS["anthropic"], prompt(), ignore)

    assert (raised.value.code, raised.value.retryable) == ("provider_key_missing", False)


@pytest.mark.parametrize(
    ("variable", "provider"),
    [("ANTHROPIC_API_KEY", "anthropic"), ("OPENAI_API_KEY", "openai"), ("GEMINI_API_KEY", "google")],
)
async def test_the_default_model_follows_the_key_and_is_priced(server, models, variable, provider):
    default = ModelClient({variable: "key"}).default_model()
    server.script(Say("Hi"))

    assert default.startswith(f"{provider}:")
    assert Prices({}).is_priced(default)
    assert (await models.stream(default, prompt(), ignore)).entry.text == "Hi"


def test_there_is_no_default_model_without_a_key():
    assert ModelClient({}).default_model() is None


async def test_a_custom_model_needs_no_provider():
    reply = ModelReply(AssistantEntry(content=[Text(text="Hi")], model="demo:scripted"), Tokens(1, 1))

    async def scripted(prompt, on_delta):
        on_delta(Delta("text", "Hi"))
        return reply

    models, deltas = ModelClient({}, custom={"demo:scripted": scripted}), []
    models.check("demo:scripted")

    assert await models.stream("demo:scripted", prompt(), deltas.append) is reply
    assert deltas == [Delta("text", "Hi")]


def test_checking_a_model_imports_no_sdk():
    program = (
        "import sys, app.llm.prices, app.llm.json_schema; from app.llm.client import ModelClient;"
        "ModelClient({'OPENAI_API_KEY': 'k'}).check('openai:gpt-5.4');"
        "print({'pydantic_ai', 'openai', 'anthropic', 'google.genai', 'genai_prices'} & set(sys.modules))"
    )

    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
