import re
from pathlib import Path

POSSESSIVE_GROUP = re.compile(r"\(\?:.*\)[*+?]\+")


def test_no_group_is_repeated_possessively():
    """Before Python 3.11.5, `(?:…)*+` can match what it should not. `(?>(?:…)*)` means the same, and works."""
    sources = (Path(__file__).parents[1] / "app").rglob("*.py")
    assert [found[0] for path in sources for found in POSSESSIVE_GROUP.finditer(path.read_text())] == []
