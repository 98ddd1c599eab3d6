import asyncio
import gzip
import json
from contextlib import aclosing

import pytest
from starlette.responses import HTMLResponse, JSONResponse

from app.agent.prompt import Tokens
from app.agent.transcript import Text, UserEntry
from app.llm.client import ModelClient
from app.llm.errors import ModelError
from tests.llm.prompts import SEARCH, ignore, picture, prompt
from tests.providers import KEY, MODELS, Call, Cut, Fail, Say, Sloppy
from tests.support.http import bind_loopback, serving, url_of


async def failure(models, model, sent=None):
    with pytest.raises(ModelError) as raised:
        await models.stream(model, sent or prompt(), ignore)
    return raised.value


def pointed_at(server, url):
    return {name: value.replace(server.url, url) for name, value in server.environ.items()}


@pytest.mark.parametrize(
    ("status", "code", "retryable"),
    [
        (400, "model_request_refused", False),
        (404, "unknown_model", False),
        (408, "provider_unavailable", True),
        (413, "context_overflow", False),
        (429, "provider_rate_limited", True),
        (500, "provider_unavailable", True),
        (529, "provider_unavailable", True),
    ],
)
async def test_a_refusal_is_tried_once_and_costs_nothing(server, models, model, status, code, retryable):
    server.script(Fail(status, message=f"No, {KEY} may not."), Say("A retry would get this."))

    error = await failure(models, model)

    assert (error.code, error.retryable, error.tokens, error.retry_after) == (code, retryable, Tokens(), None)
    assert model in error.detail
    assert f"(HTTP {status}): No, [hidden] may not." in error.detail
    assert len(server.requests) == 1


async def test_retry_after_is_passed_on(server, models, model):
    server.script(Fail(429, retry_after=7))

    assert (await failure(models, model)).retry_after == 7


async def test_a_wrong_key_names_its_variable(server, model):
    environ = {name: value.replace(KEY, "a-wrong-key-123") for name, value in server.environ.items()}

    async with aclosing(ModelClient(environ)) as models:
        error = await failure(models, model)

    assert (error.code, error.retryable) == ("provider_auth_failed", False)
    assert f"{model.split(':')[0].split('-')[0].upper()}_API_KEY" in error.detail
    assert "a-wrong-key" not in error.detail


@pytest.mark.parametrize(
    ("provider", "message"),
    [
        ("anthropic", "prompt is too long: 210000 tokens > 200000 maximum"),
        ("openai", "Your input exceeds the context window of this model."),
        ("openai-chat", "This model's maximum context length is 8192 tokens."),
        ("openai-chat", "request (9000 tokens) exceeds the available context size (8192 tokens)"),
        ("google", "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
    ],
)
async def test_a_prompt_that_is_too_long_has_its_own_error_code(server, models, provider, message):
    server.script(Fail(400, message=message))

    error = await failure(models, MODELS[provider])

    assert (error.code, error.retryable) == ("context_overflow", False)


@pytest.mark.parametrize("how", ["end", "drop", "overloaded"])
@pytest.mark.parametrize("text", ["word " * 40, ""], ids=["after-text", "before-text"])
async def test_a_cut_stream_is_retryable_and_estimated(server, models, model, how, text):
    server.script(Cut(text, how=how))

    error = await failure(models, model)

    assert error.code == ("provider_unavailable" if how == "overloaded" else "model_stream_cut")
    assert error.retryable
    assert error.tokens.estimated
    assert error.tokens.input > 0
    assert error.tokens.output >= len(text) // 4
    assert len(server.requests) == 1


async def test_a_cut_stream_keeps_the_input_counts_already_reported(server, models):
    server.script(Cut("word " * 40, usage=(9, 500, 4_000, 60)))

    assert (await failure(models, MODELS["anthropic"])).tokens == Tokens(9, 50, 4_000, 60, estimated=True)


async def test_a_call_that_gemini_could_not_parse_is_retryable_and_metered(server, models):
    server.script(Call(SEARCH.name, "{oops"))

    error = await failure(models, MODELS["google"])

    assert (error.retryable, error.tokens) == (True, Tokens(100, 20))
    assert "MALFORMED_FUNCTION_CALL" in error.detail


async def test_a_stalled_stream_ends(server, model):
    server.script(Say("Never finished", hold=asyncio.Event()))

    async with aclosing(ModelClient(server.environ, stall_seconds=0.1)) as models:
        error = await failure(models, model)

    assert (error.code, error.retryable, error.tokens.estimated) == ("model_stalled", True, True)


async def test_an_unreachable_provider_is_retryable_and_costs_nothing(server, model):
    with bind_loopback() as not_listening:
        async with aclosing(ModelClient(pointed_at(server, url_of(not_listening)))) as models:
            error = await failure(models, model)

    assert (error.code, error.retryable, error.tokens) == ("provider_unreachable", True, Tokens())
    assert "BASE_URL" in error.detail


async def test_a_web_page_in_place_of_the_api_points_at_the_setting(server, model):
    async with serving(HTMLResponse("<h1>Hi</h1>")) as url, aclosing(ModelClient(pointed_at(server, url))) as models:
        error = await failure(models, model)

    assert (error.code, error.retryable, error.tokens) == ("provider_url_invalid", False, Tokens())
    assert "BASE_URL" in error.detail


async def test_a_model_that_reads_no_images_gets_notes_from_the_next_attempt_on(server, models):
    sent = prompt(UserEntry(content=[Text(text="Look"), picture()]))
    server.script(Fail(500, message="image input is not supported"), Say("I cannot see it."))

    error = await failure(models, "openai-chat:text-only", sent)
    await models.stream("openai-chat:text-only", sent, ignore)

    assert (error.code, error.retryable) == ("images_unsupported", True)
    [message] = server.requests[1].messages
    assert not message.images
    assert "does not read images" in message.text


async def test_a_key_in_the_base_url_is_hidden_when_the_provider_echoes_it(server, model):
    async def proxy(scope, receive, send):
        await JSONResponse({"error": {"message": f"No route {scope['path']}"}}, 400)(scope, receive, send)

    async with serving(proxy) as url, aclosing(ModelClient(pointed_at(server, f"{url}/Zk3vQ9xT7bLm"))) as models:
        detail = (await failure(models, model)).detail

    assert "No route /***/" in detail
    assert "Zk3vQ9xT7bLm" not in detail


@pytest.mark.parametrize(
    ("step", "is_busy"),
    [
        *((Fail(status), True) for status in (429, 503, 529)),
        (Fail(500, message="The engine is currently overloaded"), True),
        (Fail(429, message="You exceeded your current quota, please check your plan and billing details."), True),
        (Fail(502, retry_after=5), True),
        (Cut("Half", how="overloaded"), True),
        (Fail(500), False),
        (Fail(400, message="The name is overloaded"), False),
    ],
)
async def test_a_busy_provider_is_told_from_a_broken_one(server, models, model, step, is_busy):
    server.script(step)

    assert (await failure(models, model)).is_busy == is_busy


@pytest.mark.parametrize(
    "error",
    [
        {"message": "You exceeded your current quota.", "type": "insufficient_quota", "code": "insufficient_quota"},
        {"message": "Insufficient balance or no resource package. Please recharge.", "code": "1113"},
    ],
)
async def test_an_account_that_is_out_of_quota_is_not_retried(server, models, model, error):
    server.script(Fail(429, retry_after=1, body={"error": error}))

    failed = await failure(models, model)

    assert (failed.code, failed.retryable, failed.is_busy) == ("provider_quota_exceeded", False, False)


WHY = "The tool list is not valid"
BODIES = {
    "openrouter": {
        "error": {"message": "Provider returned error", "metadata": {"raw": json.dumps({"error": {"message": WHY}})}}
    },
    "openrouter-text": {"error": {"message": "Provider returned error", "metadata": {"raw": WHY}}},
    "gemini-list": [{"error": {"code": 400, "message": WHY, "status": "INVALID_ARGUMENT"}}],
    "text": {"error": WHY},
    "beside-the-error": {"error": "Bad Request", "message": WHY},
    "vllm": {"object": "error", "message": WHY, "type": "BadRequestError", "code": 400},
    "mistral": {"object": "error", "message": {"detail": [{"loc": ["body", "tools"], "msg": WHY, "input": "x" * 900}]}},
    "cloudflare": {"success": False, "errors": [{"code": 5006, "message": WHY}]},
    "z-ai": {"code": 1214, "msg": WHY, "success": False},
    "minimax": {"choices": None, "base_resp": {"status_code": 2013, "status_msg": WHY}},
}


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
async def test_the_providers_reason_is_quoted_from_any_field_and_status(server, models, model, body, status):
    server.script(Sloppy.json(body, status))

    error = await failure(models, model)

    assert (error.code, error.retryable, error.tokens) == ("model_request_refused", False, Tokens())
    assert f"{WHY}. Check" in error.detail
    assert "{" not in error.detail
    assert ("HTTP 400" in error.detail) == (status == 400)


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
async def test_the_reason_of_an_error_in_mid_stream_is_quoted(server, models, body):
    server.script(Sloppy.events({"choices": [{"delta": {"content": "Half"}}]}, body, "data: [DONE]"))

    error = await failure(models, MODELS["openai-chat"])

    assert WHY in error.detail
    assert error.tokens.estimated


@pytest.mark.parametrize(
    ("step", "code", "words"),
    [
        (Sloppy.json({"error": {"code": 429, "message": "Slow down"}}), "provider_rate_limited", "Slow down"),
        (Sloppy.json({"error": {"type": "overloaded_error", "message": "Full"}}), "provider_unavailable", "Full"),
        (Sloppy.json({"status": "ok"}), "provider_url_invalid", "'status': 'ok'"),
        (
            Sloppy("<html><style>p {}</style><h1>Bad gateway</h1>", 502, "text/html"),
            "provider_unavailable",
            ": Bad gateway.",
        ),
        (Fail(402, message="This request needs more credits"), "provider_quota_exceeded", "more credits"),
        (Fail(400, message="Your credit balance is too low"), "provider_quota_exceeded", "too low"),
        (Fail(429, message="Rate limit exceeded: free-models-per-day"), "provider_quota_exceeded", "per-day"),
        (Fail(429, message="Request too large for it on tokens per min"), "context_overflow", "rate limit"),
        (Fail(400, message="This model's maximum prompt length is 131072"), "context_overflow", "131072"),
        (Fail(404, message="No endpoints found that support tool use"), "model_request_refused", "tool use"),
        (Fail(403, message="Country, region, or territory not supported"), "provider_auth_failed", "territory"),
        (
            Sloppy(
                gzip.compress(b'{"error": "No such route"}'), 200, "text/plain", headers={"content-encoding": "gzip"}
            ),
            "model_request_refused",
            "No such route",
        ),
    ],
)
async def test_an_error_is_named_for_its_true_cause(server, models, model, step, code, words):
    server.script(step)

    error = await failure(models, model)

    assert error.code == code
    assert words in error.detail


async def test_the_words_about_a_refused_key_show_no_part_of_it(server, models, model):
    digest = "0123456789abcdef" * 4
    said = f"Revoked: {KEY[:8]}*****{KEY[-4:]} or sk-...{KEY[-3:]}, ending in {KEY[-4:]}, with the hash {digest}"
    server.script(Fail(401, message=said))

    error = await failure(models, model)

    assert error.quote == "Revoked: [hidden] or [hidden] ending in [hidden] with the hash [hidden]"
