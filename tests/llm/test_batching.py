"""A long reply's deltas are joined, and the reply stays the same."""

import asyncio
import json
from contextlib import aclosing

import pytest
from starlette.responses import StreamingResponse

from app.agent.transcript import Text, Thinking
from app.llm.client import ModelClient
from app.llm.sdk.batching import UNBATCHED_READS, in_batches
from tests.llm.prompts import SEARCH, prompt
from tests.providers import MODELS, Call, Say, anthropic, openai_chat, openai_responses
from tests.providers.requests import Request
from tests.providers.steps import Turn
from tests.support.http import serving

APIS = {"anthropic": anthropic, "openai": openai_responses, "openai-chat": openai_chat}
THOUGHT, TEXT, ARGUMENTS = "Let me think about this.", 'A "long"\nanswer: 世界 😀', {"query": "a b c"}


@pytest.mark.parametrize("provider", APIS)
async def test_first_tokens_come_alone_and_later_ones_are_joined(server, monkeypatch, provider):
    monkeypatch.setattr(APIS[provider], "halves", list)
    turn = Turn.of([Say(TEXT, thinking=THOUGHT), Call(SEARCH.name, ARGUMENTS)])
    events = list(APIS[provider].stream(Request("", "any", {"stream_options": {"include_usage": True}}, {}), turn))
    deltas, arrived = [], asyncio.Semaphore(0)

    async def body():
        for _ in range(UNBATCHED_READS):
            while not (event := events.pop(0)).is_content:
                yield event.encode()
            yield event.encode()
            await arrived.acquire()
        yield b"".join(event.encode() for event in events)

    async with serving(StreamingResponse(body(), media_type="text/event-stream")) as url:
        environ = {name: value.replace(server.url, url) for name, value in server.environ.items()}
        async with aclosing(ModelClient(environ)) as models:
            reply = await models.stream(MODELS[provider], prompt(), lambda d: deltas.append(d) or arrived.release())

    shown = [delta.text for delta in deltas if delta.kind != "tool_call"]
    assert shown == [*THOUGHT[:UNBATCHED_READS], THOUGHT[UNBATCHED_READS:], TEXT]
    assert reply.entry.content[:2] == [Thinking(text=THOUGHT), Text(text=TEXT)]
    assert [call.arguments for call in reply.entry.tool_calls] == [ARGUMENTS]
    assert not reply.tokens.estimated


def chunk(text, finish=None, usage=None, **delta):
    data = {"choices": [{"delta": {"content": text, **delta}, "finish_reason": finish}], "usage": usage}
    return b"data: %b\n\n" % json.dumps(data, separators=(",", ":")).encode()


@pytest.mark.parametrize(
    "pieces",
    [
        [chunk("a") + chunk("b", finish="stop")],
        [chunk("a", usage={"completion_tokens": 1}) + chunk("b", usage={"completion_tokens": 2})],
        [chunk("a", reasoning_details=[{"text": "x"}]) * 2],
        [chunk("", tool_calls=[{"function": {"arguments": "{}"}}]) * 2],
        [chunk("a") + chunk("", reasoning="b")],
        [chunk(1) * 2, chunk("\ud83d") + chunk("\ude00")],
        [chunk("a") + b"data: [DONE]\n\n" + chunk("b")],
        [b"event: error\n", chunk("a") + chunk("b")],
        [chunk("a") + chunk("b")[:20], chunk("b")[20:] + chunk("c")],
        [b'data: {"choices":[1]}\n\ndata: {"type":[]}\n\ndata: {"type":"content_block_delta"}\n\ndata: {\n\n'],
    ],
)
async def test_events_that_differ_in_more_than_their_text_pass_unchanged(pieces):
    async def body():
        for piece in [chunk("x")] * UNBATCHED_READS + pieces:
            yield piece

    assert [piece async for piece in in_batches(body())][UNBATCHED_READS:] == pieces
