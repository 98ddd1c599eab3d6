"""Executes a run on a worker, from taking its lease until it ends or waits."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

import structlog

from app.agent import answers, loop
from app.agent.transcript import AssistantEntry, Text, TranscriptEntry, UserEntry
from app.agent.turns import incomplete_cause
from app.calls.access import Access
from app.core import jsontext, tracing
from app.core.db.errors import Unwritable
from app.core.db.transaction import UserTransaction
from app.core.errors import DeputizeError, Unavailable
from app.core.ids import now
from app.core.process_pool import TooComplex
from app.core.schema_checks import BrokenSchema
from app.core.schemas import Problem
from app.runs import connection_waits, delays, lifecycle, run_tree, store, transcripts
from app.runs.connection_waits import MissingConnection, StoredWait
from app.runs.deps import RunServices
from app.runs.execution import Feature, RunExecution
from app.runs.features.code_mode.feature import CodeModeFeature
from app.runs.features.context.feature import ContextFeature
from app.runs.features.host_tools import HostToolsFeature
from app.runs.features.memory import MemoryFeature
from app.runs.features.skills.feature import SkillsFeature
from app.runs.features.sub_agents.feature import SubAgentsFeature
from app.runs.features.tool_search import ToolSearchFeature
from app.runs.features.workspace.feature import WorkspaceFeature
from app.runs.journal import OverBudget, RunJournal
from app.runs.models import ConversationData, Run, RunData
from app.runs.toolbox import Toolbox, build_toolbox
from app.usage.quotas import QuotaExceeded
from app.work import leases
from app.work.leases import LeaseLost, WorkLease

log = structlog.get_logger()

_MAX_DESCRIBED = 10

FEATURES: tuple[type[Feature], ...] = (
    HostToolsFeature,
    SubAgentsFeature,
    SkillsFeature,
    WorkspaceFeature,
    MemoryFeature,
    CodeModeFeature,
    ToolSearchFeature,
    ContextFeature,
)
"""Features are called in this order. Context comes last, since it measures the prompt that the others have shaped."""


class NewRun(NamedTuple):
    """A run that is leased to this process by the write that stores it."""

    run: RunData
    conversation: ConversationData
    entries: list[TranscriptEntry] | None
    """None if the session has earlier ones."""
    access: Access
    """The write that stores the run checks that this is still current."""


async def execute_run(services: RunServices, id: str, user_id: str) -> None:
    """Leases the run, and executes it until it ends or waits. If this is interrupted, a periodic job requeues it."""
    with _working_on(services, id):
        if journal := await _acquire(services, id, user_id):
            await _execute_and_end(journal)


async def execute_new_run(services: RunServices, new: NewRun, is_stored: asyncio.Future[bool]) -> None:
    """Executes a run that skipped the queue, once the write that stores and leases it has committed."""
    run = new.run
    with _working_on(services, run.id):
        await asyncio.wait([is_stored])
        # If the write failed, the request that made it queues the run or reports the error.
        if not is_stored.exception() and is_stored.result():
            lease = WorkLease(Run, run.id, run.user_id, run.epoch)
            entries = new.entries or await _load_transcript(services, new.conversation)
            journal = RunJournal(services, lease, run, new.conversation, entries, is_new=True)
            await _execute_and_end(journal, replace(new.access, is_verified=True))


@contextmanager
def _working_on(services: RunServices, id: str) -> Iterator[None]:
    with services.heartbeat.working_on(id), suppress(LeaseLost), structlog.contextvars.bound_contextvars(run_id=id):
        try:
            yield
        finally:
            services.bus.publish(id, local=True)  # A request that waits for it must now listen to other processes too.


async def _execute_and_end(journal: RunJournal, access: Access | None = None) -> None:
    try:
        with tracing.span("invoke_agent", _span_attributes(journal.run), parent=journal.run.traceparent):
            await _execute_with_timeout(journal, access)
    except Unwritable:
        await journal.store_pending()  # The run is queued again when its lease ends.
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
        await _end(journal, "failed", "internal_error", f"This is our fault. The log has more, at {journal.run.id}.")


def _span_attributes(run: RunData) -> dict[str, str | None]:
    return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": run.agent,
        "gen_ai.conversation.id": run.session_id,
        "deputize.run.id": run.id,
    }


async def _acquire(services: RunServices, id: str, user_id: str) -> RunJournal | None:
    def acquire(tx: UserTransaction) -> tuple[WorkLease[Run], RunData, ConversationData] | None:
        if (run := store.load_run(tx, id)) is None:
            return None
        with store.editing(tx, run):
            if (lease := leases.acquire(tx, Run, run, holder=services.heartbeat.id)) is None:
                return None
            lifecycle.start_or_resume(tx, run)
        return lease, run, store.load_session(tx, run.session_id)

    if (acquired := await services.db.write_for(user_id, acquire)) is None:
        return None
    lease, run, conversation = acquired
    return RunJournal(services, lease, run, conversation, await _load_transcript(services, conversation))


async def _load_transcript(services: RunServices, conversation: ConversationData) -> list[TranscriptEntry]:
    start = conversation.context_start
    return await services.db.read(lambda session: transcripts.load(session, conversation.id, start=start))


async def _execute_with_timeout(journal: RunJournal, access: Access | None) -> None:
    allowed = journal.plan.budget.seconds
    try:
        async with asyncio.timeout(None if allowed is None else allowed - journal.seconds_worked) as clock:
            await _execute(journal, access or await journal.services.access_cache.verified(journal.run.user_id))
    except TimeoutError:
        if not clock.expired():
            raise
        await _over_budget(journal, "seconds")
    except delays.Delayed as delayed:
        await journal.write_run(partial(delays.park, delayed))


async def _execute(journal: RunJournal, access: Access) -> None:
    """Builds the tools and features, and runs the agent loop until the run ends or parks."""
    if access.is_suspended:
        raise delays.for_suspended_team()
    if access.refusal:
        return await _end(journal, "failed", access.refusal, f"The run was stopped, because {access.why_refused}.")
    if job := journal.plan.job:
        return await _run_job(journal, job)
    if journal.run.connection_wait and journal.plan.server_refs and not journal.run.turns:
        # The run has made no call yet, so its names may mean the connections that were made while it waited.
        journal.plan.names_version = access.rules.names.version
    toolbox = await build_toolbox(journal.services, access, journal.run, journal.plan)
    if toolbox.missing:
        _note_warnings(journal, toolbox)
        return await _await_connections(journal, access, toolbox.missing)
    if journal.run.connection_wait:
        journal.with_next_write(partial(_end_connection_wait, journal))
    execution = RunExecution(journal, toolbox, FEATURES)
    try:
        await execution.set_up()
    finally:
        _note_warnings(journal, toolbox)  # Features add theirs in `set_up`.
    while True:
        match await loop.run(execution, execution.tools, journal, journal.plan.budget):
            case loop.Finished(answer):
                if await _handle_answer(journal, answer):
                    return None
            case loop.BudgetExhausted(limit):
                return await _over_budget(journal, limit)
            case loop.TooManyIncompleteTurns(cause):
                detail = (
                    f"{loop.MAX_INCOMPLETE_TURNS} turns in a row were incomplete, so their tool calls were not run. "
                    f"The last {cause.what}. {cause.advice_to_user}"
                )
                return await _end(journal, "failed", cause.code, detail)
            case loop.Waiting():
                if journal.is_suspended:
                    raise delays.for_suspended_team()
                if not journal.awaited:
                    raise RuntimeError("A built-in tool suspended itself with nothing to wait for.")
                public_url = journal.services.settings.public_url
                if await journal.write_run(partial(lifecycle.park, awaited=journal.awaited, public_url=public_url)):
                    return None


def _note_warnings(journal: RunJournal, toolbox: Toolbox) -> None:
    def store_warnings(tx: UserTransaction) -> None:
        stored = tx.get_one(Run, journal.run.id)
        stored.skipped_connections, stored.warnings = [*toolbox.skipped], [*toolbox.warnings]

    if (toolbox.skipped, toolbox.warnings) != (journal.run.skipped_connections, journal.run.warnings):
        journal.with_next_write(store_warnings)


async def _run_job(journal: RunJournal, job: str) -> None:
    """For a run that takes no turns, such as one that only compacts."""
    for feature in RunExecution(journal, Toolbox(), FEATURES).features:
        await feature.run_job(job)
    await journal.write_run(lambda tx, run: lifecycle.finish(tx, run, "completed"))


async def _await_connections(journal: RunJournal, seen: Access, missing: Sequence[MissingConnection]) -> None:
    services, earlier = journal.services, journal.run.connection_wait
    public_url = services.settings.public_url
    until = StoredWait(**earlier).until if earlier else now() + timedelta(seconds=journal.plan.wait_seconds)
    has_timed_out = leases.has_timed_out(journal.run) and not journal.run.delay  # A delay ends at its deadline too.
    if has_timed_out or until <= now():
        detail = " ".join(each.describe(public_url) for each in missing[:_MAX_DESCRIBED])
        return await _end(journal, "failed", "needs_authorization", detail)

    def park(tx: UserTransaction, run: RunData) -> None:
        if connection_waits.is_still_missing(services, tx, run, seen, missing):
            lifecycle.park_on_connections(tx, run, StoredWait.of(missing, until), public_url)
        else:
            leases.queue(tx, run)

    return await journal.write_run(park)


def _end_connection_wait(journal: RunJournal, tx: UserTransaction) -> None:
    stored = tx.get_one(Run, journal.run.id)
    stored.connection_wait, stored.plan = None, stored.plan | {"names_version": journal.plan.names_version}


async def _over_budget(journal: RunJournal, limit: str) -> None:
    detail = f"The run reached its budget of {getattr(journal.plan.budget, limit)} ({limit})."
    await _end(journal, "budget_exceeded", f"budget_{limit}", f"{detail} A new run in its session can go on from here.")


async def _end(journal: RunJournal, status: str, code: str, detail: str) -> None:
    error = Problem(code=code, detail=jsontext.clean(detail))
    if turn := journal.partial_turn:
        await journal.append(turn)
    await journal.write_run(lambda tx, run: lifecycle.finish(tx, run, status, error=error))


async def _read_output(journal: RunJournal, text: str) -> tuple[Any, list[str]]:
    """The answer as JSON, and what is wrong with it."""
    value, problems = answers.read_json(text)
    validator = journal.services.validator
    try:
        return value, problems or await validator.problems(journal.run.user_id, journal.plan.output_schema, value)
    except BrokenSchema as error:
        return None, [f"it could not be checked ({error})"]
    except TooComplex as error:
        return None, [f"checking it {error.reason}"]


async def _handle_answer(journal: RunJournal, answer: AssistantEntry) -> bool:
    """Ends the run with this answer, or parks it until its sub-agents end.

    Returns False if the model must first answer a new message: the user's, a sub-agent's report, or a request to
    correct an answer that does not fit `output_schema`.
    """
    plan, text = journal.plan, jsontext.clean(answer.text)
    output, problems = (text, []) if plan.output_schema is None else await _read_output(journal, text)
    cause = incomplete_cause(answer)
    if cause and plan.output_schema is not None:
        problems = [f"it is incomplete, since it {cause.what}"]  # A truncated value may still be valid.
    if not (problems or cause) and await journal.try_complete(output):
        return True

    def decide(tx: UserTransaction, run: RunData) -> list[UserEntry]:
        if unread := transcripts.deliver_messages(tx, run):
            return unread
        if children := run_tree.unfinished_children(tx, run):
            lifecycle.park(tx, run, [child.id for child in children], journal.services.settings.public_url)
            return []
        if problems and run.repairs < plan.output_repairs:
            run.repairs += 1
            transcripts.post_message(
                tx, run, UserEntry(content=[Text(text=answers.repair_request(problems))], origin="repair")
            )
            return transcripts.deliver_messages(tx, run)
        if cause:
            run.warnings = [*run.warnings, cause.answer_warning]
        if problems:
            detail = f"The answer does not fit `output_schema`: {'; '.join(problems)}. The transcript has it."
            lifecycle.finish(tx, run, "failed", error=Problem(code="invalid_output", detail=detail))
        else:
            lifecycle.finish(tx, run, "completed", output=output)
        return []

    more = await journal.write_run(decide)
    journal.entries += more
    return not more
