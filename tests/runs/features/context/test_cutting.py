from hypothesis import given, settings
from hypothesis import strategies as st

from app.agent.compaction import choose_cut, count_summarizable, summary_request, truncate_entries
from app.agent.reminders import Reminder, with_reminders
from app.agent.transcript import AssistantEntry, Text, ToolCall, ToolEntry, UserEntry
from app.agent.turns import unanswered_calls


def said(text="Go."):
    return UserEntry(content=[Text(text=text)])


def turn(calls, text="ok"):
    asked = [ToolCall(id=str(number), name="tool", arguments={}) for number in range(calls)]
    results = [ToolEntry(tool_call_id=call.id, name="tool", content=[Text(text=text)]) for call in asked]
    return [AssistantEntry(content=asked or [Text(text=text)], model="m"), *results]


@st.composite
def transcripts(draw):
    """Any history, stopped at any point: in mid-batch too, as it is while an approval is open."""
    entries = [said()]
    for step in draw(st.lists(st.integers(-1, 3), max_size=15)):
        entries += [said()] if step < 0 else turn(step)
    return entries[: draw(st.integers(1, len(entries)))]


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(transcripts(), st.integers(0, 30))
def test_a_cut_parts_no_call_from_its_result_and_hides_nothing_unread(entries, keep):
    cut = choose_cut(entries, [1] * len(entries), keep)
    gone, kept = entries[:cut], entries[cut:]
    assert not kept or kept[0].role != "tool"
    assert unanswered_calls(gone) == []
    assert unanswered_calls(kept, first_position=cut) == unanswered_calls(entries)
    last_read = max((index for index, entry in enumerate(entries) if entry.role == "assistant"), default=-1)
    assert cut <= last_read + 1


def test_a_cut_keeps_as_much_as_fits():
    entries = [said(), *turn(1), *turn(2), *turn(1)]
    assert [choose_cut(entries, [10] * 8, keep) for keep in (0, 49, 50, 70, 80)] == [6, 6, 3, 1, 0]


def test_a_request_for_a_summary_shortens_long_results_before_it_gives_up_entries():
    entries = [said("Never email Bob."), *turn(1, "start " + "x" * 90_000 + " end")]
    text = summary_request(entries, earlier="Earlier.", focus="", room=5_000, words=100).content[0].text
    assert count_summarizable(entries, 5_000) == 3
    assert len(text) < 5_500
    assert all(part in text for part in ("Earlier.", "Never email Bob.", "start x", "x end"))

    entries = [said(), *(entry for _ in range(100) for entry in turn(2, "y" * 1_000))]
    covered = count_summarizable(entries, 5_000)
    assert 0 < covered < len(entries)
    assert entries[covered].role == "assistant"


def test_squeezing_spares_the_latest_message_and_the_stored_entries():
    entries = [said("t" * 5_000), *turn(2, "r" * 50_000)]
    squeezed = truncate_entries(entries, 0.2)
    assert squeezed[:2] == entries[:2]
    assert sum(len(entry.content[0].text) for entry in squeezed[2:]) < 17_000
    assert len(entries[2].content[0].text) == 50_000


def test_reminders_keep_their_places_when_the_start_is_cut_away():
    entries, every_other = [said(), *turn(1), *turn(1), *turn(1)], [Reminder(every=2, text="Focus.")]
    whole = with_reminders(entries, every_other, turns_before=0)
    assert [index for index, entry in enumerate(whole) if "Focus." in repr(entry)] == [3, 8]
    assert with_reminders(entries[3:], every_other, turns_before=1) == whole[3:]
