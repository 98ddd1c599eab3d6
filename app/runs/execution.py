"""One execution of a run, and the base classes that features build on."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from app.agent.prompt import ModelReply, Prompt
from app.agent.reminders import with_notices
from app.agent.transcript import AssistantEntry, ToolEntry
from app.calls.models import CallData
from app.core.db.models import Owner
from app.core.errors import Invalid
from app.llm.errors import ModelError
from app.runs.deps import RunServices
from app.runs.journal import MessagesArrived, RunJournal
from app.runs.schemas import Plan
from app.runs.tool_calls import RunToolCaller
from app.runs.toolbox import Toolbox
from app.runs.turns import RunModel

_MAX_OVERFLOW_RETRIES = 3


class Feature:
    """The hooks through which a feature extends a run. `runner.FEATURES` lists the subclasses.

    An instance lasts for one execution, so whatever must survive a wait or a crash goes in the database.
    """

    def __init__(self, execution: "RunExecution") -> None:
        self.execution = execution
        self.services, self.journal = execution.services, execution.journal
        self.run, self.plan = execution.journal.run, execution.journal.plan

    @classmethod
    async def check(cls, services: RunServices, owner: Owner, plan: Plan) -> None:
        """Before a run is accepted: raises `Invalid`, or stores in `plan.pinned` what must not change later."""

    async def set_up(self) -> None:
        """Adds to `execution.instructions`, and built-in tools to `execution.toolbox`."""

    async def run_job(self, job: str) -> None:
        """Does the work of a run that has a `Plan.job`. Such a run takes no turns."""

    async def before_turn(self) -> None:
        """Called once every tool call has its result, and again if a new message outdates the prompt."""

    async def shape_prompt(self, prompt: Prompt) -> Prompt:
        """Returns the prompt to send. It must not change the entries that it is given."""
        return prompt

    async def on_overflow(self) -> bool:
        """The provider refused the prompt as too long. Returns whether to build it again and retry."""
        return False

    def after_turn(self, reply: ModelReply) -> None:
        """Changes passed to `journal.with_next_write` here commit together with the turn."""

    def on_result(self, call: CallData, entry: ToolEntry) -> ToolEntry:
        """Returns the entry to store for a call that has ended."""
        return entry


class RunExecution:
    """The model, tools and features of a run, from when a worker leases it until it ends or waits."""

    def __init__(self, journal: RunJournal, toolbox: Toolbox, features: Sequence[type[Feature]]) -> None:
        self.services, self.journal, self.toolbox = journal.services, journal, toolbox
        self.instructions = [journal.plan.instructions]
        self.model = RunModel(journal, toolbox)
        self.tools = RunToolCaller(journal, toolbox, self._on_result)
        self.features = [feature(self) for feature in features]

    async def set_up(self) -> None:
        for feature in self.features:
            await feature.set_up()
        await self.toolbox.offer_built_ins(self.services, self.journal.run, self.journal.plan)

    async def prompt(self) -> Prompt:
        plan, instructions = self.journal.plan, "\n\n".join(filter(None, self.instructions))
        entries, tools = tuple(with_notices(self.journal.entries)), tuple(self.toolbox.specs)
        prompt = Prompt(instructions, entries, tools, plan.model_settings, plan.output_schema)
        for feature in self.features:
            prompt = await feature.shape_prompt(prompt)
        return prompt

    async def respond(self) -> AssistantEntry:
        for feature in self.features:
            await feature.before_turn()
        try:
            reply = await self._take_turn(_MAX_OVERFLOW_RETRIES)
        except MessagesArrived:
            return await self.respond()
        for feature in self.features:
            feature.after_turn(reply)
        return reply.entry

    async def _take_turn(self, overflows_left: int) -> ModelReply:
        try:
            return await self.model.take_turn(await self.prompt())
        except ModelError as error:
            if error.code == "context_overflow" and overflows_left:
                for feature in self.features:
                    if await feature.on_overflow():
                        return await self._take_turn(overflows_left - 1)
            raise

    def _on_result(self, call: CallData, entry: ToolEntry) -> ToolEntry:
        for feature in self.features:
            entry = feature.on_result(call, entry)
        return entry


class ToolArguments(BaseModel):
    """A built-in tool's arguments, declared once for its schema and its code."""

    model_config = ConfigDict(extra="forbid")

    @classmethod
    @cache
    def input_schema(cls) -> dict[str, Any]:
        schema = cls.model_json_schema()
        # Titles repeat the names, and every prompt would pay for them.
        for part in (schema, *schema["properties"].values()):
            del part["title"]
        return schema

    @classmethod
    def of(cls, call: CallData) -> Self:
        try:
            return cls.model_validate(call.arguments)
        except ValidationError as error:
            fault = error.errors()[0]
            raise Invalid("invalid_arguments", f"Correct `{fault['loc'][0]}`: {fault['msg']}.") from None
