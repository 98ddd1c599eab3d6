"""The demo's scripted model acts on keywords, and reports only what the tools returned."""

import pytest

from app.agent import compaction
from app.agent.prompt import Prompt, ToolSpec
from app.agent.transcript import Text, ToolEntry, UserEntry
from app.demo.scripted_model import MODEL, respond
from tests.demo.helpers import running_tracker

WRITES = ("create_issue", "add_comment", "close_issue")


@pytest.fixture(scope="module")
async def tokens(tracker):
    return (await tracker.grant())[1]


class ScriptedChat:
    """Runs the model against a real tracker. A tool named in `errors` is not called, and fails with that text."""

    def __init__(self, client, errors=None, hidden=()):
        self.client = client
        self.errors = errors or {}
        self.hidden = hidden
        self.entries = []
        self.calls = []

    async def ask(self, message):
        tools = [
            ToolSpec(f"my-work__{tool.name}", tool.description, tool.input_schema)
            for tool in (await self.client.list_tools()).tools
            if tool.name not in self.hidden
        ]
        self.entries.append(UserEntry(content=[Text(text=message)]))
        for _ in range(3):
            entry = (await respond(Prompt("", self.entries, tools), lambda delta: None, seconds_per_word=0)).entry
            self.entries.append(entry)
            if not entry.tool_calls:
                return entry.text
            self.entries.append(await self._run(*entry.tool_calls))
        raise AssertionError("The script did not end.")

    async def _run(self, call):
        name = call.name.removeprefix("my-work__")
        self.calls.append((name, call.arguments))
        if name in self.errors:
            text, is_error = self.errors[name], True
        else:
            result = await self.client.call_tool(name, call.arguments)
            text, is_error = result.content[0].text, result.is_error
        return ToolEntry(tool_call_id=call.id, name=call.name, content=[Text(text=text)], is_error=is_error)


async def test_without_the_tracker_the_model_introduces_itself_and_says_how_to_connect():
    deltas = []
    reply = await respond(Prompt("", [UserEntry(content=[Text(text="Hello")])]), deltas.append)

    assert len(deltas) > 10
    assert "".join(delta.text for delta in deltas) == reply.entry.text
    for words in ("scripted model", "ANTHROPIC_API_KEY", "Connect it from"):
        assert words in reply.entry.text
    assert (reply.entry.model, reply.entry.stop_reason) == (MODEL, "end")
    assert reply.tokens.input > 0
    assert reply.tokens.output > 0
    assert reply.tokens.estimated


async def test_each_message_of_a_session_reads_writes_and_reports(tmp_path):
    async with running_tracker(tmp_path) as tracker, tracker.mcp((await tracker.grant())[1]) as client:
        chat = ScriptedChat(client)
        assert await chat.ask("Create an issue about slow pages") == 'Done: I created issue #5, "slow pages".'
        assert 'commented "Seen twice" on issue #5' in await chat.ask("Comment on #5: Seen twice")
        assert "closed issue #5" in await chat.ask("Close the newest issue")
        shown = await chat.ask("Show issue 5")

    assert [name for name, _ in chat.calls[::2]] == ["list_issues"] * 4
    assert "is closed" in shown
    assert "Seen twice" in shown


@pytest.mark.parametrize(
    ("message", "tool", "arguments"),
    [
        ('File a bug titled "Close button is hidden"', "create_issue", {"title": "Close button is hidden"}),
        ("List the issues, then open an issue for the broken link.", "create_issue", {"title": "the broken link"}),
        ("The login page is blank", "create_issue", {"title": "The login page is blank"}),
        ("x" * 20_000, "create_issue", {"title": "x" * 199 + "…"}),
        ("Add a comment to issue 2 saying we can close #1", "add_comment", {"number": 2, "body": "we can close #1"}),
        ("Triage my issues", "add_comment", {"number": 1}),
        ("Please close the dark theme issue", "close_issue", {"number": 3}),
        ("Don't create anything. Close 2", "close_issue", {"number": 2}),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_keywords_choose_the_write_and_its_arguments(tracker, tokens, message, tool, arguments):
    async with tracker.mcp(tokens) as client:
        chat = ScriptedChat(client, errors=dict.fromkeys(WRITES, "Denied."))
        await chat.ask(message)
    name, sent = chat.calls[1]
    assert name == tool
    assert sent.items() >= arguments.items()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("List the open issues", "#1 Export to CSV"),
        ("Which issue should I close?", "3 open, 1 closed"),
        ("Show the closed issues but do not close any", "#4 Search"),
        ("", "#1 Export to CSV"),
        ("Close #99", "no issue #99"),
        ("Close #4", "already closed"),
        ("Close it", "can't tell which"),
    ],
)
async def test_the_model_only_reads_when_no_write_matches_the_message(tracker, tokens, message, expected):
    async with tracker.mcp(tokens) as client:
        chat = ScriptedChat(client)
        assert expected in await chat.ask(message)
    assert [name for name, _ in chat.calls] == ["list_issues"]


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("A person denied this call. Their note: it may have been fixed", "was denied"),
        ("The connection dropped after the call was sent. It may have run.", "don't know whether"),
        ("The server could not be reached.", "came back with an error"),
    ],
)
async def test_a_failed_write_is_reported_and_not_repeated(tracker, tokens, error, expected):
    async with tracker.mcp(tokens) as client:
        chat = ScriptedChat(client, errors={"close_issue": error})
        report = await chat.ask("Close #1")
    assert expected in report
    assert error in report
    assert len(chat.calls) == 2


async def test_nothing_is_written_after_a_failed_read(tracker, tokens):
    async with tracker.mcp(tokens) as client:
        chat = ScriptedChat(client, errors={"list_issues": "The server could not be reached."})
        assert "could not be reached" in await chat.ask("Create an issue")
    assert len(chat.calls) == 1


async def test_a_tool_that_is_not_offered_is_not_called(tracker, tokens):
    async with tracker.mcp(tokens) as client:
        chat = ScriptedChat(client, hidden=["close_issue"])
        assert "does not offer it" in await chat.ask("Close #1")
    assert len(chat.calls) == 1


async def test_a_request_for_a_summary_gets_a_note_and_no_call():
    entries = [UserEntry(content=[Text(text="Close issue 1.")])]
    prompt = Prompt(compaction.INSTRUCTIONS, entries, [ToolSpec("work__list_issues", "", {})])
    entry = (await respond(prompt, lambda delta: None, seconds_per_word=0)).entry

    assert not entry.tool_calls
    assert "cannot summarize" in entry.text


@pytest.mark.parametrize("tool", ["run_code", "search_tools"])
async def test_in_code_mode_or_tool_search_the_model_asks_to_turn_them_off(tool):
    prompt = Prompt("", [UserEntry(content=[Text(text="Close issue 1.")])], [ToolSpec(tool, "", {})])
    text = (await respond(prompt, lambda delta: None, seconds_per_word=0)).entry.text
    assert ("Turn code mode and tool search off" in text, "Connect it from" in text) == (True, False)
