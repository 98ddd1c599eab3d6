import pytest

from app.agent.transcript import AssistantEntry, Image, Text, Thinking, ToolCall, ToolEntry, UserEntry
from app.llm.errors import ModelError
from app.llm.sdk.request import MAX_IMAGES
from tests.llm.prompts import SEARCH, ignore, picture, prompt, result, stored, user
from tests.providers import MODELS, Call, Say


def assistant(*content):
    return AssistantEntry(content=list(content), model="demo:scripted")


@pytest.fixture
def send(server, models, model):
    async def send(*entries):
        server.script(Say("Fine."))
        await models.stream(model, prompt(*entries), ignore)
        return server.requests[-1]

    return send


@pytest.mark.parametrize("writer", MODELS.values(), ids=MODELS)
async def test_a_transcript_continues_anywhere_and_thinking_returns_only_to_its_provider(
    server, models, send, writer, model
):
    server.script(Call(SEARCH.name, {"query": "q"}, thinking="Private plan."), Say("It is 4.", thinking="Adding up."))
    entries = [user("Find it")]
    entries.append(stored((await models.stream(writer, prompt(*entries), ignore)).entry))
    entries.append(result(entries[-1].tool_calls[0]))
    entries.append(stored((await models.stream(writer, prompt(*entries), ignore)).entry))

    request = await send(*entries, user("Thanks"))

    assert [(message.role, message.text.strip()) for message in request.messages] == [
        ("user", "Find it"),
        ("assistant", ""),
        ("tool", "Found it."),
        ("assistant", "It is 4."),
        ("user", "Thanks"),
    ]
    assert request.messages[1].tool_calls[0].arguments == {"query": "q"}
    # The server refuses any signature but the one that it gave.
    signatures = [signature for message in request.messages for signature in message.signatures]
    assert len(signatures) == (2 if writer == model != MODELS["openai-chat"] else 0)
    # Gemini's thinking is only a summary. Its signature is on the call.
    assert ("Private plan." in str(request.body)) == (writer == model != MODELS["google"])


async def test_odd_and_repeated_call_ids_become_valid_unique_and_stable(send):
    entries = [user("Go")]
    for ids in (["functions.search:0", "", "x" * 90], ["call_0", "call_0"], ["call_0"]):
        calls = [ToolCall(id=call_id, name="made up.name", arguments={"n": n}) for n, call_id in enumerate(ids)]
        entries += [assistant(*calls), *(result(call, f"r{call.arguments['n']}") for call in calls)]

    first, second = await send(*entries), await send(*entries)

    calls = {call.id: call.arguments["n"] for message in first.messages for call in message.tool_calls}
    results = {item.id: item.text for message in first.messages for item in message.tool_results}
    assert len(calls) == 6
    assert results == {call_id: f"r{n}" for call_id, n in calls.items()}
    assert first.body == second.body


async def test_a_reply_never_reuses_a_call_id(server, models, model):
    earlier = ToolCall(id="call_000000", name=SEARCH.name, arguments={})
    server.script([Call(SEARCH.name, id=earlier.id), Call(SEARCH.name, id="a.b")])

    entry = (await models.stream(model, prompt(user("Go"), assistant(earlier), result(earlier)), ignore)).entry

    assert len({earlier.id, "a.b", *(call.id for call in entry.tool_calls)}) == 4


@pytest.mark.parametrize("provider", ["anthropic", "openai", "openai-chat"])
@pytest.mark.parametrize(
    "text",
    ['{"query": "cut', "[1, 2]", '{"n": NaN}', '{"n": 1e999}', '{"s": "\\ud800"}', '{"a":' * 99 + "1" + "}" * 99],
    ids=["cut", "array", "nan", "infinite", "surrogate", "deep"],
)
async def test_arguments_that_are_no_storable_object_are_kept_as_text(server, models, provider, text):
    server.script(Call(SEARCH.name, text))

    reply = await models.stream(MODELS[provider], prompt(), ignore)

    assert stored(reply.entry).tool_calls[0].arguments == text


async def test_arguments_kept_as_text_replay_as_an_object(send):
    call = ToolCall(id="call_1", name=SEARCH.name, arguments='{"query": "cut')

    request = await send(user("Go"), assistant(call), result(call, "Not JSON.", is_error=True))

    assert request.messages[1].tool_calls[0].arguments == {"invalid_json": '{"query": "cut'}


async def test_blank_and_empty_entries_are_left_out_and_user_entries_joined(send):
    call = ToolCall(id="call_1", name=SEARCH.name, arguments={})

    request = await send(
        user(" "),
        assistant(Text(text="\n"), call),
        result(call, ""),
        assistant(),
        user("One \ud800"),
        assistant(Thinking(text="Nothing to say."), Text(text="")),
        user("Two"),
    )

    assert [message.role for message in request.messages] == ["user", "assistant", "tool", "user"]
    assert request.messages[-1].text == "One \ufffd\n\nTwo"


async def test_a_transcript_may_begin_and_end_with_the_assistant(send):
    request = await send(assistant(Text(text="A summary.")))

    assert [message.role for message in request.messages] == ["user", "assistant", "user"]


async def test_results_come_in_the_order_of_their_calls_and_before_a_steer(send):
    first, second = (ToolCall(id=f"call_{n}", name=SEARCH.name, arguments={}) for n in (1, 2))

    request = await send(user("Go"), assistant(first, second), result(second, "2"), user("Hurry"), result(first, "1"))

    assert [message.text for message in request.messages[2:]] == ["1", "2", "Hurry"]


async def test_a_call_without_a_result_is_refused_not_hidden(send):
    with pytest.raises(ModelError, match="have no result"):
        await send(user("Go"), assistant(ToolCall(id="call_1", name=SEARCH.name, arguments={})), user("Well?"))


@pytest.mark.parametrize("is_error", [False, True])
async def test_images_reach_the_model_from_users_and_tools(send, is_error):
    calls = [ToolCall(id=f"call_{n}", name=SEARCH.name, arguments={}) for n in (1, 2)]
    mislabelled = Image(media_type="image/png", data=picture("JPEG").data)
    shot = ToolEntry(tool_call_id="call_1", name=SEARCH.name, content=[picture()], is_error=is_error)

    request = await send(UserEntry(content=[mislabelled]), assistant(*calls), shot, result(calls[1]))

    images = [image for message in request.messages for image in message.images]
    assert images == [("image/jpeg", mislabelled.data), ("image/png", picture().data)]


async def test_a_users_gif_is_converted_and_a_damaged_image_becomes_a_note(send):
    request = await send(UserEntry(content=[picture("GIF"), Image(media_type="image/png", data="AAAA")]))

    [message] = request.messages
    assert [media_type for media_type, _ in message.images] == ["image/png"]
    assert "left out" in message.text


async def test_only_the_newest_images_are_sent_when_there_are_too_many(send):
    newest = picture(size=(3, 3))

    request = await send(UserEntry(content=[picture()] * 120 + [newest]))

    [message] = request.messages
    assert len(message.images) == MAX_IMAGES
    assert message.images[-1][1] == newest.data
