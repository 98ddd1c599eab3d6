import re
from itertools import product

from app.agent.aliases import alias

CONNECTIONS = ["a", "a_", "_a", "a-b", "1password", "-", "c" * 63, "c" * 64]
TOOLS = ["b", "_b", "__b", "", "x.y", "x_y", "x/y", "x y", "b\n", "検索", "検査", "\ud800", "t" * 99, "t" * 100]


def test_a_safe_name_stays_readable():
    assert alias("tracker", "list-Issues_2") == "tracker__list-Issues_2"
    assert alias("a", "t" * 61) == "a__" + "t" * 61


def test_a_safe_form_never_changes():
    assert alias("notion", "pages.create") == "notion_pages_create_jkbug24rt6us"


def test_every_alias_is_safe_and_distinct():
    aliases = [alias(connection, tool) for connection, tool in product(CONNECTIONS, TOOLS)]

    assert len(set(aliases)) == len(aliases)
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in aliases)


def test_no_tool_can_be_named_to_take_a_safe_form():
    safe_forms = {alias(c, t) for c, t in product(CONNECTIONS, TOOLS) if alias(c, t) != f"{c}__{t}"}

    assert safe_forms
    assert not any("__" in name for name in safe_forms)
