"""What a run works with during one shift, and the hooks through which features extend it."""

from collections.abc import Mapping, Sequence
from typing import Any

from app.agent.prompt import Prompt
from app.agent.transcript import AssistantEntry, ToolEntry
from app.calls.models import Call
from app.core.db.models import Owner
from app.core.db.session import Session
from app.core.runtime import Runtime
from app.llm.errors import ModelError
from app.llm.models import Reply
from app.runs.journal import RunJournal
from app.runs.models import Conversation
from app.runs.schemas import Plan
from app.runs.tool_calls import RunTools
from app.runs.toolbox import Toolbox
from app.runs.turns import RunModel

_MOST_OVERFLOWS = 3


class Feature:
    """Made anew for each shift, so whatever must outlast a wait or a crash goes in the database."""

    def __init__(self, harness: "Harness") -> None:
        self.harness = harness
        self.rt, self.journal = harness.rt, harness.journal
        self.run, self.plan = harness.journal.run, harness.journal.plan

    @classmethod
    async def check(cls, rt: Runtime, owner: Owner, plan: Plan) -> None:
        """Before a run is accepted: raises `Invalid`, or fixes in `plan` what the run must keep."""

    @classmethod
    def describe(cls, rt: Runtime, session: Session, conversations: Sequence[Conversation]) -> Mapping[str, Any]:
        """By session id, a mapping of more fields for its public shape."""
        return {}

    async def set_up(self) -> None:
        """Adds to `harness.instructions`, and built-in tools to `harness.toolbox`."""

    async def do_chore(self, chore: str) -> None:
        """The whole work of a run that was accepted for a chore, and so takes no turns."""

    async def before_turn(self) -> None:
        """Every call has its result, and every message has been read."""

    async def shape(self, prompt: Prompt) -> Prompt:
        """The prompt to send. It must not change the entries that it is given."""
        return prompt

    async def on_overflow(self) -> bool:
        """The provider refused the prompt as too long. Returns whether it is worth making again."""
        return False

    def after_turn(self, reply: Reply) -> None:
        """What this passes to `journal.with_next_write` commits with the turn."""

    def on_result(self, call: Call, entry: ToolEntry) -> ToolEntry:
        """The entry to store for a call that has ended."""
        return entry


class Harness:
    def __init__(self, journal: RunJournal, toolbox: Toolbox, features: Sequence[type[Feature]]) -> None:
        self.rt, self.journal, self.toolbox = journal.rt, journal, toolbox
        self.instructions = [journal.plan.instructions]
        self.model = RunModel(journal, toolbox)
        self.tools = RunTools(journal, toolbox, self._on_result)
        self.features = [feature(self) for feature in features]

    async def set_up(self) -> None:
        for feature in self.features:
            await feature.set_up()
        await self.toolbox.offer_built_ins(self.rt, self.journal.run, self.journal.plan)

    async def prompt(self) -> Prompt:
        plan, instructions = self.journal.plan, "\n\n".join(filter(None, self.instructions))
        entries, tools = tuple(self.journal.entries), tuple(self.toolbox.specs)
        prompt = Prompt(instructions, entries, tools, plan.model_settings, plan.output_schema)
        for feature in self.features:
            prompt = await feature.shape(prompt)
        return prompt

    async def respond(self) -> AssistantEntry:
        for feature in self.features:
            await feature.before_turn()
        reply = await self._take_turn(_MOST_OVERFLOWS)
        for feature in self.features:
            feature.after_turn(reply)
        return reply.entry

    async def _take_turn(self, overflows_left: int) -> Reply:
        try:
            return await self.model.take_turn(await self.prompt())
        except ModelError as error:
            if error.code == "context_overflow" and overflows_left:
                for feature in self.features:
                    if await feature.on_overflow():
                        return await self._take_turn(overflows_left - 1)
            raise

    def _on_result(self, call: Call, entry: ToolEntry) -> ToolEntry:
        for feature in self.features:
            entry = feature.on_result(call, entry)
        return entry
