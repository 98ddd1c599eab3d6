"""How a terminal finds the service on this machine: a private file in its data folder."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

FILE = "local.json"
DEMO_FOLDER = "demo"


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
        """Checked first, so that the key is not sent to whatever has since taken the port."""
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
