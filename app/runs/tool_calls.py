"""Takes a run's tool calls down the one road."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from app.agent.pairing import OpenCall
from app.agent.transcript import ToolCall, ToolEntry
from app.calls import records
from app.calls.errand import Errand
from app.calls.models import BUILT_IN, Call
from app.calls.service import carry_out
from app.core import jsontext
from app.core.ids import new_id
from app.policy.patterns import matches_qualified
from app.runs.journal import RunJournal
from app.runs.lifecycle import call_in
from app.runs.schemas import ToolOptions
from app.runs.tool_results import entry_for
from app.runs.toolbox import Toolbox


class RunTools:
    def __init__(
        self, journal: RunJournal, toolbox: Toolbox, on_result: Callable[[Call, ToolEntry], ToolEntry]
    ) -> None:
        self._journal = journal
        self._toolbox = toolbox
        self._on_result = on_result

    def runs_together(self, name: str) -> bool:
        target = self._toolbox.targets.get(name)
        # A tool that is not offered now may be a parked write whose connection has since lapsed.
        return target is not None and target.runs_together

    def ends_turn(self, name: str) -> bool:
        declared = any(tool.ends_turn and tool.name == name for tool in self._journal.plan.host_tools)
        return declared or any(options.ends_turn for options in self._options(name))

    async def answer(self, batch: Sequence[OpenCall]) -> Sequence[ToolEntry | None]:
        self._journal.awaited.clear()
        if len(batch) == 1:
            return [await self._answer(batch[0])]
        room = asyncio.Semaphore(self._journal.plan.max_parallel_calls)

        async def when_there_is_room(open_call: OpenCall) -> ToolEntry | None:
            async with room:
                return await self._answer(open_call)

        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(when_there_is_room(open_call)) for open_call in batch]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [task.result() for task in tasks]

    async def nested(self, parent: Call, key: str, name: str, arguments: dict[str, Any]) -> Call:
        """A call that a built-in tool makes. The same `key` always gives the same call, however often it is asked."""
        asked = ToolCall(id=key, name=name, arguments=arguments)
        return await self._carry_out(OpenCall(f"{parent.slot}/{key}", asked), parent)

    async def _answer(self, open_call: OpenCall) -> ToolEntry | None:
        call = await self._carry_out(open_call, None)
        if call.finished_at is None:
            return None
        if _has_pictures(call):
            return self._on_result(call, await asyncio.to_thread(entry_for, open_call.call, call))
        return self._on_result(call, entry_for(open_call.call, call))

    async def _carry_out(self, open_call: OpenCall, parent: Call | None) -> Call:
        rt, lease, name = self._journal.rt, self._journal.lease, open_call.call.name
        stored = await rt.db.read(lambda session: call_in(session, lease.id, open_call.slot))
        target = self._toolbox.targets.get(name)
        errand = Errand(
            rt,
            stored or self._draft(open_call, parent),
            stored=stored is not None,
            run=lease,
            built_in=target.built_in if target else None,
            timeout=next((each.timeout_seconds for each in self._options(name) if each.timeout_seconds), None),
        )
        if stored is None and (fault := self._fault(open_call)):
            await errand.change(lambda tx, call: records.finish(tx, call, "failed", *fault))
        call = await carry_out(errand)
        if call.parked_on is None:
            self._journal.awaited.discard(call.id)
        else:
            self._journal.awaited.add(call.id)
        return call

    def _options(self, name: str) -> list[ToolOptions]:
        target, options = self._toolbox.targets.get(name), self._journal.plan.tool_options
        tool = target.tool if target else f"{BUILT_IN}.{name}"
        return [each for pattern, each in options.items() if matches_qualified(pattern, tool)]

    def _draft(self, open_call: OpenCall, parent: Call | None) -> Call:
        run, plan, asked = self._journal.run, self._journal.plan, open_call.call
        target = self._toolbox.targets.get(asked.name)
        return Call(
            id=new_id("call"),
            status="running",
            run_id=run.id,
            session_id=run.session_id,
            slot=open_call.slot,
            tool_call_id=None if parent else asked.id,
            parent_call_id=parent.id if parent else None,
            agent=run.agent,
            agents_above=[ancestor.agent for ancestor in plan.ancestors] or None,
            origin=run.origin,
            meta=run.meta,
            patience=plan.patience,
            connection_id=target.connection_id if target else None,
            built_in=target.built_in.definition if target and target.built_in else None,
            tool=target.tool if target else jsontext.clean(asked.name[:200]),
            arguments={}
            if isinstance(asked.arguments, str) or self._fault(open_call)
            else jsontext.clean(asked.arguments),
            **run.owner.columns,
        )

    def _fault(self, open_call: OpenCall) -> tuple[str, str] | None:
        asked, max_depth = open_call.call, self._journal.rt.settings.max_json_depth
        if asked.name not in self._toolbox.targets:
            return "unknown_tool", f"There is no tool `{asked.name[:200]}`. Call only the tools that you were given."
        if isinstance(asked.arguments, str):
            return "invalid_arguments", "The arguments were not a JSON object, or were cut short. Send them again."
        if jsontext.depth(asked.arguments) > max_depth:
            return "invalid_arguments", f"The arguments nest more than {max_depth} deep. Flatten them."
        return None


def _has_pictures(call: Call) -> bool:
    """Decoding them is too slow for the event loop."""
    blocks = (call.result or {}).get("content")
    return isinstance(blocks, list) and any(isinstance(block, dict) and block.get("type") != "text" for block in blocks)
