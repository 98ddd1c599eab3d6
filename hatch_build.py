"""Builds the console into the package. Without Node, the package is made without it."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

INSIDE = "app/console"
CLIENT = "clients/typescript"  # The console is built from its source too.


class ConsoleHook(BuildHookInterface[Any]):
    _scratch: tempfile.TemporaryDirectory[str] | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root, wish = Path(self.root), os.environ.get("DEPUTIZE_BUILD_CONSOLE", "")
        if version == "editable" or wish == "skip":
            return
        # An sdist brings its console with it. A checkout's may be stale.
        if (root / "PKG-INFO").exists() and (root / INSIDE / "index.html").exists():
            build_data["force_include"][str(root / INSIDE)] = INSIDE
            return
        self._scratch = tempfile.TemporaryDirectory()
        try:
            build_data["force_include"][str(_build(root / "frontend", Path(self._scratch.name)))] = INSIDE
        except (OSError, subprocess.SubprocessError) as error:
            if wish == "require":
                raise
            self.app.display_warning(f"The console is left out. It needs Node 20.19 or later, and npm: {error}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._scratch:
            self._scratch.cleanup()


def _build(frontend: Path, scratch: Path) -> Path:
    npm, built = shutil.which("npm") or "npm", scratch / "console"
    if not (frontend / "node_modules").exists():
        ignore = shutil.ignore_patterns("node_modules", "dist")
        shutil.copytree(frontend.parent / CLIENT, scratch / CLIENT, ignore=ignore)
        frontend = shutil.copytree(frontend, scratch / "frontend")
        subprocess.run([npm, "ci", "--omit=dev", "--prefer-offline"], cwd=frontend, check=True, timeout=900)
    subprocess.run([npm, "run", "build", "--", "--outDir", built], cwd=frontend, check=True, timeout=900)
    return built
