"""An agent as a Markdown file: its fields in YAML front matter, and its instructions below."""

from pydantic import ValidationError

from app.core import front_matter
from app.core.errors import Invalid
from app.runs.agents.schemas import AgentCreate, AgentImport

_LONGEST_FRONT_MATTER = 64_000
_LISTS = ("connections", "allow_tools", "deny_tools", "fallback_models", "sub_agents", "skills")


def read(body: AgentImport) -> AgentCreate:
    try:
        front, instructions = front_matter.split(body.markdown)
        fields = front_matter.fields(front or "", longest=_LONGEST_FRONT_MATTER, patterns=_LISTS)
    except front_matter.Unreadable as error:
        raise _invalid(str(error)) from None
    if instructions:
        if "instructions" in fields:
            raise _invalid("The instructions are the text below the front matter. Remove `instructions` from it.")
        fields["instructions"] = instructions
    for name in _LISTS:
        if name in fields and fields[name] is None:
            raise _invalid(f"`{name}` has no value. Write `[]` for none, or leave it out for the default.")
        if isinstance(fields.get(name), str):
            fields[name] = [item.strip() for item in fields[name].split(",") if item.strip()]
    try:
        return AgentCreate.model_validate(fields | body.model_dump(include={"name", "shared"}, exclude_defaults=True))
    except ValidationError as error:
        faults = [f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}" for fault in error.errors()[:10]]
        raise _invalid(f"Fix the front matter. {'; '.join(faults)}.") from None


def _invalid(detail: str) -> Invalid:
    return Invalid("invalid_agent", detail)
