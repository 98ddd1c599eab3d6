"""Streams as compatible servers and gateways send them. The shapes are from public bug reports and recorded traffic."""

import gzip
import json
from contextlib import aclosing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.agent.prompt import ModelSettings, Tokens, ToolSpec
from app.llm.client import ModelClient
from app.llm.errors import ModelError
from app.llm.sdk.chat_calls import CallAssembler
from app.llm.sdk.chat_http import ChatEvents
from tests.llm.prompts import SEARCH, ignore, prompt, result, stored, user
from tests.providers import MODELS, Call, Say, Sloppy, anthropic, openai_responses
from tests.providers.requests import Request
from tests.providers.steps import Turn

CHAT = MODELS["openai-chat"]
DONE = "data: [DONE]"
COUNTS = {"prompt_tokens": 100, "completion_tokens": 20}
USAGE = {"choices": [], "usage": COUNTS}
GET, ALL = "acme__get", "acme__get_all"
TOOLS = [ToolSpec(name, "", SEARCH.input_schema) for name in (GET, ALL)]
A, B = '{"query": "a"}', '{"query": "b"}'
ONE, TWO = [(GET, {"query": "a"})], [(GET, {"query": "a"}), (GET, {"query": "b"})]


def chunk(finish=None, **delta):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def piece(index=None, id=None, name=None, arguments=None):
    return {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}


@pytest.fixture
def read(server, models):
    async def read(*events, drop=False, **fields):
        server.script(Sloppy.events(*events, drop=drop))
        return await models.stream(CHAT, prompt(tools=TOOLS, **fields), ignore)

    return read


DELTAS = {
    "all-at-index-0": ([(0, "x", GET, A), (0, "y", GET, B)], TWO),
    "all-at-index-0-in-pieces": (
        [(0, "x", GET, ""), (0, None, None, A), (0, "y", GET, B[:4]), (0, "", "", B[4:])],
        TWO,
    ),
    "all-at-index-0-no-arguments": ([(0, "x", GET, ""), (0, "y", GET, "")], [(GET, {}), (GET, {})]),
    "same-call-twice": ([(0, "x", GET, A), (0, "y", GET, A)], ONE * 2),
    "interleaved-by-id": (
        [(0, "x", GET, A[:4]), (0, "y", GET, B[:4]), (0, "x", None, A[4:]), (0, "y", None, B[4:])],
        TWO,
    ),
    "interleaved-by-index": ([(1, "x", GET, ""), (2, "y", GET, ""), (2, None, None, B), (1, None, None, A)], TWO),
    "no-index": ([(None, "x", GET, A[:4]), (None, None, None, A[4:]), (None, "y", GET, B)], TWO),
    "no-index-or-id": ([(None, "", GET, A), (None, "", GET, B), (None, "", ALL, A)], [*TWO, (ALL, {"query": "a"})]),
    "no-id-at-index-0": ([(0, None, GET, ""), (0, None, None, A), (0, None, GET, ""), (0, None, None, B)], TWO),
    "one-id-for-all": ([(0, "x", GET, A), (1, "x", GET, ""), (1, "x", None, B)], TWO),
    "one-id-and-index-for-all": ([(0, "x", GET, A), (0, "x", GET, B)], TWO),
    "name-on-each-piece": ([(0, "x", GET, ""), (0, "x", GET, A[:4]), (0, "x", GET, A[4:]), (0, "x", GET, "")], ONE),
    "new-id-on-each-piece": ([(0, "x", GET, A[:4]), (0, "y", None, A[4:8]), (0, "z", GET, A[8:])], ONE),
    "new-index-on-each-piece": (
        [(0, "x", GET, ""), (1, None, None, A[:4]), (2, None, None, A[4:]), (1, "y", GET, ""), (2, None, None, B)],
        TWO,
    ),
    "head-at-the-wrong-index": ([(0, "x", GET, A), (0, "y", GET, ""), (1, None, None, B)], TWO),
    "name-in-pieces": ([(0, "x", "acme__", ""), (0, None, "get", ""), (0, None, "_all", "{}")], [(ALL, {})]),
    "name-comes-last": ([(0, "x", None, A), (0, None, GET, None), (1, "y", None, B), (1, None, GET, None)], TWO),
    "whole-call-again": ([(0, "x", GET, A[:4]), (0, None, None, A[4:]), (0, "x", GET, A.replace(" ", ""))], ONE),
    "arguments-again": ([(0, "x", GET, A[:4]), (0, None, None, A[4:]), (0, None, None, A)], ONE),
    "cumulative": ([(0, "x", GET, A[:4]), (0, None, None, A[:9]), (0, None, None, A)], ONE),
    "placeholder-first": ([(0, "x", GET, "{}"), (0, None, None, A[:4]), (0, None, None, A[4:])], ONE),
    "placeholder-with-name": ([(0, "x", GET, "{}"), (0, "x", GET, A)], ONE),
    "placeholder-last": ([(0, "x", GET, A), (0, None, None, "{}")], ONE),
    "object": ([(0, 7, GET, {"query": "a"})], ONE),
    "encoded-twice": ([(0, "x", GET, json.dumps(A))], ONE),
    "null": ([(0, "x", GET, "null")], [(GET, {})]),
    "empty-delta-last": ([(0, "x", GET, A), (1, "y", "", "")], ONE),
    "only-looks-cumulative": ([(0, "x", GET, '{"a":'), (0, None, None, '{"a":1}}')], [(GET, {"a": {"a": 1}})]),
    "two-objects-are-not-guessed-at": ([(0, "x", GET, A), (0, None, None, B)], [(GET, A + B)]),
    "cut-after-an-inner-object": ([(0, "x", GET, '{"a":'), (0, None, None, "{}")], [(GET, '{"a":{}')]),
}


@pytest.mark.parametrize("together", [False, True], ids=["apart", "in-one-chunk"])
@pytest.mark.parametrize(("deltas", "expected"), DELTAS.values(), ids=DELTAS)
async def test_tool_call_deltas_are_put_together_as_meant(read, deltas, expected, together):
    pieces = [piece(*each) for each in deltas]
    chunks = [chunk(tool_calls=pieces)] if together else [chunk(tool_calls=[each]) for each in pieces]

    entry = (await read(*chunks, chunk("stop"), DONE)).entry

    assert [(call.name, call.arguments) for call in entry.tool_calls] == expected
    assert len({call.id for call in entry.tool_calls}) == len(expected)
    assert entry.stop_reason == "tool_calls"


OBJECTS = st.dictionaries(
    st.sampled_from(["a", "{", "}"]), st.sampled_from([1, "{}", "}{", {}, {"a": {}}, [{}, {}]]), max_size=2
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(OBJECTS, min_size=1, max_size=3), st.data())
def test_a_well_formed_stream_is_read_exactly_however_it_is_split_and_interleaved(arguments, data):
    assembler, left = CallAssembler([GET]), dict(enumerate(map(json.dumps, arguments)))
    for index in left:
        assembler.add(piece(index, f"call_{index}", GET, ""))
    while left:
        index, size = data.draw(st.sampled_from(list(left))), data.draw(st.integers(1, 8))
        assembler.add(piece(index, arguments=left[index][:size]))
        left[index] = left[index][size:]
        left = {index: text for index, text in left.items() if text}

    assert [json.loads(call.arguments) for call in assembler.calls()] == arguments


async def test_the_older_function_call_field_is_a_tool_call(read):
    deltas = [chunk(function_call={"name": GET}), chunk(function_call={"arguments": A}), chunk("function_call")]

    assert [(call.name, call.arguments) for call in (await read(*deltas)).entry.tool_calls] == ONE


HI = chunk(content="Hi")
WHOLE = {"choices": [{"message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}], "usage": COUNTS}
ANSWERS = {
    "no-finish-reason": [HI, USAGE, DONE],
    "no-finish-reason-or-done": [HI, USAGE],
    "blank-finish-reasons": [chunk("", content="H"), chunk("null", content="i"), USAGE, DONE],
    "keep-alives": [": PROCESSING", "data:", "event: ping\ndata: ping", "data: null", {}, HI, chunk("stop"), USAGE],
    "no-choices-first": [{"choices": None, "prompt_filter_results": []}, HI, chunk("stop"), USAGE],
    "no-delta": [HI, {"choices": [{"finish_reason": "stop"}]}, USAGE],
    "null-error": [HI | {"error": None}, chunk("stop", tool_calls=None, reasoning_details=[]), USAGE],
    "content-parts": [
        chunk(content=[{"type": "thinking", "thinking": []}, {"type": "text", "text": "Hi"}]),
        chunk("stop"),
        USAGE,
    ],
    "message-for-delta": [WHOLE, DONE],
    "message-again": [HI, WHOLE, DONE],
    "usage-in-the-choice": [HI, {"choices": [{"delta": {}, "finish_reason": "stop", "usage": COUNTS}]}],
    "usage-in-x-groq": [HI, chunk("stop") | {"x_groq": {"usage": COUNTS}}],
    "usage-then-zeros": [HI, USAGE, chunk("stop") | {"usage": dict.fromkeys(COUNTS, 0)}],
    "usage-in-halves": [HI | {"usage": {"prompt_tokens": 100}}, chunk("stop") | {"usage": {"completion_tokens": 20}}],
    "usage-by-other-names": [HI, chunk("stop") | {"usage": {"input_tokens": "100", "output_tokens": 20.0}}],
}


@pytest.mark.parametrize("events", ANSWERS.values(), ids=ANSWERS)
async def test_a_whole_answer_in_an_odd_form_is_complete_and_metered(read, events):
    reply = await read(*events)

    assert (reply.entry.text, reply.entry.stop_reason, reply.tokens) == ("Hi", "end", Tokens(100, 20))


@pytest.mark.parametrize("field", ["prompt_cache_hit_tokens", "cached_tokens"])
async def test_cached_tokens_count_under_other_names(read, field):
    assert (await read(HI, chunk("stop") | {"usage": COUNTS | {field: 60}})).tokens == Tokens(40, 20, 60)


async def test_a_connection_that_drops_after_the_finish_reason_loses_only_the_usage(read):
    reply = await read(HI, chunk("stop"), drop=True)

    assert (reply.entry.text, reply.entry.stop_reason, reply.tokens.estimated) == ("Hi", "end", True)


@pytest.mark.parametrize(
    "step",
    [
        Sloppy.json(WHOLE),
        Sloppy(json.dumps(WHOLE, indent=1), content_type="application/json", keep_alive="\n ", keep_alives=2),
        *(Sloppy.events(HI, chunk("stop"), USAGE, content_type=kind) for kind in ("application/json", "text/html")),
    ],
)
async def test_a_reply_is_read_though_it_is_no_stream_or_is_not_labelled_as_one(server, models, step):
    server.script(step)

    reply = await models.stream(CHAT, prompt(), ignore)

    assert (reply.entry.text, reply.tokens) == ("Hi", Tokens(100, 20))


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize("size", [1, 2, 3, 7, 1000])
async def test_events_are_read_however_their_lines_end_and_their_bytes_are_split(line_end, size):
    text = ": hi\n\nevent: a\ndata: é\ndata:\u2028b\n\nid: 1\ndata:  c\n\ndata: [DONE]\n\ndata: late\n\n"
    body = text.encode().replace(b"\n", line_end)

    async def pieces():
        for start in range(0, len(body), size):
            yield body[start : start + size]

    reply = ChatEvents(None, pieces())

    assert [event async for event in reply.events()] == [("é\n\u2028b", "a"), (" c", None)]
    assert reply.is_done


async def test_a_compressed_stream_is_read(server, models):
    body = gzip.compress(Sloppy.events(HI, chunk("stop"), USAGE, DONE).body.encode())
    server.script(Sloppy(body, headers={"content-encoding": "gzip"}))

    assert (await models.stream(CHAT, prompt(), ignore)).entry.text == "Hi"


HEAD = chunk(tool_calls=[piece(0, "x", GET, "")])


@pytest.mark.parametrize(
    ("events", "stop_reason"),
    [
        ([chunk(tool_calls=[piece(0, "x", GET, A)]), DONE], "tool_calls"),
        ([HEAD, USAGE, DONE], "tool_calls"),
        ([HEAD, DONE], "incomplete"),
        ([HI, {"usage": COUNTS | {"completion_tokens": 50}}, DONE], "length"),
        ([HEAD, {"choices": [{"finish_reason": "tool_calls", "native_finish_reason": "MAX_TOKENS"}]}], "length"),
        ([HI, chunk("length"), chunk() | {"error": {"code": 400, "message": "Token limit reached"}}], "length"),
        ([{"choices": [{"finish_reason": "stop", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}], "incomplete"),
        ([chunk(refusal="No."), chunk("stop")], "refusal"),
    ],
)
async def test_a_turn_is_complete_only_if_nothing_says_that_it_was_cut(read, events, stop_reason):
    assert (await read(*events, settings=ModelSettings(max_tokens=50))).entry.stop_reason == stop_reason


PLACEHOLDER = chunk(tool_calls=[piece(0, "x", GET, "{}")])
SECOND = chunk(tool_calls=[piece(1, "y", GET, B)])
WHOLE_CALL = {"choices": [{"message": {"tool_calls": [piece(0, "x", GET, "{}")]}}]}
EMPTY_ARGUMENTS = {
    "placeholder": ([PLACEHOLDER], "incomplete"),
    "placeholder-as-an-object": ([chunk(tool_calls=[piece(0, "x", GET, {})])], "incomplete"),
    "placeholder-null": ([chunk(tool_calls=[piece(0, "x", GET, "null")])], "incomplete"),
    "placeholder-and-the-name-again": ([PLACEHOLDER, HEAD], "incomplete"),
    "placeholder-and-a-space": ([PLACEHOLDER, chunk(tool_calls=[piece(0, arguments=" ")])], "incomplete"),
    "only-a-space": ([HEAD, chunk(tool_calls=[piece(0, arguments=" ")])], "incomplete"),
    "not-the-last-call": ([PLACEHOLDER, SECOND], "incomplete"),
    "running-usage": ([HI, USAGE, PLACEHOLDER | {"usage": COUNTS}], "incomplete"),
    "usage-of-zeros": ([PLACEHOLDER, {"usage": dict.fromkeys(COUNTS, 0)}], "incomplete"),
    "at-the-limit": ([PLACEHOLDER, chunk("tool_calls") | {"usage": COUNTS | {"completion_tokens": 50}}], "length"),
    "finish-reason": ([PLACEHOLDER, chunk("tool_calls")], "tool_calls"),
    "closing-usage": ([PLACEHOLDER, chunk(content="") | {"usage": COUNTS}, chunk()], "tool_calls"),
    "written-after-the-name": ([HEAD, chunk(tool_calls=[piece(0, arguments="{}")]), SECOND], "tool_calls"),
    "whole-message": ([WHOLE_CALL], "tool_calls"),
}


@pytest.mark.parametrize(("events", "stop_reason"), EMPTY_ARGUMENTS.values(), ids=EMPTY_ARGUMENTS)
async def test_empty_arguments_count_only_if_something_shows_that_no_more_were_coming(read, events, stop_reason):
    assert (await read(*events, DONE, settings=ModelSettings(max_tokens=50))).entry.stop_reason == stop_reason


@pytest.mark.parametrize(
    ("name", "arguments", "stop_reason"),
    [(ALL, "{}", "tool_calls"), (ALL, "", "tool_calls"), (GET, "{}", "tool_calls"), (GET, "", "incomplete")],
)
async def test_a_tool_with_no_parameters_needs_only_its_whole_name(server, models, name, arguments, stop_reason):
    server.script(Sloppy.events(chunk(tool_calls=[piece(0, "x", name, arguments)]), DONE))
    tools = [ToolSpec(each, "", {"type": "object", "properties": {}}) for each in (GET, ALL)]

    assert (await models.stream(CHAT, prompt(tools=tools), ignore)).entry.stop_reason == stop_reason


@pytest.mark.parametrize(
    ("last", "code"),
    [
        (HI | {"usage": COUNTS}, "model_stream_cut"),
        (chunk() | {"usage": COUNTS}, "model_stream_cut"),
        ('data: {"choices": [{"del', "model_stream_cut"),
        ("event: error\ndata: The worker died", "provider_unavailable"),
        (
            {"choices": [{"finish_reason": "error", "error": {"code": 429, "message": "Later"}}]},
            "provider_rate_limited",
        ),
        ({"error": "This model's maximum context length is 8192 tokens"}, "context_overflow"),
    ],
)
async def test_a_stream_that_fails_is_not_taken_for_an_answer(read, last, code):
    with pytest.raises(ModelError) as raised:
        await read(HI, last)

    assert raised.value.code == code


TEXT = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
SEALED = {"type": "reasoning.encrypted", "data": "sealed", "id": "x", "index": 0}
BLOCK = {"type": "thinking", "signature": ""}


@pytest.mark.parametrize(
    ("field", "pieces", "expected"),
    [
        (
            "reasoning_details",
            [TEXT | {"text": "First "}, TEXT | {"text": "look."}, TEXT | {"signature": "s"}, SEALED, SEALED],
            [TEXT | {"text": "First look.", "signature": "s"}, SEALED, SEALED],
        ),
        (
            "thinking_blocks",
            [BLOCK | {"thinking": "Hm"}, BLOCK | {"thinking": "", "signature": "s"}],
            [{"type": "thinking", "thinking": "Hm", "signature": "s"}],
        ),
    ],
)
async def test_signed_reasoning_goes_back_whole_to_the_model_that_wrote_it(
    server, models, read, field, pieces, expected
):
    signature = {"extra_content": {"google": {"thought_signature": "t"}}}
    call = chunk("tool_calls", tool_calls=[piece(0, "x", GET, A) | signature])
    entry = stored((await read(*(chunk(**{field: [each]}) for each in pieces), call)).entry)
    server.script(Say("Fine."), Say("Fine."))

    for model in (CHAT, "openai-chat:another"):
        await models.stream(model, prompt(user("Go"), entry, result(entry.tool_calls[0])), ignore)

    same, other = (request.body["messages"][2] for request in server.requests[1:])
    assert same[field] == expected
    assert signature.items() <= same["tool_calls"][0].items()
    assert field not in other


def events_of(api, step):
    return [event.encode().decode().strip() for event in api.stream(Request("", "any", {}, {}), Turn.of(step))]


async def test_message_stop_completes_a_turn_that_has_no_stop_reason(server, models):
    server.script(Sloppy.events(*(each.replace('"end_turn"', "null") for each in events_of(anthropic, Say("Hi")))))

    entry = (await models.stream(MODELS["anthropic"], prompt(), ignore)).entry

    assert (entry.text, entry.stop_reason) == ("Hi", "end")


async def test_message_stop_does_not_complete_a_call_whose_input_never_came(server, models):
    events = events_of(anthropic, Call(GET, {"query": "a"}))
    server.script(Sloppy.events(*(each for each in events if "_delta" not in each and "block_stop" not in each)))

    assert (await models.stream(MODELS["anthropic"], prompt(tools=TOOLS), ignore)).entry.stop_reason == "incomplete"


async def test_gemini_calls_without_ids_or_arguments_are_distinct(server, models):
    parts = [{"functionCall": {"name": GET}}] * 2
    server.script(Sloppy.events({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}))

    first, second = (await models.stream(MODELS["google"], prompt(), ignore)).entry.tool_calls

    assert (first.arguments, second.arguments) == ({}, {})
    assert first.id != second.id


@pytest.mark.parametrize(
    ("event", "stop_reason"),
    [
        ({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, "refusal"),
        ({"candidates": [{"finishReason": "SAFETY"}]}, "refusal"),
        ({"candidates": [{"content": {"role": "model"}, "finishReason": "MAX_TOKENS"}]}, "length"),
    ],
)
async def test_a_gemini_reply_with_no_content_says_why(server, models, event, stop_reason):
    server.script(Sloppy.events(event | {"usageMetadata": {"promptTokenCount": 100, "totalTokenCount": 100}}))

    assert (await models.stream(MODELS["google"], prompt(), ignore)).entry.stop_reason == stop_reason


async def test_responses_arguments_that_come_only_with_the_finished_item_are_kept(server, models):
    events = events_of(openai_responses, Call(GET, {"query": "a"}))
    server.script(Sloppy.events(*(each for each in events if "arguments.delta" not in each), DONE))

    entry = (await models.stream(MODELS["openai"], prompt(), ignore)).entry

    assert [(call.name, call.arguments) for call in entry.tool_calls] == ONE


GEMINI_HI = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hi"}]}, "finishReason": "STOP"}]}
KEPT_ALIVE = {
    "anthropic": ('event: ping\ndata: {"type": "ping"}\n\n', events_of(anthropic, Say("Hi"))),
    "openai": (
        ": keep-alive\n\n",
        [*(each := events_of(openai_responses, Say("Hi")))[:1], {"type": "keepalive"}, *each[1:]],
    ),
    "openai-chat": (": PROCESSING\n\n", [HI, chunk("stop")]),
    "google": ("\n", [GEMINI_HI]),
}


@pytest.mark.parametrize("provider", MODELS)
async def test_keep_alives_count_as_life_for_longer_than_silence_may_last(server, provider):
    keep_alive, events = KEPT_ALIVE[provider]
    server.script(Sloppy.events(*events, keep_alive=keep_alive, keep_alives=60))

    async with aclosing(ModelClient(server.environ, stall_seconds=1)) as models:
        assert (await models.stream(MODELS[provider], prompt(), ignore)).entry.text == "Hi"


async def test_keep_alives_alone_end_at_a_limit_are_metered_as_thinking_and_are_not_retried(server):
    server.script(Sloppy("", keep_alive=KEPT_ALIVE["anthropic"][0], keep_alives=3_000))

    async with aclosing(ModelClient(server.environ, stall_seconds=0.5)) as models:
        with pytest.raises(ModelError, match="nothing but keep-alives for 3 s") as raised:
            await models.stream(MODELS["anthropic"], prompt(), ignore)

    assert (raised.value.code, raised.value.retryable, raised.value.tokens.estimated) == ("model_stalled", False, True)
    assert raised.value.tokens.output >= 150
