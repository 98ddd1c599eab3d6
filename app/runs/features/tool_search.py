"""Tool search: the model gets an index of tool names, and loads definitions as it needs them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from app.agent.prompt import Prompt, ToolSpec
from app.agent.search import SearchEntry
from app.agent.transcript import ToolEntry
from app.calls.built_in import BuiltIn, BuiltInWrite, Done, done
from app.calls.context import CallContext
from app.calls.models import Call, CallData
from app.catalog.search import best_names
from app.core.db.models import Owner
from app.core.db.transaction import UserTransaction
from app.core.deps import BaseServices
from app.core.errors import Invalid
from app.llm.estimate import estimate_input
from app.runs import store
from app.runs.execution import Feature, RunExecution
from app.runs.features.code_mode.feature import SEARCH_TOOLS, CodeModeFeature
from app.runs.schemas import Plan
from app.wrappers.definitions import object_or_empty

_MAX_SCHEMA_TOKENS = 8_000
_MAX_TOOLS = 100
"""Some providers refuse a request with more than 128, however small."""
_MAX_LOADED = 50
_STATE_KEY = "loaded_tools"
_DEFAULT_LIMIT = 5
_SUMMARY_CHARS = 120
_INPUT = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "minLength": 1, "maxLength": 1_000, "description": "Keywords, or tools' names."},
        "limit": {"type": "integer", "minimum": 1, "maximum": 20, "description": f"Default: {_DEFAULT_LIMIT}."},
    },
    "required": ["query"],
}
_DESCRIPTION = "Finds tools and loads their definitions. Search before you first use a tool of these connections:"
_MAX_OVERVIEW_CHARS = 2_400
_MAX_OVERVIEW_CONNECTIONS = 40


class ToolSearchFeature(Feature):
    def __init__(self, execution: RunExecution) -> None:
        super().__init__(execution)
        self._findable: dict[str, ToolSpec] = {}
        self._loaded: list[str] = self.journal.conversation.state.get(_STATE_KEY, [])

    @classmethod
    async def check(cls, services: BaseServices, owner: Owner, plan: Plan) -> None:
        # Otherwise the agent would work until the day that its user connects one server too many.
        if plan.tool_search is not False and any(tool.name == SEARCH_TOOLS for tool in plan.host_tools):
            raise Invalid("invalid_host_tool", f"Rename the host tool `{SEARCH_TOOLS}`, or set `tool_search` to false.")

    async def set_up(self) -> None:
        toolbox, forced = self.execution.toolbox, self.plan.tool_search
        if toolbox.specs and (_are_too_many(toolbox.specs) if forced is None else forced):
            self._findable = {spec.name: spec for spec in toolbox.specs}
            toolbox.add(
                BuiltIn(SEARCH_TOOLS, f"{_DESCRIPTION}\n{self._overview()}", _INPUT, self._search, read_only=True)
            )

    async def shape_prompt(self, prompt: Prompt) -> Prompt:
        """Loaded tools go last, in the order of their loading, so that what comes before them never moves."""
        if all(tool.name != SEARCH_TOOLS for tool in prompt.tools):
            return prompt
        offered = {tool.name: tool for tool in prompt.tools}
        always = [tool for tool in prompt.tools if tool.name not in self._findable]
        loaded = [offered[name] for name in self._loaded if name in offered and name in self._findable]
        return replace(prompt, tools=[*always, *loaded])

    def on_result(self, call: CallData, entry: ToolEntry) -> ToolEntry:
        """A model may guess a tool's arguments from its name in the index. It sees the definition from then on."""
        if entry.name in self._findable and entry.name not in self._loaded:
            self._load([entry.name])
        return entry

    async def _search(self, context: CallContext) -> BuiltInWrite:
        query, limit = context.call.arguments["query"], int(context.call.arguments.get("limit", _DEFAULT_LIMIT))
        names = await best_names(self.services.processes, self.run.user_id, self._entries(), query, limit)
        text = await self._describe(names)
        self._load(names)

        def load(tx: UserTransaction, _: Call) -> Done:
            store.save_session(tx, self.run, self.journal.state)  # With the outcome, which is never made again.
            return done(text)

        return load

    def _load(self, names: Sequence[str]) -> None:
        self._loaded = _add_loaded(self._loaded, names)
        self.journal.set_state(_STATE_KEY, self._loaded)

    async def _describe(self, names: Sequence[str]) -> str:
        """A function's signature stays in the transcript, so in code mode the start of the prompt never changes."""
        if not names:
            return "No tool matches. Try other words, or a connection's name."
        code_mode = next(each for each in self.execution.features if isinstance(each, CodeModeFeature))
        functions = [name for name in names if name in code_mode.in_code]
        lines = [f"- {name}: {_summary(self._findable[name])}" for name in names if name not in functions]
        signatures = [f"```python\n{await code_mode.functions.signatures(functions)}\n```"] if functions else []
        return "\n".join([*signatures, *(["Loaded, and ready to call:", *lines] if lines else [])])

    def _overview(self) -> str:
        names = defaultdict(list)
        for alias in self._findable:
            connection = self.execution.toolbox.by_alias[alias].qualified_name.partition(".")[0]
            names[connection].append(alias.removeprefix(f"{connection}__"))
        return overview(names)

    def _entries(self) -> Iterator[SearchEntry]:
        """Has the server's descriptions without our note on approval, which would match too many tools."""
        for name in self._findable:
            info = self.execution.toolbox.by_alias[name].info
            yield SearchEntry(
                name,
                " ".join(filter(None, ["" if name.endswith(info.name) else info.name, info.title, info.description])),
                list(object_or_empty(info.input_schema.get("properties"))),
            )


def _are_too_many(specs: Sequence[ToolSpec]) -> bool:
    return len(specs) > _MAX_TOOLS or estimate_input(Prompt("", (), specs)) > _MAX_SCHEMA_TOKENS


def _add_loaded(loaded: Sequence[str], names: Sequence[str]) -> list[str]:
    """Adds `names` to `loaded`. Past the limit, drops the oldest tools that are not in `names`."""
    merged = list(dict.fromkeys([*loaded, *names]))
    dropped = [name for name in merged if name not in names][: max(len(merged) - _MAX_LOADED, 0)]
    return [name for name in merged if name not in dropped]


def _summary(spec: ToolSpec) -> str:
    return spec.description.strip().partition("\n")[0][:_SUMMARY_CHARS]


def overview(names: Mapping[str, Sequence[str]]) -> str:
    """A line for each connection, with as many of its tools' names as its share of the room allows."""
    listed = list(names)[:_MAX_OVERVIEW_CONNECTIONS]
    lines, room = {}, _MAX_OVERVIEW_CHARS
    # Short lines go first, and leave what they do not need to the long ones.
    for index, connection in enumerate(sorted(listed, key=lambda each: sum(map(len, names[each])))):
        lines[connection] = _line(connection, names[connection], room // (len(listed) - index))
        room -= len(lines[connection])
    others = [f"And {len(names) - len(listed)} more connections."] if len(names) > len(listed) else []
    return "\n".join([*(lines[connection] for connection in listed), *others])


def _line(connection: str, names: Sequence[str], room: int) -> str:
    head = f"{connection} ({len(names)}): "
    shown: list[str] = []
    room -= len(head)
    for name in names:
        if (room := room - len(name) - 2) < 0:
            return head + ", ".join([*shown, "..."])
        shown.append(name)
    return head + ", ".join(shown)
