"""An agent as a Markdown file: its fields in YAML front matter, and its instructions below."""

import json
import re
from typing import Any

import yaml
from pydantic import ValidationError

from app.core.errors import Invalid
from app.runs.agents.schemas import AgentCreate, AgentImport

_FRONT_MATTER = re.compile(
    r"\A\ufeff?\s*---[ \t]*\r?\n(.*?)^(?:---|\.\.\.)[ \t]*(?:\r?\n|\Z)", re.DOTALL | re.MULTILINE
)
_LONGEST_FRONT_MATTER = 64_000
_LISTS = ("connections", "allow_tools", "deny_tools", "fallback_models", "sub_agents", "skills")


def read(body: AgentImport) -> AgentCreate:
    found = _FRONT_MATTER.match(body.markdown)
    fields = _fields(found[1]) if found else {}
    if instructions := body.markdown[found.end() if found else 0 :].strip():
        if "instructions" in fields:
            raise _invalid("The instructions are the text below the front matter. Remove `instructions` from it.")
        fields["instructions"] = instructions
    for name in _LISTS:
        if isinstance(fields.get(name), str):
            fields[name] = [item.strip() for item in fields[name].split(",") if item.strip()]
    try:
        return AgentCreate.model_validate(fields | body.model_dump(include={"name", "shared"}, exclude_defaults=True))
    except ValidationError as error:
        faults = [f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}" for fault in error.errors()[:10]]
        raise _invalid(f"Fix the front matter. {'; '.join(faults)}.") from None


def _fields(text: str) -> dict[str, Any]:
    if len(text) > _LONGEST_FRONT_MATTER:
        raise _invalid(f"The front matter is over {_LONGEST_FRONT_MATTER:,} characters. Create the agent from JSON.")
    try:
        # A few aliases can stand for gigabytes.
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.SafeLoader)):
            raise _invalid(
                "The front matter has a YAML alias. Write the value out, and quote any that starts with `*`."
            )
        fields = json.loads(json.dumps(yaml.safe_load(text) or {}, default=str, allow_nan=False))
    except (yaml.YAMLError, RecursionError, ValueError, TypeError) as error:
        problem = " ".join(str(error).split())[:300]
        raise _invalid(f"The front matter is not usable YAML: {problem}. Quote any value with `*` or `: `.") from None
    if not isinstance(fields, dict):
        raise _invalid("The front matter must be `field: value` lines.")
    return fields


def _invalid(detail: str) -> Invalid:
    return Invalid("invalid_agent", detail)
