"""One stretch of work on a run: from claiming it until it ends or waits."""

import asyncio
from contextlib import suppress

import structlog

from app.agent import loop
from app.auth.models import User
from app.connections.models import Connection
from app.core import jsontext, tracing
from app.core.db.transaction import Tx
from app.core.errors import DeputizeError, Unavailable
from app.core.runtime import Runtime
from app.core.shapes import Problem
from app.runs import ending, lifecycle, toolbox, transcripts
from app.runs.features import FEATURES
from app.runs.harness import Harness
from app.runs.journal import OverBudget, RunJournal
from app.runs.models import Conversation, Run
from app.usage.quotas import QuotaExceeded
from app.work import leases
from app.work.leases import Lease, LeaseLost
from app.work.presence import Presence

log = structlog.get_logger()


async def work_on(rt: Runtime, id: str, user_id: str) -> None:
    """If this is cut short in any way, the sweeper queues the run again."""
    with rt.shared(Presence).working_on(id), suppress(LeaseLost), structlog.contextvars.bound_contextvars(run_id=id):
        journal = await _claim(rt, id, user_id)
        if journal is None:
            return
        try:
            with tracing.span("invoke_agent", _about(journal.run), parent=journal.run.traceparent):
                await _within_time(journal)
        except (LeaseLost, Unavailable):
            raise
        except QuotaExceeded as error:
            await _end(journal, "budget_exceeded", error.code, error.detail)
        except OverBudget as over:
            detail = f"A run above this one has reached its budget ({over.limit}), which its sub-agents share."
            await _end(journal, "budget_exceeded", f"budget_{over.limit}", detail)
        except DeputizeError as error:
            await _end(journal, "failed", error.code, error.detail)
        except Exception:
            log.exception("run failed")
            await _end(journal, "failed", "internal_error", f"This is our fault. The log has more, at {id}.")


def _about(run: Run) -> dict[str, str | None]:
    return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": run.agent,
        "gen_ai.conversation.id": run.session_id,
        "deputize.run.id": run.id,
    }


async def _claim(rt: Runtime, id: str, user_id: str) -> RunJournal | None:
    def claim(tx: Tx) -> tuple[Lease[Run], Run, Conversation] | None:
        if (lease := leases.claim(tx, Run, id)) is None:
            return None
        lifecycle.begin_shift(tx, run := lease.check(tx))
        return lease, run, tx.get_one(Conversation, run.session_id)

    if (claimed := await rt.db.write(claim, lock=user_id)) is None:
        return None
    lease, run, conversation = claimed
    entries = await rt.db.read(
        lambda session: transcripts.load(session, run.session_id, start=conversation.context_start)
    )
    return RunJournal(rt, lease, run, conversation, entries)


async def _within_time(journal: RunJournal) -> None:
    allowed = journal.plan.budget.seconds
    try:
        async with asyncio.timeout(None if allowed is None else allowed - journal.seconds_worked) as clock:
            await _work(journal)
    except TimeoutError:
        if not clock.expired():
            raise
        await _over_budget(journal, "seconds")


async def _work(journal: RunJournal) -> None:
    if await _is_locked_out(journal):
        return await _end(journal, "failed", "user_disabled", "The run was stopped, because its user is disabled.")
    if chore := journal.plan.chore:
        return await _do_chore(journal, chore)
    box = await toolbox.assemble(journal.rt, journal.run, journal.plan)
    journal.with_next_write(
        lambda _, run: run.sqlmodel_update({"skipped_connections": box.skipped, "warnings": box.warnings})
    )
    if box.unauthorized:
        return await _await_authorization(journal, box.unauthorized)
    harness = Harness(journal, box, FEATURES)
    await harness.set_up()
    while True:
        match await loop.run(harness, harness.tools, journal, journal.plan.budget):
            case loop.Finished(answer):
                if await ending.conclude(journal, answer):
                    return None
            case loop.Stopped(limit):
                return await _over_budget(journal, limit)
            case loop.Waiting():
                if not journal.awaited:
                    raise RuntimeError("A built-in tool suspended itself with nothing to wait for.")
                if await journal.write(lambda tx, run: lifecycle.park(tx, run, journal.awaited)):
                    return None


async def _do_chore(journal: RunJournal, chore: str) -> None:
    for feature in Harness(journal, toolbox.Toolbox(), FEATURES).features:
        await feature.do_chore(chore)
    await journal.write(lambda tx, run: lifecycle.finish(tx, run, "completed"))


async def _is_locked_out(journal: RunJournal) -> bool:
    user = await journal.rt.db.get(User, journal.run.user_id)
    return user is None or user.disabled


async def _await_authorization(journal: RunJournal, seen: Connection) -> None:
    if not journal.plan.patience or leases.ran_out(journal.run):
        detail = f"The connection `{seen.name}` needs authorization. Reconnect it, then start another run."
        return await _end(journal, "failed", "needs_authorization", detail)

    def park(tx: Tx, run: Run) -> None:
        connection = tx.get(Connection, seen.id)
        if connection and connection.version == seen.version:
            lifecycle.park_on_connection(tx, run, seen.id, journal.plan.patience)
        else:
            leases.queue(tx, run)

    return await journal.write(park)


async def _over_budget(journal: RunJournal, limit: str) -> None:
    detail = f"The run reached its budget of {getattr(journal.plan.budget, limit)} ({limit})."
    await _end(journal, "budget_exceeded", f"budget_{limit}", f"{detail} A new run in its session can go on from here.")


async def _end(journal: RunJournal, status: str, code: str, detail: str) -> None:
    error = Problem(code=code, detail=jsontext.clean(detail))
    await journal.write(lambda tx, run: lifecycle.finish(tx, run, status, error=error))
