"""The private file in which a service on this machine leaves its address and a key, for commands to use."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

FILE = "local.json"
DEMO_FOLDER = "demo"
USER = "me"


@dataclass(frozen=True)
class LocalService:
    url: str
    key: str
    user: str
    pid: int

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @property
    def is_running(self) -> bool:
        """Checked before a request, so that the key is not sent to another program that now has the port."""
        try:
            os.kill(self.pid, 0)
        except OSError:
            return False
        return True


def read(folder: Path) -> LocalService | None:
    try:
        return LocalService(**json.loads((folder / FILE).read_text()))
    except (OSError, ValueError, TypeError):
        return None


def find(data_dir: Path) -> list[LocalService]:
    """The running services: `deputize serve`, then `deputize demo`."""
    found = (read(data_dir), read(data_dir / DEMO_FOLDER))
    return [service for service in found if service and service.is_running]
