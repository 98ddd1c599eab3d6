"""Builds a process's services, starts them, and stops them."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from cachetools import LRUCache
from starlette.types import ASGIApp

from app.accounts import backup, membership
from app.accounts.hashing import Hasher
from app.api.application import create_api
from app.api.deps import DemoInfo, Services
from app.api.telemetry import TelemetryMiddleware
from app.auth import keys, teams
from app.auth.jwts import KeySets
from app.auth.open_requests import OpenRequests
from app.auth.principal import PRINCIPALS_CHANGED
from app.auth.rate_limit import RateLimiter
from app.auth.service import Authenticator
from app.auth.users import MembershipChange
from app.calls import access
from app.calls.access import AccessCache
from app.calls.deps import MAX_RULE_TESTS, MAX_RULE_TESTS_PER_USER, CallServices
from app.calls.records import TASK_DUE
from app.calls.task_poller import TaskPoller
from app.catalog import pins
from app.catalog.service import Catalog
from app.connections import rest_apis, states, stdio_folders
from app.connections import teams as team_connections
from app.connections.deleted_servers import ServerWithdrawn
from app.connections.deps import ConnectionServices, OAuthState
from app.connections.listed_servers import ListedServers
from app.connections.pool import TOOLS_CHANGED, close_session, create_documents, create_pool
from app.connections.states import CONNECTED
from app.core import file_limit, rotation, tracing
from app.core.db.database import Database
from app.core.db.errors import Unwritable
from app.core.db.row_writes import StagedRow, store_staged
from app.core.db.transaction import BeforeCommitHook, TableChange
from app.core.deployment import open_deployment
from app.core.deps import BaseServices, CoreServices, open_base_services
from app.core.errors import SetupError
from app.core.lease import Heartbeat
from app.core.process_pool import ProcessPool
from app.core.queue.bus import Bus
from app.core.queue.redis import Redis, open_redis
from app.core.scheduler import Scheduler
from app.core.sealing import Sealer
from app.core.settings import Settings
from app.core.shares import Shares
from app.core.streams import OpenStreams
from app.core.tasks import Tasks
from app.core.validation import Validator
from app.core.watcher import Watcher
from app.gateway import asgi, rpc
from app.ledger.store import ActorStatement, LedgerErasure, LedgerWriter, NewEntry, TeamLedgerErasure
from app.model_keys import service as model_keys
from app.notices import outbox as notices
from app.periodic_jobs import list_jobs
from app.policy.deps import PolicyServices
from app.policy.hooks import Hooks
from app.policy.service import load_options
from app.runs import connection_waits
from app.runs.delays import QuotaWaker
from app.runs.deps import RunServices
from app.runs.live_text import LiveTurns
from app.runs.local_worker import LocalWorker
from app.runs.providers import Providers
from app.runs.skill_format import OperatorSkills
from app.runs.transforms import Transforms
from app.sandbox.service import Sandbox
from app.servers import directory
from app.tables import ACCESS_TABLES, MOVED_WITH_USER, TABLE_LISTS, WORK_TABLES
from app.usage import feed, quotas
from app.webhooks import service as webhooks
from app.webhooks.outbox import SUBSCRIPTIONS
from app.work import events, fairness, jobs, leases
from app.work.conditional_writes import ConditionalWriter
from app.worker.pool import TaskPool
from app.worker.service import open_worker


class _SupportsAclose(Protocol):
    async def aclose(self) -> None: ...


Closable = TypeVar("Closable", bound=_SupportsAclose)


@dataclass(frozen=True)
class ApiProcess:
    services: Services
    api: ASGIApp
    first_key: str | None
    """The admin key, when this start generated it."""


@asynccontextmanager
async def open_storage(settings: Settings) -> AsyncIterator[CoreServices]:
    """A migrated database and its keys, with no Redis and no background tasks: enough for offline commands."""
    async with open_base_services(settings) as base, _open_core(base, None) as (core, _):
        yield core


@asynccontextmanager
async def open_process(
    settings: Settings, *, worker: bool, prepare: Callable[[Services], None] | None = None
) -> AsyncIterator[Services]:
    """Builds the services and starts them, then stops them in reverse. `prepare` runs before any work is taken."""
    async with AsyncExitStack() as stack:
        stack.enter_context(tracing.exporting(settings.environ))
        services = await _build_services(settings, stack)
        if prepare:
            prepare(services)
        services.providers.check_default()

        stack.push_async_callback(services.tasks.aclose)
        stack.callback(services.begin_stopping)
        _subscribe(services)
        services.tasks.spawn(services.bus.run())
        await rotation.require_every_key(services)
        await webhooks.seal_clear_urls(services)
        await backup.watch_for_restore(services.db)
        await services.heartbeat.start()
        await rest_apis.read_new_documents(services)

        pool = TaskPool(services)
        scheduler = Scheduler(services.db, services.tasks, list_jobs(services, pool, worker=worker))
        scheduler.start("every_process")
        if worker:
            await stack.enter_async_context(open_worker(services, pool, scheduler))
        yield services


@asynccontextmanager
async def open_api_process(
    settings: Settings, *, worker: bool = True, prepare: Callable[[Services], None] | None = None
) -> AsyncIterator[ApiProcess]:
    if settings.directory:
        directory.load(settings)  # A mistake in the operator's own stops the start. The shipped one is read when used.
    async with open_process(settings, worker=worker, prepare=prepare) as services:
        services.bus.subscribe(rpc.ROUTER_TOPIC, services.message_router.deliver)
        api = TelemetryMiddleware(asgi.wrap(services, create_api(services)))
        yield ApiProcess(services, api, await keys.ensure_first_key(services))


async def _build_services(settings: Settings, stack: AsyncExitStack) -> Services:
    """Builds each tier from the one below it, and starts no task. A mistake in the config file stops the start here."""

    def closing(service: Closable) -> Closable:
        stack.push_async_callback(service.aclose)
        return service

    base = await stack.enter_async_context(open_base_services(settings))
    redis = await stack.enter_async_context(open_redis(settings))
    core, ledger = await stack.enter_async_context(_open_core(base, redis))
    closing(core.heartbeat)
    connections = ConnectionServices(
        **vars(core),
        redis=redis,
        documents=(documents := closing(create_documents(core))),
        pool=closing(create_pool(core, documents)),
        stdio_root=stdio_folders.choose_root(settings, core.namespace),
        oauth=OAuthState(),
        listed_servers=ListedServers(core),
    )
    policy = PolicyServices(
        **vars(connections),
        catalog=Catalog(connections),
        hooks=closing(Hooks(settings, base.config)),
        policy_options=load_options(base.config),
    )
    calls = CallServices(
        **vars(policy),
        access_cache=AccessCache(policy),
        conditional_writer=ConditionalWriter(core.db, ledger),
        direct_calls=Shares(settings.worker_capacity, per_user=settings.max_running_calls),
        rule_tests=Shares(MAX_RULE_TESTS, per_user=MAX_RULE_TESTS_PER_USER),
    )
    runs = RunServices(
        **vars(calls),
        transforms=closing(Transforms(base.config)),
        operator_skills=OperatorSkills(base.config),
        providers=closing(Providers(settings, base.config, base.outbound)),
        live_turns=LiveTurns(core.bus),
        sandbox=closing(Sandbox()),
        quota_waker=QuotaWaker(core),
        task_poller=TaskPoller(calls),
        local_worker=LocalWorker(),
    )
    key_sets = KeySets(base.outbound)
    return Services(
        **vars(runs),
        key_sets=key_sets,
        authenticator=Authenticator(core, key_sets),
        rate_limiter=RateLimiter(core, redis),
        open_requests=OpenRequests(settings, file_limit.max_client_sockets()),
        message_router=rpc.MessageRouter(core.bus),
        logged_bytes=LRUCache(10_000),
        hasher=closing(Hasher()),
        openid_metadata={},
        demo=DemoInfo(),
    )


@asynccontextmanager
async def _open_core(base: BaseServices, redis: Redis | None) -> AsyncIterator[tuple[CoreServices, LedgerWriter]]:
    settings = base.settings
    async with open_deployment(settings) as (backend, sealer, namespace, digest_key):
        bus, ledger = Bus(redis, namespace), LedgerWriter(sealer)
        db = Database(backend, _before_commit_hooks(settings, sealer, ledger), bus, digest_key)
        core = CoreServices(
            **vars(base),
            db=db,
            tables=TABLE_LISTS,
            processes=(processes := ProcessPool(settings)),
            validator=Validator(processes),
            sealer=sealer,
            namespace=namespace,
            bus=bus,
            watcher=Watcher(db),
            streams=OpenStreams(settings),
            tasks=Tasks(stop_timeout=settings.call_timeout_seconds),
            heartbeat=Heartbeat(db, settings, sealer),
        )
        try:
            await db.write(lambda tx: None, lock=())  # Stops the start if the database refuses writes.
        except Unwritable as error:
            raise SetupError(error.detail) from None
        try:
            yield core, ledger
        finally:
            await processes.aclose()
            await db.aclose()


def _before_commit_hooks(settings: Settings, sealer: Sealer, ledger: LedgerWriter) -> list[BeforeCommitHook[Any]]:
    """The ledger comes last, since chain heads are locked after all other rows."""
    access_tables = {str(table.__tablename__) for table in ACCESS_TABLES} | {SUBSCRIPTIONS}
    return [
        BeforeCommitHook(
            MembershipChange, partial(membership.apply_changes, sealer, MOVED_WITH_USER), after_each_write=True
        ),
        # A claim later in the same commit must find the new versions, and the new reads.
        BeforeCommitHook(TableChange, partial(access.renew_versions, access_tables), after_each_write=True),
        BeforeCommitHook(StagedRow, store_staged, after_each_write=True),
        BeforeCommitHook(ServerWithdrawn, connection_waits.wake_for_withdrawals),
        # Before the two that wake.
        BeforeCommitHook(team_connections.ConnectionChanged, connection_waits.join_wake_ups),
        BeforeCommitHook(leases.WakeUp, partial(leases.wake_parked, WORK_TABLES)),
        BeforeCommitHook(team_connections.MembersWakeUp, partial(team_connections.wake_members, WORK_TABLES)),
        BeforeCommitHook(team_connections.TeamEvent, team_connections.tell_admins),
        BeforeCommitHook(fairness.QueueChange, partial(fairness.admit_queued_runs, settings.max_running_runs)),
        BeforeCommitHook(events.NewEvent, events.append),
        BeforeCommitHook(events.WebhookEvent, events.post),
        *notices.hooks(settings, sealer),
        BeforeCommitHook(NewEntry, ledger.append),
        # After the appends, so that it covers the entries of its own commit.
        BeforeCommitHook(LedgerErasure, ledger.erase),
        BeforeCommitHook(TeamLedgerErasure, ledger.erase_teams),
        BeforeCommitHook(ActorStatement, ledger.append_statements),
    ]


def _subscribe(services: Services) -> None:
    """The listeners that last as long as the process."""
    bus = services.bus
    bus.subscribe(PRINCIPALS_CHANGED, services.authenticator.cache.clear)
    bus.subscribe(access.CHANGED, services.access_cache.forget)
    bus.subscribe(teams.STATUS_CHANGED, services.access_cache.forget)
    bus.subscribe(model_keys.CHANGED, services.access_cache.forget)
    bus.subscribe(jobs.QUEUED, partial(jobs.enqueue, services, services.redis))
    bus.subscribe(feed.METERED, feed.CatchUpTimer(services, services.redis).schedule)
    bus.subscribe(TASK_DUE, services.task_poller.on_due)
    bus.subscribe(quotas.ROOM, services.quota_waker.on_room)
    bus.subscribe(states.SESSION_ENDED, lambda message: services.tasks.spawn(close_session(services, **message)))
    bus.subscribe(CONNECTED, services.catalog.list_again)
    bus.subscribe(TOOLS_CHANGED, services.catalog.list_again)
    bus.subscribe(pins.OUTDATED, lambda message: services.catalog.snapshots.invalidate(message["connection_id"]))
