"""The manual's pages, and the code blocks in them."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "SECURITY.md", *sorted((ROOT / "docs").glob("*.md"))]
_HEADING_OR_BLOCK = re.compile(r"^#+ ([^\n]+)|^ *```(\w*)\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: str
    heading: str
    language: str
    code: str

    def __str__(self):
        return f"{self.page}#{self.heading}"


def _blocks_in(page):
    heading = ""
    for title, language, code in _HEADING_OR_BLOCK.findall(page.read_text()):
        if title:
            heading = title
        else:
            yield Block(page.name, heading, language, textwrap.dedent(code))


BLOCKS = [block for page in PAGES for block in _blocks_in(page)]


def blocks(language, where=""):
    """`where` is a page, or `PAGE#HEADING`."""
    return [each for each in BLOCKS if each.language == language and where in ("", each.page, str(each))]


def code(language, where):
    [block] = blocks(language, where)
    return block.code
