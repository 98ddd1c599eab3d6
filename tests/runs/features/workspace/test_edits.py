import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.agent.edits import edit, split_lines
from app.core.errors import Invalid


def refusal(*arguments, **options):
    with pytest.raises(Invalid) as caught:
        edit(*arguments, **options)
    return caught.value


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("a = 1\nb = 2\n", "= 2", "= 3", "a = 1\nb = 3\n"),
        ("a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"),
        ("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"),
        ("a\rb\r", "b", "x\ny", "a\rx\ry\r"),
        ("a\r\nb\nc\r\nd", "b", "x\ny", "a\r\nx\ny\nc\r\nd"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\r\nc", "b\n", "", "a\r\nc"),
        ("price", "price", r"\1 $& \n", r"\1 $& \n"),
    ],
)
def test_an_exact_edit_keeps_the_files_line_endings(text, old, new, expected):
    assert edit(text, old, new).text == expected


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        (
            "def f():\n    a()\n    b()\n",
            "a()\nb()",
            "a()\nif x:\n    c()",
            "def f():\n    a()\n    if x:\n        c()\n",
        ),
        ("\tif a:\r\n\t\tb\r\n", "  if a:\n    b\n", "  if a:\n    c\n", "\tif a:\r\n\t\tc\r\n"),
        ("a  \nb\t\nc\n", "\na\nb\n", "\nx\n", "x\nc\n"),
        ("a\n  b\nc\n", "    b  \n", "", "a\nc\n"),
        ("    a\n    b\n", "  a\n  b", "    x\n    y", "    x\n    y\n"),
        ("say hello world\n", " hello world \n", " bye ", "say bye\n"),
    ],
)
def test_outer_whitespace_is_ignored_next_and_the_files_indentation_is_kept(text, old, new, expected):
    edited = edit(text, old, new)
    assert (edited.text, edited.exact) == (expected, False)


@pytest.mark.parametrize(
    ("text", "old"), [("max = 10\n", "x = 1\n"), ("total = 1.5\n", "  total = 1\n"), ("a bobcat\n", " cat ")]
)
def test_a_quotation_that_ends_in_whitespace_never_matches_part_of_a_word(text, old):
    assert refusal(text, old, "other").code == "no_match"


def test_an_exact_match_beats_loose_ones():
    assert edit("\tx\n  x\n", "\tx", "\ty").text == "\ty\n  x\n"


@pytest.mark.parametrize(
    ("text", "old", "lines"),
    [("x\na\r\nx\n", "x", "lines 1, 3"), (" x\n\tx\n", "x  ", "lines 1, 2"), ("a\na\na\n", "a\na", "lines 1, 2")],
)
def test_an_ambiguous_match_is_refused_with_its_lines(text, old, lines):
    error = refusal(text, old, "y")
    assert error.code == "ambiguous_match"
    assert lines in error.detail


def test_replace_all_changes_every_match_but_cannot_outgrow_the_limit():
    assert edit("aaaa\r\naa", "aa", "b\n", replace_all=True).text == "b\r\nb\r\n\r\nb\r\n"
    assert refusal("a" * 1000, "a", "b" * 1000, replace_all=True, max_chars=10_000).code == "file_too_large"


@pytest.mark.parametrize("old", ["def total(items):\n    return sum(item.cost for item in items)", "def totl(itms):"])
def test_a_miss_shows_the_nearest_region(old):
    filler = "".join(f"value_{n} = {n}\n" for n in range(300))
    error = refusal(f"{filler}def total(items):\n    return sum(item.price for item in items)\n{filler}", old, "x")
    assert error.code == "no_match"
    assert "301\tdef total(items):" in error.detail


@pytest.mark.parametrize("text", ["", "1\n2\n"])
def test_a_miss_with_nothing_near_says_so(text):
    assert "Nothing in it comes close" in refusal(text, "zebra", "x").detail


@pytest.mark.parametrize(("old", "new"), [("", "x"), ("a", "a")])
def test_an_edit_that_asks_for_nothing_is_refused(old, new):
    assert refusal("a", old, new).code == "empty_edit"


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(["\n", "\r\n", "\r"]), min_size=1, max_size=8), st.data())
def test_an_edit_changes_no_other_line(endings, data):
    lines = [f"  line {number}.{ending}" for number, ending in enumerate(endings)]
    chosen = data.draw(st.integers(0, len(lines) - 1))
    edited = edit("".join(lines), f"line {chosen}.{data.draw(st.sampled_from(['', '  ']))}", "new")
    lines[chosen] = f"  new{endings[chosen]}"
    assert (edited.text, edited.lines) == ("".join(lines), [chosen + 1])
    assert len(split_lines(edited.text)) == len(lines)
