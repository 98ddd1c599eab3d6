"""How a server's tools differ from those that a module was made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from app.wrappers.definitions import ToolDefinition
from app.wrappers.fingerprints import Fingerprint


@dataclass(frozen=True)
class Drift:
    added: list[str]
    removed: list[str]
    changed: dict[str, list[str]]
    """What changed, by tool."""
    reworded: list[str]
    """Only their descriptions changed, which is advisory."""

    @property
    def is_clean(self) -> bool:
        return not (self.added or self.removed or self.changed)


def compare(generated: Mapping[str, Fingerprint], tools: Sequence[ToolDefinition]) -> Drift:
    live = {tool.name: Fingerprint.of(tool) for tool in tools}
    kept = sorted(live.keys() & generated.keys())
    changed = {name: changes for name in kept if (changes := _changes(generated[name], live[name]))}
    return Drift(
        added=sorted(live.keys() - generated.keys()),
        removed=sorted(generated.keys() - live.keys()),
        changed=changed,
        reworded=[name for name in kept if name not in changed and generated[name].text != live[name].text],
    )


def _changes(old: Fingerprint, new: Fingerprint) -> list[str]:
    changes = []
    if old.input != new.input:
        changes = _argument_changes(old, new) or ["the input schema changed"]
    if old.output != new.output:
        changes.append("the output schema changed")
    if old.hints != new.hints:
        changes.append("its hints, such as readOnlyHint, changed")
    return changes


def _argument_changes(old: Fingerprint, new: Fingerprint) -> list[str]:
    changes = []
    for key in sorted(old.arguments.keys() | new.arguments.keys()):
        need = "required" if key in new.required else "optional"
        if key not in new.arguments:
            changes.append(f"`{key}` was removed")
        elif key not in old.arguments:
            changes.append(f"`{key}` is new and {need}")
        else:
            if (key in old.required) != (key in new.required):
                changes.append(f"`{key}` is now {need}")
            if old.arguments[key] != new.arguments[key]:
                changes.append(f"`{key}` has another schema")
    return changes
