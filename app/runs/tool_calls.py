"""Executes a run's tool calls through `app.calls`."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from app.agent.transcript import ToolCall, ToolEntry
from app.agent.turns import OpenCall
from app.calls import records
from app.calls.access import TeamSuspended
from app.calls.context import CallContext
from app.calls.models import BUILT_IN, CallData, DetachedCall
from app.calls.service import execute_call
from app.core import jsontext
from app.core.db.models import SYSTEM
from app.core.ids import new_id, now
from app.core.tasks import gather_or_cancel
from app.dataflow.store import SessionFlow, root_session
from app.policy.patterns import matches_qualified
from app.runs import approval_requests
from app.runs.journal import RunJournal
from app.runs.lifecycle import announce_held_input, find_call
from app.runs.schemas import ToolOptions
from app.runs.toolbox import Toolbox
from app.runs.transcripts import result_entry


class RunToolCaller:
    def __init__(
        self, journal: RunJournal, toolbox: Toolbox, on_result: Callable[[CallData, ToolEntry], ToolEntry]
    ) -> None:
        self._journal = journal
        self._toolbox = toolbox
        self._on_result = on_result
        self._slots_tried: set[str] = set()
        self._session_flow = None if journal.conversation.parent_run_id else SessionFlow(journal.run.session_id)

    async def session_flow(self) -> SessionFlow:
        if self._session_flow is None:
            find_root = partial(root_session, session_id=self._journal.run.session_id)
            self._session_flow = SessionFlow(await self._journal.services.db.read(find_root))
        return self._session_flow

    def runs_together(self, name: str) -> bool:
        run_tool = self._toolbox.by_alias.get(name)
        # An unknown tool runs alone: it may be a parked write whose connection is no longer usable.
        return run_tool is not None and run_tool.runs_together

    def ends_turn(self, name: str) -> bool:
        declared = any(tool.ends_turn and tool.name == name for tool in self._journal.plan.host_tools)
        return declared or any(options.ends_turn for options in self._options(name))

    async def answer(self, batch: Sequence[OpenCall]) -> Sequence[ToolEntry | None]:
        self._journal.awaited.clear()
        if len(batch) == 1:
            return [await self._answer(batch[0])]
        semaphore = asyncio.Semaphore(self._journal.plan.max_parallel_calls)

        async def answer_when_free(open_call: OpenCall) -> ToolEntry | None:
            async with semaphore:
                return await self._answer(open_call)

        return await gather_or_cancel(map(answer_when_free, batch))

    async def nested(self, parent: CallData, key: str, name: str, arguments: dict[str, Any]) -> CallData:
        """A call that a built-in tool makes. The same `key` always gives the same call, however often it is asked."""
        asked = ToolCall(id=key, name=name, arguments=arguments)
        return await self._execute(OpenCall(f"{parent.slot}/{key}", asked), parent)

    async def _answer(self, open_call: OpenCall) -> ToolEntry | None:
        call = await self._execute(open_call, None)
        if call.finished_at is None:
            return None
        if _has_images(call):
            return self._on_result(call, await asyncio.to_thread(result_entry, open_call.call, call))
        return self._on_result(call, result_entry(open_call.call, call))

    async def _execute(self, open_call: OpenCall, parent: CallData | None) -> CallData:
        services, lease, name = self._journal.services, self._journal.lease, open_call.call.name
        may_exist = open_call.slot in self._slots_tried or not self._journal.has_taken_turn
        self._slots_tried.add(open_call.slot)
        stored = (
            await services.db.read(lambda session: find_call(session, lease.id, open_call.slot)) if may_exist else None
        )
        run_tool = self._toolbox.by_alias.get(name)
        timeout = next((each.timeout_seconds for each in self._options(name) if each.timeout_seconds), None)
        context = CallContext(services, stored or self._new_call(open_call, parent), stored is not None, lease, timeout)
        context.session_flow = await self.session_flow()
        context.on_held_for_input = partial(announce_held_input, lease.id, context.services.settings.public_url)
        context.read_request = partial(approval_requests.summarize, self._journal.run)
        if stored is None and (refusal := self._refusal(open_call)):
            await context.update(lambda tx, call: records.finish(tx, call, "failed", *refusal))
        elif stored and stored.finished_at is None and (cause := open_call.incomplete):
            # A database from version 1 may hold waiting calls of an incomplete turn.
            why = f"The turn that made this call {cause.what}."
            await context.update(lambda tx, call: records.cancel(tx, call, why, SYSTEM))
        execute = partial(execute_call, context, built_in=run_tool.built_in if run_tool else None)
        try:
            call = (
                context.call if self._journal.is_suspended else await services.access_cache.run(lease.user_id, execute)
            )
        except TeamSuspended:
            # It counts as waiting, so that calls which were sent beside it store their outcomes before the run parks.
            self._journal.is_suspended, call = True, context.call
        if call.parked_on is None:
            self._journal.awaited.discard(call.id)
        else:
            self._journal.awaited.add(call.id)
        return call

    def _options(self, name: str) -> list[ToolOptions]:
        run_tool, options = self._toolbox.by_alias.get(name), self._journal.plan.tool_options
        if run_tool and run_tool.connection_id:
            return list(run_tool.options)
        return [each for pattern, each in options.items() if matches_qualified(pattern, f"{BUILT_IN}.{name}")]

    def _new_call(self, open_call: OpenCall, parent: CallData | None) -> CallData:
        run, plan, asked = self._journal.run, self._journal.plan, open_call.call
        run_tool = self._toolbox.by_alias.get(asked.name)
        values = dict(
            id=new_id("call"),
            created_at=now(),
            status="running",
            run_id=run.id,
            session_id=run.session_id,
            slot=open_call.slot,
            tool_call_id=None if parent else asked.id,
            parent_call_id=parent.id if parent else None,
            agent=run.agent,
            agent_id=run.agent_id,
            agents_above=[ancestor.agent for ancestor in plan.ancestors] or None,
            agent_ids_above=[ancestor.agent_id for ancestor in plan.ancestors] or None,
            origin=run.origin,
            restored_at=run.restored_at,
            meta=run.meta,
            patience=plan.wait_seconds,
            connection_id=run_tool.connection_id if run_tool else None,
            built_in=run_tool.built_in.definition if run_tool and run_tool.built_in else None,
            tool=run_tool.qualified_name if run_tool else jsontext.clean(asked.name[:200]),
            arguments={}
            if isinstance(asked.arguments, str) or self._refusal(open_call)
            else jsontext.clean(asked.arguments),
            **run.owner.columns,
            **run.requester_columns,
        )
        return DetachedCall.of(values)

    def _refusal(self, open_call: OpenCall) -> tuple[str, str] | None:
        asked, max_depth = open_call.call, self._journal.services.settings.max_json_depth
        if open_call.incomplete:
            return "incomplete_turn", open_call.incomplete.call_error
        if asked.name not in self._toolbox.by_alias:
            return ("unknown_tool", f"There is no tool `{asked.name[:200]}`. Call only the tools that you were given.")
        if isinstance(asked.arguments, str):
            return "invalid_arguments", "The arguments were not a JSON object, or were cut short. Send them again."
        if jsontext.depth(asked.arguments) > max_depth:
            return "invalid_arguments", f"The arguments nest more than {max_depth} deep. Flatten them."
        return None


def _has_images(call: CallData) -> bool:
    """Decoding images is too slow for the event loop."""
    blocks = (call.result or {}).get("content")
    return isinstance(blocks, list) and any(isinstance(block, dict) and block.get("type") != "text" for block in blocks)
