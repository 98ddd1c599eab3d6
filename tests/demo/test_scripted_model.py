import pytest

from app.agent import compaction
from app.agent.prompt import Prompt, ToolSpec
from app.agent.transcript import Text, ToolEntry, UserEntry
from app.demo.scripted import MODEL, model, respond
from tests.demo.tracker_client import running_tracker

WRITES = ("create_issue", "add_comment", "close_issue")


@pytest.fixture(autouse=True)
def unpaced(monkeypatch):
    monkeypatch.setattr(model, "SECONDS_PER_WORD", 0)


@pytest.fixture(scope="module")
async def tokens(tracker):
    return (await tracker.grant())[1]


class Conversation:
    """Runs the model against a real tracker. `answers` stands in for the service where it would not send a call."""

    def __init__(self, client, answers=None, hidden=()):
        self.client = client
        self.answers = answers or {}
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
            entry = (await respond(Prompt("", self.entries, tools), lambda delta: None)).entry
            self.entries.append(entry)
            if not entry.tool_calls:
                return entry.text
            self.entries.append(await self._run(*entry.tool_calls))
        raise AssertionError("The script did not end.")

    async def _run(self, call):
        name = call.name.removeprefix("my-work__")
        self.calls.append((name, call.arguments))
        if name in self.answers:
            text, is_error = self.answers[name], True
        else:
            result = await self.client.call_tool(name, call.arguments)
            text, is_error = result.content[0].text, result.is_error
        return ToolEntry(tool_call_id=call.id, name=call.name, content=[Text(text=text)], is_error=is_error)


async def test_with_no_tracker_it_streams_what_it_is_and_how_to_connect():
    deltas = []
    reply = await respond(Prompt("", [UserEntry(content=[Text(text="Hello")])]), deltas.append)

    assert len(deltas) > 10
    assert "".join(delta.text for delta in deltas) == reply.entry.text
    for words in ("scripted model", "ANTHROPIC_API_KEY", "deputize connect"):
        assert words in reply.entry.text
    assert (reply.entry.model, reply.entry.stop_reason) == (MODEL, "end")
    assert reply.tokens.input > 0
    assert reply.tokens.output > 0
    assert reply.tokens.estimated


async def test_each_message_of_a_session_reads_writes_and_reports(tmp_path):
    async with running_tracker(tmp_path) as tracker, tracker.mcp((await tracker.grant())[1]) as client:
        chat = Conversation(client)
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
async def test_the_write_follows_the_message(tracker, tokens, message, tool, arguments):
    async with tracker.mcp(tokens) as client:
        chat = Conversation(client, answers=dict.fromkeys(WRITES, "Denied."))
        await chat.ask(message)
    name, sent = chat.calls[1]
    assert name == tool
    assert sent.items() >= arguments.items()


@pytest.mark.parametrize(
    ("message", "said"),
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
async def test_it_only_reads_when_no_write_fits(tracker, tokens, message, said):
    async with tracker.mcp(tokens) as client:
        chat = Conversation(client)
        assert said in await chat.ask(message)
    assert [name for name, _ in chat.calls] == ["list_issues"]


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("A person denied this call. Their note: it may have been fixed", "was denied"),
        ("The connection dropped after the call was sent. It may have run.", "don't know whether"),
        ("The server could not be reached.", "came back with an error"),
    ],
)
async def test_a_write_that_went_wrong_is_reported_and_not_repeated(tracker, tokens, answer, verdict):
    async with tracker.mcp(tokens) as client:
        chat = Conversation(client, answers={"close_issue": answer})
        report = await chat.ask("Close #1")
    assert verdict in report
    assert answer in report
    assert len(chat.calls) == 2


async def test_it_writes_nothing_after_a_failed_read(tracker, tokens):
    async with tracker.mcp(tokens) as client:
        chat = Conversation(client, answers={"list_issues": "The server could not be reached."})
        assert "could not be reached" in await chat.ask("Create an issue")
    assert len(chat.calls) == 1


async def test_it_does_not_call_a_tool_that_is_not_offered(tracker, tokens):
    async with tracker.mcp(tokens) as client:
        chat = Conversation(client, hidden=["close_issue"])
        assert "does not offer it" in await chat.ask("Close #1")
    assert len(chat.calls) == 1


async def test_a_request_for_a_summary_gets_a_note_and_no_call():
    said = [UserEntry(content=[Text(text="Close issue 1.")])]
    prompt = Prompt(compaction.INSTRUCTIONS, said, [ToolSpec("work__list_issues", "", {})])
    entry = (await respond(prompt, lambda delta: None)).entry

    assert not entry.tool_calls
    assert "cannot summarize" in entry.text


@pytest.mark.parametrize("tool", ["run_code", "search_tools"])
async def test_when_the_tools_are_behind_another_it_does_not_send_the_user_to_connect(tool):
    prompt = Prompt("", [UserEntry(content=[Text(text="Close issue 1.")])], [ToolSpec(tool, "", {})])
    text = (await respond(prompt, lambda delta: None)).entry.text
    assert ("Turn code mode and tool search off" in text, "deputize connect" in text) == (True, False)
