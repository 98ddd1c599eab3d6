"""Takes the model's tool calls down the one road."""

import asyncio

from app.agent.pairing import OpenCall
from app.agent.transcript import ToolEntry
from app.calls import records
from app.calls.errand import Errand
from app.calls.models import Call
from app.calls.service import carry_out
from app.core import jsontext
from app.core.ids import new_id
from app.runs.journal import RunJournal
from app.runs.lifecycle import call_in
from app.runs.tool_results import entry_for
from app.runs.toolbox import Toolbox


class RunTools:
    def __init__(self, journal: RunJournal, toolbox: Toolbox) -> None:
        self._journal = journal
        self._toolbox = toolbox

    async def answer(self, open_call: OpenCall) -> ToolEntry | None:
        rt, lease = self._journal.rt, self._journal.lease
        stored = await rt.db.read(lambda session: call_in(session, lease.id, open_call.slot))
        errand = Errand(rt, stored or self._draft(open_call), stored=stored is not None, run=lease)
        if stored is None and (fault := self._fault(open_call)):
            await errand.change(lambda tx, call: records.finish(tx, call, "failed", *fault))
        call = await carry_out(errand)
        if call.finished_at is None:
            return None
        if _has_pictures(call):
            return await asyncio.to_thread(entry_for, open_call.call, call)
        return entry_for(open_call.call, call)

    def _draft(self, open_call: OpenCall) -> Call:
        run, asked = self._journal.run, open_call.call
        connection, own_name = self._toolbox.targets.get(asked.name, (None, None))
        return Call(
            id=new_id("call"),
            status="running",
            queued_at=None,
            run_id=run.id,
            session_id=run.session_id,
            slot=open_call.slot,
            tool_call_id=asked.id,
            agent=run.agent,
            meta=run.meta,
            patience=self._journal.plan.patience,
            connection_id=connection.id if connection else None,
            tool=f"{connection.name}.{own_name}" if connection else jsontext.clean(asked.name[:200]),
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
