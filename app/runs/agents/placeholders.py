"""`{name}` in instructions. `{{name}}` stands for those very characters, and any other brace is plain text."""

import re
from collections.abc import Mapping

from app.core.errors import Invalid, TooLarge

_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_][A-Za-z0-9_]*\})\}|\{([A-Za-z_][A-Za-z0-9_]*)\}")


def names_in(template: str) -> list[str]:
    return list(dict.fromkeys(match[2] for match in _PLACEHOLDER.finditer(template) if match[2]))


def fill(template: str, variables: Mapping[str, str], *, limit: int) -> str:
    """In one pass, so that a value stays text whatever it holds."""
    if missing := [name for name in names_in(template) if name not in variables]:
        raise Invalid(
            "missing_variable",
            f"The instructions need {', '.join(f'`{name}`' for name in missing[:20])}. Give each in `variables`, "
            f"or write `{{{{{missing[0]}}}}}` in the instructions for the text itself.",
        )
    if sum(len(variables[match[2]]) for match in _PLACEHOLDER.finditer(template) if match[2]) > limit:
        raise TooLarge(
            "body_too_large", f"Filled in, the instructions are over {limit:,} bytes. Send shorter variables."
        )
    return _PLACEHOLDER.sub(lambda match: match[1] or variables[match[2]], template)
