"""An agent as Markdown: front matter with its fields, then its instructions."""

import math
from typing import Any

from pydantic import ValidationError

from app.core import front_matter
from app.core.errors import Invalid
from app.runs.agents.other_assistants import from_other_assistants
from app.runs.agents.schemas import AgentCreate, AgentImport
from app.runs.models import Agent
from app.runs.schemas import AgentFields

_MAX_FRONT_MATTER_CHARS = 64_000
_LIST_FIELDS = ("connections", "servers", "allow_tools", "deny_tools", "fallback_models", "sub_agents", "skills")


def _as_yaml(value: dict[str, Any]) -> str:
    import yaml  # It takes memory, and few processes need it.

    class Dumper(yaml.SafeDumper):
        def represent_text(self, text: str) -> yaml.ScalarNode:
            """`front_matter` tidies the white space of an unquoted value."""
            style = None if text == " ".join(text.split()) else '"'
            return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    Dumper.add_representer(str, Dumper.represent_text)
    return yaml.dump(value, Dumper=Dumper, sort_keys=False, allow_unicode=True, width=math.inf)


def render(agent: Agent) -> str:
    """What `parse` reads back. Defaults are left out, and so is whom it is shared with."""
    fields = AgentFields(**agent.fields).model_dump(mode="json", exclude_defaults=True)
    instructions = fields.pop("instructions", "")
    front = {"name": agent.name} | ({"description": agent.description} if agent.description else {}) | fields
    front |= {"rules": agent.rules} if agent.rules else {}
    text = _as_yaml(front).replace(
        "\xa0", "\\_"
    )  # YAML's escape for a no-break space, which would be read as a plain one.
    return f"---\n{text}---\n{instructions}\n"


def parse(body: AgentImport) -> AgentCreate:
    try:
        front, instructions = front_matter.split(body.markdown)
        fields = front_matter.fields(front or "", max_length=_MAX_FRONT_MATTER_CHARS, patterns=_LIST_FIELDS)
    except front_matter.InvalidFrontMatter as error:
        raise _invalid(str(error)) from None
    fields = from_other_assistants(fields)
    if instructions:
        if "instructions" in fields:
            raise _invalid("The instructions are the text below the front matter. Remove `instructions` from it.")
        fields["instructions"] = instructions
    for name in _LIST_FIELDS:
        if name in fields and fields[name] is None:
            raise _invalid(f"`{name}` has no value. Write `[]` for none, or leave it out for the default.")
        if isinstance(fields.get(name), str):
            fields[name] = [item.strip() for item in fields[name].split(",") if item.strip()]
    try:
        return AgentCreate.model_validate(
            fields | body.model_dump(include={"name", "shared", "team"}, exclude_defaults=True)
        )
    except ValidationError as error:
        faults = [f"`{'.'.join(map(str, fault['loc']))}`: {fault['msg']}" for fault in error.errors()[:10]]
        raise _invalid(f"Fix the front matter. {'; '.join(faults)}.") from None


def _invalid(detail: str) -> Invalid:
    return Invalid("invalid_agent", detail)
