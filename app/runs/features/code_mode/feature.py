"""Adds the `run_code` tool, and shows the model the other tools as Python functions."""

from dataclasses import replace
from functools import cached_property

from app.agent.prompt import Prompt
from app.calls.built_in import BuiltIn, BuiltInOutcome
from app.calls.context import CallContext
from app.runs.execution import Feature, RunExecution
from app.runs.features.code_mode.program import Program, ToolFunctions
from app.wrappers.definitions import ToolDefinition

RUN_CODE = "run_code"
SEARCH_TOOLS = "search_tools"

_INPUT = {
    "type": "object",
    "properties": {"code": {"type": "string", "minLength": 1, "maxLength": 100_000}},
    "required": ["code"],
}
_DESCRIPTION = """\
Runs a Python program in which tools are global async functions: `await name(key=value)`, with any dash in a name as \
an underscore. You see only what it prints and the value of its last expression, so filter large results in the program.
- A tool gives its structured result, or else its text, parsed if that is JSON; several blocks give a list.
- A denied call raises PermissionError, and a failed one RuntimeError. TimeoutError means that it may have run: do not \
repeat it. A call that needs approval just takes longer.
- `asyncio.gather` runs calls together. It takes no `return_exceptions`, so catch inside each coroutine.
- It is a subset of Python, with json, re, math, datetime, collections, itertools and csv, but no files, network, \
environment or sleep. No variable outlives its program.
- Limits: {limits.seconds:g} s of computing, {limits.memory_mb} MB, {limits.calls} calls, and \
{limits.output_chars} characters of output."""


class CodeModeFeature(Feature):
    def __init__(self, execution: RunExecution) -> None:
        super().__init__(execution)
        self._listing: str | None = None

    async def set_up(self) -> None:
        if self.plan.code_mode:
            description = _DESCRIPTION.format(limits=self.plan.code_limits)
            self.execution.toolbox.add(BuiltIn(RUN_CODE, description, _INPUT, self._run_code))

    async def shape_prompt(self, prompt: Prompt) -> Prompt:
        if not self.in_code:
            return prompt
        if self._listing is None:
            self._listing = await self._list_functions()
        tools = [
            replace(tool, description=f"{tool.description}\n\n{self._listing}") if tool.name == RUN_CODE else tool
            for tool in prompt.tools
            if tool.name not in self.in_code
        ]
        return replace(prompt, tools=tools)

    @cached_property
    def in_code(self) -> dict[str, None]:
        """In order, the tools that the model is shown only as functions. Empty if a rule denies `run_code`."""
        toolbox = self.execution.toolbox
        if not self.plan.code_mode or all(spec.name != RUN_CODE for spec in toolbox.specs):
            return {}
        names = [spec.name for spec in toolbox.specs if toolbox.by_alias[spec.name].built_in is None]
        return dict.fromkeys(filter(self._is_callable, names))

    @cached_property
    def functions(self) -> ToolFunctions:
        """A denied tool is here with no definition, so that calling it is recorded as a denial."""
        toolbox = self.execution.toolbox
        offered = {
            spec.name: ToolDefinition(spec.name, spec.description, info.input_schema, info.output_schema)
            for spec in toolbox.specs
            for info in [toolbox.by_alias[spec.name].info]
        }
        anything = {"type": "object", "additionalProperties": True}
        names = filter(self._is_callable, toolbox.by_alias)
        tools = {name: offered.get(name) or ToolDefinition(name, "", anything) for name in names}
        return ToolFunctions(self.services.processes, self.run.user_id, tools)

    def _is_callable(self, name: str) -> bool:
        """Tools that end the turn, or that run agents or programs, cannot be called from a program."""
        built_in = self.execution.toolbox.by_alias[name].built_in
        is_special = built_in is not None and (built_in.concurrent or name in (RUN_CODE, SEARCH_TOOLS))
        return not is_special and not self.execution.tools.ends_turn(name)

    async def _list_functions(self) -> str:
        if self.plan.tool_search is not False and any(
            spec.name == SEARCH_TOOLS for spec in self.execution.toolbox.specs
        ):
            return f"Get the signatures of the functions that you need from `{SEARCH_TOOLS}`."
        return f"```python\n{await self.functions.signatures(self.in_code)}\n```"

    async def _run_code(self, context: CallContext) -> BuiltInOutcome:
        return await Program(self.execution, self.functions, context).run()
