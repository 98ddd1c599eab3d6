"""A setting under a slightly wrong name would be ignored in silence, and may be one that guards something."""

import difflib
from collections.abc import Mapping

from app.core.settings import PREFIX, Settings

_NOT_THE_SERVICES = {"URL", "API_KEY", "USER", "BUILD_CONSOLE"}


def warnings(environ: Mapping[str, str]) -> list[str]:
    """Only near misses count, since Kubernetes sets names such as DEPUTIZE_SERVICE_HOST by itself."""
    known = {name.upper() for name in Settings.model_fields} - {"ENVIRON"} | _NOT_THE_SERVICES
    return [
        f"{name} is not a setting, and is ignored. Did you mean {PREFIX}{meant}?"
        for name in sorted(environ)
        if name.upper().startswith(PREFIX) and name.removeprefix(PREFIX) not in known
        for meant in difflib.get_close_matches(name.upper().removeprefix(PREFIX), known, n=1, cutoff=0.8)
    ]
