from app.agent.prompt import Prompt
from app.agent.transcript import Image, UserEntry
from app.llm.estimate import estimate_input, estimate_text
from tests.llm.prompts import SEARCH, user


def test_text_is_counted_by_its_bytes():
    assert [estimate_text(text) for text in ("", "a", "abcd" * 10, "世" * 40, "\ud800")] == [0, 1, 10, 30, 1]


def test_instructions_entries_and_tools_all_count():
    sizes = [
        estimate_input(Prompt("", [])),
        estimate_input(Prompt("Be brief.", [])),
        estimate_input(Prompt("Be brief.", [user("Hi")])),
        estimate_input(Prompt("Be brief.", [user("Hi")], [SEARCH])),
    ]

    assert sizes == sorted(set(sizes))


def test_an_image_is_not_counted_as_its_base64():
    entry = UserEntry(content=[Image(media_type="image/png", data="A" * 1_000_000)])

    assert 1_000 < estimate_input(Prompt("", [entry])) < 2_000
