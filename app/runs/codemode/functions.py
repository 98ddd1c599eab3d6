"""A run's tools as Python functions."""

import builtins
import keyword
import re
from collections.abc import Iterable, Mapping

from app.wrappers.stubs import Stubs, ToolDefinition, stubs


class Functions:
    def __init__(self, tools: Mapping[str, ToolDefinition]) -> None:
        """`tools` is by alias."""
        self._tools = tools
        self.names = _python_names(tools)
        """By alias."""
        self.aliases = {name: alias for alias, name in self.names.items()}

    def stubs(self, aliases: Iterable[str]) -> Stubs:
        chosen = [(self.names[alias], self._tools[alias]) for alias in aliases]
        return stubs([ToolDefinition(name, it.description, it.input_schema, it.output_schema) for name, it in chosen])

    def signatures(self, aliases: Iterable[str]) -> str:
        return "\n\n".join(stub.text for stub in self.stubs(aliases).functions.values())

    def named_in(self, code: str) -> Stubs:
        """Only these are declared to the type checker, so that thousands of other tools cost a program nothing."""
        words = set(re.findall(r"\w+", code))
        return self.stubs(alias for alias, name in self.names.items() if name in words)


def _python_names(aliases: Iterable[str]) -> dict[str, str]:
    """An alias that Python allows stays as it is. The others give way to those."""
    names = {alias: alias for alias in aliases if _is_free(alias)}
    taken = set(names)
    for alias in sorted(set(aliases) - taken):
        name = alias.replace("-", "_")
        while name in taken or not _is_free(name):
            name += "_"
        names[alias] = name
        taken.add(name)
    return names


def _is_free(name: str) -> bool:
    return "-" not in name and not keyword.iskeyword(name) and not hasattr(builtins, name)
