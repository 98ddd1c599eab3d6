"""Stores a run that has been checked: queued for any worker, or already leased to this process's own."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from app.agent.transcript import Image, Text, TranscriptEntry, UserEntry
from app.calls.access import Access
from app.calls.store import access_is_current
from app.core.db.models import Actor, Owner
from app.core.db.row_writes import Expected
from app.core.db.transaction import Changes, UserTransaction
from app.core.shares import Tenant
from app.ledger.digests import ReadyDigest
from app.runs import agent_lookup, lifecycle, runner, store
from app.runs.deps import RunServices
from app.runs.features.sub_agents.feature import sub_agent_ids
from app.runs.models import ConversationData, DetachedRun, Run, RunData
from app.runs.person_text import PersonInput
from app.runs.schemas import Plan
from app.work import fairness
from app.work.conditional_writes import ConditionalWrite


@dataclass(frozen=True)
class CheckedRun:
    """A run that has passed every check, and is not stored yet."""

    services: RunServices
    access: Access
    """The data that it was checked against. `submit` accepts a cached copy, and `queue` needs a verified one."""
    owner: Owner
    actor: Actor
    id: str
    session_id: str | None
    metadata: Mapping[str, str]
    plan: Plan
    content: Sequence[Text | Image]
    images_digest: ReadyDigest | None
    person_input: PersonInput
    columns: Mapping[str, Any]

    async def submit(self) -> RunData:
        """Starts or queues the run, or returns the one that has this id. Raises StaleAccess if `access` has changed."""
        if started := await self._try_start_here():
            return started
        await self.services.access_cache.require_current(self.access)
        return await self.services.db.write_for(self.owner.user_id, self.queue)

    def queue(self, tx: UserTransaction) -> RunData:
        if store.run_exists(tx, self.id):
            return tx.get_one(Run, self.id)
        fairness.require_room(tx, Run, self.owner.user_id, limit=self.services.settings.max_queued_runs)
        agent_lookup.require_usable(tx, self.owner.user_id, self._agent_ids)
        if self.session_id is None:
            conversation = self._new_session()
        else:
            conversation = lifecycle.find_session(tx, self.owner, self.session_id)
        run = self._accept(tx, conversation)
        self.person_input.record(tx, conversation.id, is_root=conversation.parent_run_id is None)
        return run

    async def _try_start_here(self) -> RunData | None:
        """Stores and leases the run in one statement, which saves a trip through the queue and a transaction.

        Returns None, with nothing stored, if the worker is busy, the input has images, the session is not idle, or a
        condition fails. `queue` then stores the run, or raises the error.
        """
        services, owner, worker = self.services, self.owner, self.services.local_worker
        tenant = Tenant(owner.user_id, owner.team_id)
        if worker.pool is None or self.person_input.has_images or self.access.owner != owner:
            return None
        conversation = await self._idle_session() if self.session_id else self._new_session()
        if conversation is None or not worker.pool.has_spare_room(tenant):
            return None
        changes = Changes([owner.user_id])
        run = self._accept(changes, conversation, holder=services.heartbeat.id)
        self.person_input.record_in_root(changes, conversation.id)
        entries: list[TranscriptEntry] | None = None if conversation.length else [UserEntry(content=list(self.content))]
        # The reply shows the run as it would if it had been queued.
        as_queued = DetachedRun.of(vars(run) | {"status": "queued", "started_at": None})

        # Of two runs for one session, only one may be in a statement.
        write = ConditionalWrite(owner.user_id, self.session_id or self.id, changes, self._conditions(conversation))
        stored = asyncio.ensure_future(services.conditional_writer.write(write))
        worker.count_until_done(owner.user_id, stored)
        new = runner.NewRun(run, conversation, entries, self.access)
        worker.pool.adopt(run.id, tenant, partial(runner.execute_new_run, services, new, stored))
        return as_queued if await asyncio.shield(stored) else None

    async def _idle_session(self) -> ConversationData | None:
        found = await self.services.db.read(partial(store.find_session, self.session_id, self.owner.user_id))
        is_idle = found and found.team_id == self.owner.team_id and not (found.active_run_id or found.parent_run_id)
        return found if is_idle else None

    def _conditions(self, conversation: ConversationData) -> list[Expected]:
        settings, user_id = self.services.settings, self.owner.user_id
        # The statement cannot see the other runs that it stores.
        max_running = settings.max_running_runs - self.services.local_worker.starting[user_id]
        return [
            access_is_current(user_id, self.access.versions),
            store.run_is_new(user_id, self.id),
            fairness.has_free_place(Run, user_id, running=max_running, queued=settings.max_queued_runs),
            *([store.session_is_unchanged(conversation)] if self.session_id else []),
            *(agent_lookup.is_usable(self.owner, id) for id in self._agent_ids),
        ]

    @property
    def _agent_ids(self) -> list[str]:
        return [*filter(None, [self.plan.agent_id]), *sub_agent_ids(self.plan)]

    def _new_session(self) -> ConversationData:
        return lifecycle.new_session(self.owner, title=None, metadata=self.metadata)

    def _accept(self, changes: Changes, conversation: ConversationData, *, holder: str | None = None) -> RunData:
        return lifecycle.accept_run(
            changes,
            self.owner,
            self.actor,
            conversation,
            self.plan,
            self.content,
            id=self.id,
            metadata=self.metadata,
            images_digest=self.images_digest,
            holder=holder,
            **self.columns,
        )
