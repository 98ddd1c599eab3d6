"""Every periodic job. A job's name is its key in the `job_ticks` table and in the log."""

import asyncio
from functools import partial

from app.accounts import erasure, invitations, passwords, session_erasure, suspension, team_erasure
from app.accounts.retention import Retention
from app.auth import credentials, idempotency
from app.connections import deleted_servers, rest_apis, stdio_folders
from app.connections import maintenance as connection_maintenance
from app.core import watcher
from app.core.scheduler import PeriodicJob
from app.gateway import deduplication
from app.gateway import tasks as gateway_tasks
from app.gateway.oauth import clients as gateway_clients
from app.notices import service as notices
from app.notices import slack
from app.runs import withdrawals
from app.runs.deps import RunServices
from app.runs.schedules import ticks
from app.runs.search import indexing
from app.tables import WORK_TABLES
from app.usage import feed
from app.webhooks import maintenance as webhooks
from app.webhooks.dispatcher import WebhookDispatcher
from app.work import maintenance as work_maintenance
from app.worker.pool import TaskPool

_MINUTE, _HOUR = 60, 3600


def _mail_jobs(services: RunServices) -> list[PeriodicJob]:
    if services.settings.smtp_url is None:
        return []
    from app.notices.dispatcher import MailDispatcher  # It loads the SMTP library.

    seconds = min(1, services.settings.mail_delay_seconds / 4)
    return [PeriodicJob("mail", "every_worker", seconds, MailDispatcher(services).run)]


def list_jobs(services: RunServices, pool: TaskPool, *, worker: bool) -> list[PeriodicJob]:
    db, settings = services.db, services.settings
    lease, recheck = settings.lease_seconds, min(settings.recheck_seconds / 2, 2)
    sweep = min(1, lease / 4) if worker else lease / 4
    slots = asyncio.Semaphore(connection_maintenance.MAX_CONCURRENT_RECHECKS)
    return [
        PeriodicJob("heartbeat", "every_process", lease / 4, services.heartbeat.tick),
        PeriodicJob(
            "frozen_locks", "every_process", lease / 2, partial(work_maintenance.end_frozen_transactions, services)
        ),
        PeriodicJob("watched_values", "every_process", watcher.ROUND_SECONDS, services.watcher.run_round),
        PeriodicJob("stdio_folders", "every_process", lease * 4, partial(stdio_folders.erase_orphans, services)),
        # Not in workers alone, since only a process itself can tell that it has dropped a call which it still holds.
        PeriodicJob(
            "stranded_work", "every_process", sweep, partial(work_maintenance.requeue_stranded, services, WORK_TABLES)
        ),
        PeriodicJob("upstream_tasks", "every_process", sweep, services.task_poller.check),
        PeriodicJob("queued_work", "every_worker", sweep, pool.sweep),
        PeriodicJob("quota_holds", "every_worker", min(lease / 4, 5), services.quota_waker.check_all),
        PeriodicJob(
            "webhook_deliveries", "every_worker", 1, WebhookDispatcher(services, partial(slack.write, settings)).run
        ),
        *_mail_jobs(services),
        PeriodicJob("schedules", "every_worker", 1, partial(ticks.start_due_runs, services)),
        PeriodicJob(
            "credential_checks",
            "every_worker",
            recheck,
            partial(connection_maintenance.start_rechecks, services, slots),
        ),
        PeriodicJob("openapi_documents", "one_worker", _MINUTE, partial(rest_apis.read_new_documents, services)),
        PeriodicJob("deleted_servers", "one_worker", _MINUTE, partial(deleted_servers.revoke_grants, services)),
        PeriodicJob("connections", "one_worker", _MINUTE, partial(connection_maintenance.run, services)),
        PeriodicJob("withdrawn_work", "every_worker", _MINUTE, partial(withdrawals.cancel_work, db)),
        PeriodicJob("usage_feed", "one_worker", _MINUTE, partial(feed.catch_up, db)),
        PeriodicJob("erasures", "one_worker", _MINUTE, partial(erasure.resume, services)),
        PeriodicJob("team_erasures", "one_worker", _MINUTE, partial(team_erasure.resume, services)),
        PeriodicJob("session_erasures", "one_worker", _MINUTE, partial(session_erasure.resume, services)),
        PeriodicJob("search_index", "one_worker", _MINUTE, partial(indexing.index_all, db)),
        PeriodicJob("resumed_teams", "one_worker", _MINUTE, partial(suspension.resume_work, db)),
        PeriodicJob("retention", "one_worker", _MINUTE, Retention(services).run_once),
        PeriodicJob("expired_credentials", "one_worker", _MINUTE, partial(credentials.clear_expired, db)),
        PeriodicJob("expired_idempotency_keys", "one_worker", _MINUTE, partial(idempotency.clear_expired, db)),
        PeriodicJob("expired_invitations", "one_worker", _MINUTE, partial(invitations.clear_expired, db)),
        PeriodicJob("expired_sign_in_attempts", "one_worker", _MINUTE, partial(passwords.clear_expired_attempts, db)),
        PeriodicJob("expired_deliveries", "one_worker", _MINUTE, partial(webhooks.clear_expired, db)),
        PeriodicJob("expired_mail", "one_worker", _HOUR, partial(notices.clear_expired, db)),
        PeriodicJob("expired_gateway_grants", "one_worker", _HOUR, partial(gateway_clients.delete_expired, db)),
        PeriodicJob("expired_gateway_tasks", "one_worker", _HOUR, partial(gateway_tasks.delete_expired, db)),
        PeriodicJob("expired_gateway_calls", "one_worker", _HOUR, partial(deduplication.delete_expired, db)),
    ]
