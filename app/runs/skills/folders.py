"""The operator's skills, read once at start from the folders that the operator's file names."""

import os
from collections.abc import Iterator
from pathlib import Path

from app.core.errors import DeputizeError, SetupError
from app.core.ids import now
from app.core.runtime import Runtime
from app.runs.skills.format import MAIN_FILE, Bundle, check_size, is_litter, parse
from app.runs.workspace import paths

_DEEPEST = 4


class OperatorSkills:
    def __init__(self, rt: Runtime) -> None:
        self.loaded_at = now()
        self.by_name: dict[str, Bundle] = {}
        places: dict[str, Path] = {}
        for folder in rt.config.skills.folders:
            try:
                mains = list(_main_files(folder, _DEEPEST))
            except OSError as error:
                raise SetupError(f"DEPUTIZE_CONFIG: skills.folders: cannot read {folder}: {error.strerror}.") from None
            for main in mains:
                bundle = _load(main)
                if (other := places.setdefault(bundle.name, main.resolve())) != main.resolve():
                    raise SetupError(f"{other} and {main} both name the skill `{bundle.name}`. Rename one.")
                self.by_name[bundle.name] = bundle


def _main_files(folder: Path, depth: int) -> Iterator[Path]:
    children = sorted(child for child in folder.iterdir() if not is_litter(child.name))
    if main := next((child for child in children if child.name.lower() == MAIN_FILE.lower()), None):
        yield main
    elif depth:
        for child in filter(Path.is_dir, children):
            yield from _main_files(child, depth - 1)


def _load(main: Path) -> Bundle:
    try:
        found = {paths.normal(file.relative_to(main.parent).as_posix()): file for file in _files(main.parent)}
        found.pop(main.name, None)
        found[MAIN_FILE] = main
        check_size(len(found), sum(file.stat().st_size for file in found.values()))
        return parse({path: file.read_bytes() for path, file in found.items()}, folder=main.parent.name)
    except OSError as error:
        raise SetupError(f"The skill in {main.parent} cannot be read: {error.strerror}.") from None
    except DeputizeError as error:
        raise SetupError(f"The skill in {main.parent} cannot be used. {error.detail}") from None


def _files(root: Path) -> Iterator[Path]:
    """Every user may read these, so a link that leads out of the skill is not followed."""
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not is_litter(name)]
        for file in (Path(folder, name) for name in names if not is_litter(name)):
            if file.is_file() and file.resolve().is_relative_to(root.resolve()):
                yield file
