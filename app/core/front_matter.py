"""Reads Markdown that begins with YAML front matter, as people write it."""

import json
import re
from collections.abc import Container
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import yaml

_OPENING = re.compile(r"\s*---[ \t\xa0]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t\xa0]*$", re.MULTILINE)
_UNQUOTED_VALUE = re.compile(r"^([\w-]+):[ \t]*([^\s\"'|>].*(?:\n(?:[ \t]*\n)*[ \t]+\S.*)*)", re.MULTILINE)
_UNINDENTED_TEXT = re.compile(r"^(?![\w-]+:|[\s#\]}-]|$)", re.MULTILINE)


class InvalidFrontMatter(ValueError):
    """The front matter cannot be read. The message names the cause and the fix."""


def split(markdown: str) -> tuple[str | None, str]:
    """The front matter, if there is any, and the text below it."""
    text = re.sub(r"\r\r?\n|\r", "\n", markdown).lstrip("\ufeff").rstrip("\x1a")
    if (opening := _OPENING.match(text)) is None:
        return None, text.strip()
    if (closing := _CLOSING.search(text, opening.end())) is None:
        raise InvalidFrontMatter("The front matter has no end. Close it with a `---` line.")
    return text[opening.end() : closing.start()], text[closing.end() :].strip()


def fields(front: str, *, max_length: int, patterns: Container[str] = (), as_text: bool = False) -> dict[str, Any]:
    """`patterns` are the fields whose value may begin with `*`. With `as_text`, no value is a number or a boolean."""
    import yaml  # On first use, since it takes 1 MB.

    if len(front) > max_length:
        raise InvalidFrontMatter(f"The front matter is over {max_length:,} characters. Shorten it.")
    quoted = _UNQUOTED_VALUE.sub(partial(_quote, patterns, as_text), front.replace("\xa0", " "))
    try:
        _refuse_aliases_and_duplicates(yaml.compose(quoted, yaml.BaseLoader), set())
        loaded = yaml.load(quoted, yaml.BaseLoader if as_text else yaml.SafeLoader)
        found = json.loads(json.dumps(loaded or {}, default=str, allow_nan=False))
    except InvalidFrontMatter:
        raise
    except RecursionError:
        raise InvalidFrontMatter("The front matter nests too deeply. Flatten it.") from None
    except (yaml.YAMLError, ValueError, TypeError) as error:
        if line := _UNINDENTED_TEXT.search(front):
            number = front.count("\n", 0, line.start()) + 1
            raise InvalidFrontMatter(
                f"Line {number} of the front matter is not `field: value`. If it belongs to the field above, such as "
                "the description, indent it and the rest of that text by two spaces."
            ) from None
        problem = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())[:300]
        raise InvalidFrontMatter(
            f"The front matter is not valid YAML: {problem}. Quote any value with `*` or `: `."
        ) from None
    if not isinstance(found, dict):
        raise InvalidFrontMatter("The front matter must be `field: value` lines.")
    return found


def _quote(patterns: Container[str], as_text: bool, found: re.Match[str]) -> str:
    """People write `description: Use when: ...`, `Fixes #12` and `*.read`, which YAML refuses or cuts short."""
    key, value = found[1], " ".join(found[2].split())
    if key.lower() != "description":
        if not as_text and not (key in patterns and value.startswith("*")):
            return found[0]
        value = re.split(r"(?:^| )#", value)[0]
    return f"{key}: {json.dumps(value, ensure_ascii=False)}"


def _refuse_aliases_and_duplicates(node: "yaml.Node | None", seen: set[int]) -> None:
    """A few aliases can stand for gigabytes, and a repeated key would silently replace the first."""
    import yaml

    if id(node) in seen:
        raise InvalidFrontMatter(
            "The front matter has a YAML alias. Write the value out, and quote any that starts with `*`."
        )
    seen.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _refuse_aliases_and_duplicates(item, seen)
    elif isinstance(node, yaml.MappingNode):
        keys = set()
        for key, value in node.value:
            _refuse_aliases_and_duplicates(key, seen)
            _refuse_aliases_and_duplicates(value, seen)
            if (name := str(key.value)) in keys:
                raise InvalidFrontMatter(f"The front matter gives `{name[:100]}` twice. Keep one.")
            keys.add(name)
