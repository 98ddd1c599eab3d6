"""Loads tools' definitions as the model needs them."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from app.agent.prompt import Prompt, ToolSpec
from app.agent.search import Entry, Index
from app.agent.transcript import ToolEntry
from app.calls.built_in import BuiltIn, Done, Effect, done
from app.calls.errand import Errand
from app.calls.models import Call
from app.core.db.models import Owner
from app.core.db.transaction import Tx
from app.core.errors import Invalid
from app.core.runtime import Runtime
from app.llm.estimate import estimate_input
from app.runs.codemode.feature import CodeMode
from app.runs.harness import Feature, Harness
from app.runs.models import Conversation
from app.runs.schemas import Plan
from app.runs.toolsearch.fields import SEARCH_TOOLS
from app.runs.toolsearch.overview import overview
from app.wrappers.definitions import object_or_empty

_MOST_SCHEMA_TOKENS = 8_000
_MOST_TOOLS = 100
"""Some providers refuse a request with more than 128, however small."""
_MOST_LOADED = 50
_LOADED = "loaded_tools"
_USUAL_LIMIT = 5
_SUMMARY_CHARS = 120
_INPUT = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "minLength": 1, "maxLength": 1_000, "description": "Keywords, or tools' names."},
        "limit": {"type": "integer", "minimum": 1, "maximum": 20, "description": f"Default: {_USUAL_LIMIT}."},
    },
    "required": ["query"],
}
_DESCRIPTION = "Finds tools and loads their definitions. Search before you first use a tool of these connections:"


class ToolSearch(Feature):
    def __init__(self, harness: Harness) -> None:
        super().__init__(harness)
        self._findable: dict[str, ToolSpec] = {}
        self._loaded: list[str] = self.journal.conversation.state.get(_LOADED, [])

    @classmethod
    async def check(cls, rt: Runtime, owner: Owner, plan: Plan) -> None:
        # Otherwise the agent would work until the day that its user connects one server too many.
        if plan.tool_search is not False and any(tool.name == SEARCH_TOOLS for tool in plan.host_tools):
            raise Invalid("invalid_host_tool", f"Rename the host tool `{SEARCH_TOOLS}`, or set `tool_search` to false.")

    async def set_up(self) -> None:
        box, forced = self.harness.toolbox, self.plan.tool_search
        if box.specs and (_are_too_many(box.specs) if forced is None else forced):
            self._findable = {spec.name: spec for spec in box.specs}
            box.add(BuiltIn(SEARCH_TOOLS, f"{_DESCRIPTION}\n{self._overview()}", _INPUT, self._search, read_only=True))

    async def shape(self, prompt: Prompt) -> Prompt:
        """Loaded tools go last, in the order of their loading, so that what comes before them never moves."""
        if all(tool.name != SEARCH_TOOLS for tool in prompt.tools):
            return prompt
        offered = {tool.name: tool for tool in prompt.tools}
        always = [tool for tool in prompt.tools if tool.name not in self._findable]
        loaded = [offered[name] for name in self._loaded if name in offered and name in self._findable]
        return replace(prompt, tools=[*always, *loaded])

    def on_result(self, call: Call, entry: ToolEntry) -> ToolEntry:
        """A model may guess a tool's arguments from its name in the index. It sees the definition from then on."""
        if entry.name in self._findable and entry.name not in self._loaded:
            self._loaded = _with(self._loaded, [entry.name])
            self.journal.with_next_write(lambda tx, _: self._load(tx, [entry.name]))
        return entry

    async def _search(self, errand: Errand) -> Effect:
        query, limit = errand.call.arguments["query"], int(errand.call.arguments.get("limit", _USUAL_LIMIT))
        names = [entry.name for entry in await asyncio.to_thread(lambda: self._index.search(query, limit))]
        text = await asyncio.to_thread(self._describe, names)

        def load(tx: Tx, _: Call) -> Done:
            self._load(tx, names)
            return done(text)

        return load

    def _load(self, tx: Tx, names: Sequence[str]) -> None:
        conversation = tx.get_one(Conversation, self.run.session_id)
        loaded = _with(conversation.state.get(_LOADED, []), names)
        conversation.state = conversation.state | {_LOADED: loaded}
        tx.after_commit(partial(setattr, self, "_loaded", loaded))

    def _describe(self, names: Sequence[str]) -> str:
        """A function's signature stays in the transcript, so in code mode the start of the prompt never changes."""
        if not names:
            return "No tool matches. Try other words, or a connection's name."
        code_mode = next(each for each in self.harness.features if isinstance(each, CodeMode))
        functions = [name for name in names if name in code_mode.in_code]
        lines = [f"- {name}: {_summary(self._findable[name])}" for name in names if name not in functions]
        signatures = [f"```python\n{code_mode.functions.signatures(functions)}\n```"] if functions else []
        return "\n".join([*signatures, *(["Loaded, and ready to call:", *lines] if lines else [])])

    def _overview(self) -> str:
        names = defaultdict(list)
        for alias in self._findable:
            connection = self.harness.toolbox.targets[alias].tool.partition(".")[0]
            names[connection].append(alias.removeprefix(f"{connection}__"))
        return overview(names)

    @cached_property
    def _index(self) -> Index:
        """Of the server's own words, without our note on approval, which every tool that asks would match."""
        tools = [(name, self.harness.toolbox.targets[name].info) for name in self._findable]
        return Index(
            Entry(
                name,
                " ".join(filter(None, ["" if name.endswith(info.name) else info.name, info.title, info.description])),
                list(object_or_empty(info.input_schema.get("properties"))),
            )
            for name, info in tools
        )


def _are_too_many(specs: Sequence[ToolSpec]) -> bool:
    return len(specs) > _MOST_TOOLS or estimate_input(Prompt("", (), specs)) > _MOST_SCHEMA_TOKENS


def _with(loaded: Sequence[str], names: Sequence[str]) -> list[str]:
    """Past the limit, the earliest of those not asked for now make room."""
    merged = list(dict.fromkeys([*loaded, *names]))
    dropped = [name for name in merged if name not in names][: max(len(merged) - _MOST_LOADED, 0)]
    return [name for name in merged if name not in dropped]


def _summary(spec: ToolSpec) -> str:
    return spec.description.strip().partition("\n")[0][:_SUMMARY_CHARS]
