"""Why a step failed. The difference that matters most is between a refusal and an outage."""

import re
from collections.abc import Iterable

from app.core.errors import Invalid, UpstreamFailed

_LIKE_A_TOKEN = re.compile(r"[A-Za-z0-9_.~+/=%-]{24,}")


class Unusable(Invalid):
    """The server's OAuth set-up cannot be used as it stands. `extra["setting"]` names what would mend that."""


class Outage(UpstreamFailed):
    """The provider gave no verdict, so whatever we hold may still be good."""

    def __init__(self, detail: str, retry_after: float | None = None, code: str = "provider_unavailable") -> None:
        super().__init__(code, detail, **({"retry_after": retry_after} if retry_after else {}))


class Refusal(Invalid):
    """The provider said no: to the client (`client_rejected`), or to the code or token (`grant_refused`)."""


def quotable(text: object, secrets: Iterable[str | None] = ()) -> str:
    """A provider's words, fit to show. Some echo the request, in whatever encoding."""
    said = text if isinstance(text, str) else ""
    for secret in filter(None, secrets):
        said = said.replace(secret, "[redacted]")
    said = _LIKE_A_TOKEN.sub(lambda run: run[0] if re.fullmatch("[a-z_]+", run[0]) else "[redacted]", said[:2000])
    return "".join(filter(str.isprintable, " ".join(said.split())))[:300].rstrip(".")
