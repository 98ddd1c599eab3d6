"""Why an OAuth step failed. A refusal ends a grant, and an outage never does."""

import re
from collections.abc import Iterable

from app.core.errors import Invalid, UpstreamFailed
from app.core.masking import mask_url
from app.upstream.oauth.values import UpstreamGrant

ERROR_CODE = re.compile(r"[A-Za-z_]{1,48}")
_TOKEN_LIKE = re.compile(r"[A-Za-z0-9_.~+/=%-]{24,}")


class OAuthSetupError(Invalid):
    """The server's OAuth set-up cannot be used. `extra["setting"]` names the setting that would fix it."""


class UnusableToken(OAuthSetupError):
    """The provider issued tokens that we cannot call with. `grant` holds them, to be kept or revoked."""

    def __init__(self, code: str, detail: str, grant: UpstreamGrant) -> None:
        super().__init__(code, detail)
        self.grant = grant


class ProviderOutage(UpstreamFailed):
    """The provider neither granted nor refused, so our tokens may still be valid."""

    def __init__(self, detail: str, retry_after: float | None = None, code: str = "provider_unavailable") -> None:
        super().__init__(code, detail, **({"retry_after": retry_after} if retry_after else {}))


class ProviderRefusal(Invalid):
    """The provider rejected the client (`client_rejected`), or the code or token (`grant_refused`)."""


class UnexplainedRefusal(ProviderRefusal):
    """A 400 or 401 with no OAuth error. Some providers refuse this way, but so does a failing proxy before one."""


def sanitize_message(text: object, secrets: Iterable[str | None] = ()) -> str:
    """A provider's error text without secrets or control characters. Some providers echo the request, encoded."""
    message = text if isinstance(text, str) else ""
    for secret in filter(None, secrets):
        message = message.replace(secret, "[redacted]")
    message = re.sub(r"https?://\S+", lambda url: mask_url(url[0]), message[:2000])
    message = _TOKEN_LIKE.sub(lambda run: run[0] if re.fullmatch("[a-z_]+", run[0]) else "[redacted]", message)
    return "".join(filter(str.isprintable, " ".join(message.split())))[:300].rstrip(".")
