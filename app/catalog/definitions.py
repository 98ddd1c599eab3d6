"""A tool's definition: read from a server's listing, digested, and compared."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from app.catalog.schemas import Difference
from app.core import jsontext
from app.core.jsontext import Json
from app.core.tasks import sliced

READING_METHODS = (
    "resources/list",
    "resources/templates/list",
    "resources/read",
    "prompts/list",
    "prompts/get",
    "completion/complete",
    "resources/subscribe",
)
"""Policy treats these methods as tools of the same names."""

_NAME = re.compile(r"[^\x00-\x1f\x7f\ud800-\udfff]{1,512}")
_FIELDS = {
    "title": ("title", str),
    "description": ("description", str),
    "input_schema": ("inputSchema", dict),
    "output_schema": ("outputSchema", dict),
    "annotations": ("annotations", dict),
}
_UNPINNED_FIELDS = {"meta": ("_meta", dict), "icons": ("icons", list)}
"""For a client's interface. No model reads them, and an app's URI changes with each build, so no pin covers them."""
_MAX_DEPTH = 100
_MAX_SET_ASIDE = 100


@dataclass(frozen=True)
class ToolInfo:
    name: str
    description: str
    input_schema: Json
    output_schema: Json | None
    annotations: Json
    digest: str
    changed: bool
    """Whether it differs from the accepted definition."""
    method: str = "tools/call"
    title: str | None = None
    meta: Json = field(default_factory=dict)
    icons: list[Any] = field(default_factory=list)
    task_support: str | None = None

    @property
    def app_only(self) -> bool:
        return is_app_only(self.meta)

    @classmethod
    def of(
        cls, name: str, definition: Json, digest: str, accepted_digest: str | None, unpinned: Json | None
    ) -> "ToolInfo":
        return cls(
            name=name,
            title=definition.get("title"),
            description=definition.get("description", ""),
            input_schema=definition.get("input_schema", {"type": "object"}),
            output_schema=definition.get("output_schema"),
            annotations=definition.get("annotations", {}),
            digest=digest,
            changed=digest != accepted_digest,
            **unpinned or {},
        )

    @classmethod
    def reading(cls, method: str) -> "ToolInfo":
        """One of READING_METHODS, as a read-only tool that rules can name."""
        return cls(method, "", {"type": "object"}, None, {"readOnlyHint": True}, method, changed=False, method=method)


@dataclass(frozen=True)
class ListedTools:
    """The tools in a server's listing, and the malformed entries that were left out."""

    definitions: dict[str, Json]
    digests: dict[str, str]
    set_aside: list[dict[str, str]]
    size: int = 0
    """Of the definitions, in bytes."""
    unpinned: dict[str, Json] = field(default_factory=dict)

    @classmethod
    async def read(cls, listed: Json) -> "ListedTools":
        definitions, digests, set_aside = {}, {}, list(listed.get("setAside", ()))
        size, unpinned = 0, {}
        async for entry in sliced(listed["tools"]):
            if reason := _why_malformed(entry):
                set_aside.append({"name": entry["name"], "reason": reason})
            else:
                given = {ours: entry[theirs] for ours, (theirs, _) in _FIELDS.items() if entry.get(theirs)}
                definitions[entry["name"]] = definition = jsontext.clean(given)
                digests[entry["name"]] = digest_of(entry["name"], definition)
                size += len(jsontext.encode(definition))
                if others := _unpinned_fields(entry):
                    unpinned[entry["name"]] = others
                    size += len(jsontext.encode(others))
        notes = [{key: jsontext.clean(text[:512]) for key, text in note.items()} for note in set_aside[:_MAX_SET_ASIDE]]
        return cls(definitions, digests, notes, size, unpinned)


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def is_visible_to(meta: Json, audience: Literal["model", "app"]) -> bool:
    ui = meta.get("ui")
    visibility = ui.get("visibility") if isinstance(ui, dict) else None
    return audience in visibility if isinstance(visibility, list | str) else True


def is_app_only(meta: Json) -> bool:
    """Whether a tool with this `_meta` is for its server's MCP App alone, and must not be offered to a model."""
    return not is_visible_to(meta, "model") or meta.get("openai/visibility") == "private"


def digest_of(name: str, definition: Json) -> str:
    """Pins and remembered approvals store this, so changing how it is made would mark every tool as changed."""
    return hashlib.sha256(_canonical([name, definition]).encode()).hexdigest()


def differences(before: Json, after: Json, path: str = "") -> Iterator[Difference]:
    for key in sorted(before.keys() | after.keys()):
        old, new = before.get(key), after.get(key)
        here = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
        if key not in before or key not in after:
            yield Difference(path=here, change="added" if key in after else "removed", before=old, after=new)
        elif isinstance(old, dict) and isinstance(new, dict):
            yield from differences(old, new, here)
        elif old != new or (not isinstance(old, str) and _canonical(old) != _canonical(new)):  # 1 == True
            yield Difference(path=here, change="replaced", before=old, after=new)


def _unpinned_fields(entry: Json) -> Json:
    given = ((ours, entry.get(theirs), kind) for ours, (theirs, kind) in _UNPINNED_FIELDS.items())
    fields = {ours: jsontext.clean(value) for ours, value, kind in given if value and isinstance(value, kind)}
    match entry.get("execution"):
        case {"taskSupport": "optional" | "required" as support}:
            fields["task_support"] = support
    return fields


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _why_malformed(entry: Json) -> str | None:
    if not is_name(entry["name"]):
        return "Its name is empty, over 512 characters, or holds a control character."
    if entry["name"] in READING_METHODS:
        return "Its name is that of an MCP method, so rules could not tell the two apart."
    for theirs, kind in _FIELDS.values():
        if entry.get(theirs) and not isinstance(entry[theirs], kind):
            return f"Its `{theirs}` is not {'text' if kind is str else 'an object'}."
    return f"It nests over {_MAX_DEPTH} deep." if jsontext.depth(entry) > _MAX_DEPTH else None
