import pytest

from app.agent.search import SearchEntry, SearchIndex

INDEX = SearchIndex(
    [
        SearchEntry("linear__list_issues", "Lists the issues of a team.", ["team", "assigneeId"]),
        SearchEntry("linear__create_issue", "Creates an issue.", ["title"]),
        SearchEntry("github__create_issue", "Opens a new issue in a repository.", ["owner", "title"]),
        SearchEntry("github__listPRs", "Gives pull requests, as list_issues and create_issue do for issues."),
        SearchEntry("web__search", "Finds pages."),
        SearchEntry("web__take-screenshot", "Captures the page as an image."),
        SearchEntry("db__run_query", "Runs SQL. Search the schema first; search is cheap."),
        SearchEntry("jp__tenki", "明日の天気予報を返す"),
    ]
)


def found(query, limit=5):
    return [entry.name for entry in INDEX.search(query, limit)]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("github__create_issue", "github__create_issue"),
        ("github.create_issue", "github__create_issue"),
        ("list_issues", "linear__list_issues"),
        ("take_screenshot", "web__take-screenshot"),
        ("creating issues on GitHub", "github__create_issue"),
        ("capture images", "web__take-screenshot"),
        ("running queries", "db__run_query"),
        ("search", "web__search"),
        ("pr", "github__listPRs"),
        ("repo", "github__create_issue"),
        ("assignee", "linear__list_issues"),
        ("天気", "jp__tenki"),
    ],
)
def test_the_tool_that_was_meant_comes_first(query, best):
    assert found(query)[0] == best


def test_several_names_come_before_everything_else():
    assert set(found("issue issues `web__search`, db__run_query.", 2)) == {"web__search", "db__run_query"}


@pytest.mark.parametrize("query", ["", "  ", "the of", "zebra", "(*[\\", "\ud800"])
def test_a_query_that_shares_no_word_finds_nothing(query):
    assert found(query) == []


def test_an_empty_index_finds_nothing():
    assert SearchIndex([]).search("anything") == []


def test_one_tool_is_found_among_five_thousand_and_ties_keep_their_order():
    index = SearchIndex(
        [*(SearchEntry(f"crm__get_{n}", "Gets a record.") for n in range(5000)), SearchEntry("crm__get_invoice")]
    )

    assert index.search("get the invoices", 1) == [SearchEntry("crm__get_invoice")]
    assert [entry.name for entry in index.search("record", 2)] == ["crm__get_0", "crm__get_1"]
