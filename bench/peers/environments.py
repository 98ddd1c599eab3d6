"""Each peer has an environment of its own, which `make bench` installs from the list of the same name here."""

import re
from pathlib import Path

from bench.processes import ROOT, CannotRun

FOLDER = Path(__file__).parent
NAMES = sorted(path.stem for path in FOLDER.glob("*.txt"))
_CA_DIRECTORY = Path("/etc/ssl/certs")


def program(peer: str, name: str = "python") -> Path:
    environment = ROOT / ".tools" / f"bench-{peer}"
    if not (environment / ".installed").exists():
        raise CannotRun(f"{peer} is not installed. Run `make bench PEERS={peer}`, or pass `--only ours`.")
    return environment / "bin" / name


def version(peer: str, package: str) -> str:
    return str(re.findall(rf"^{package}==(\d+\.\d+\.\d+)", (FOLDER / f"{peer}.txt").read_text(), re.MULTILINE)[0])


def environ(**variables: str) -> dict[str, str]:
    """A directory of certificates spares each new HTTP client the reading of a bundle."""
    return variables | ({"SSL_CERT_DIR": str(_CA_DIRECTORY)} if _CA_DIRECTORY.is_dir() else {})
