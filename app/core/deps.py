"""The two lowest tiers of a process's services. Higher packages extend them, and app/main.py builds them."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from app.core.config import Config, load_config
from app.core.db.database import Database
from app.core.deployment import TableLists
from app.core.errors import SetupError
from app.core.lease import Heartbeat
from app.core.outbound import Outbound, Proxies
from app.core.process_pool import ProcessPool
from app.core.queue.bus import Bus
from app.core.sealing import Sealer
from app.core.settings import Settings
from app.core.streams import OpenStreams
from app.core.tasks import Tasks
from app.core.validation import Validator
from app.core.watcher import Watcher


@dataclass(frozen=True)
class BaseServices:
    """What needs no database, so that `deputize doctor` has it too."""

    settings: Settings
    config: Config
    outbound: Outbound


@dataclass(frozen=True)
class CoreServices(BaseServices):
    db: Database
    tables: TableLists
    sealer: Sealer
    namespace: str
    """Keeps this deployment apart from others on a shared Redis."""
    bus: Bus
    watcher: Watcher
    streams: OpenStreams
    tasks: Tasks
    heartbeat: Heartbeat
    processes: ProcessPool
    validator: Validator

    def begin_stopping(self) -> None:
        """Ends streams and long polls, which would otherwise hold the server open."""
        self.tasks.stopping.set()
        self.streams.stop()
        self.bus.wake_all()


def create_outbound(settings: Settings) -> Outbound:
    try:
        create = partial(
            Outbound,
            max_reply_bytes=settings.max_reply_bytes,
            proxies=Proxies.read(settings.environ),
            proxy_resolves_names=settings.proxy_resolves_names,
        )
        team_apis = create(settings.team_api_hosts, setting="DEPUTIZE_TEAM_API_HOSTS")
        return create(settings.allow_hosts, team_apis=team_apis)
    except ValueError as error:
        raise SetupError(str(error)) from None


@asynccontextmanager
async def open_base_services(settings: Settings) -> AsyncIterator[BaseServices]:
    async with aclosing(create_outbound(settings)) as outbound:
        yield BaseServices(settings, load_config(settings.config, settings.environ), outbound)
