"""Says what went wrong with an attempt, what to do about it, and whether another attempt may work."""

import math
import re
from urllib.parse import urlsplit

import httpx2
from pydantic_ai import exceptions as raised

from app.agent.prompt import Tokens
from app.agent.results import clean_text
from app.core.masking import hide_url_keys
from app.core.outbound.guard import Blocked
from app.core.outbound.transport import ReplyTooLarge
from app.llm.errors import ModelError
from app.llm.keys import secrets_in
from app.llm.providers import BUILT_IN, ModelTarget
from app.llm.sdk.credentials import CredentialsFailed
from app.llm.sdk.transport import Redirected

_OVERFLOW = re.compile(
    r"prompt is too long|context (length|window|size|limit)|input token count.*exceeds|too many (input )?tokens", re.I
)
_NO_IMAGES = re.compile(
    r"image(s| input|_url)? (is |are )?(not supported|only supported)|not support (image|vision)|not a multimodal", re.I
)
# Not "exceeded your current quota", which Gemini also says of its limit for one minute.
_OUT_OF_QUOTA = re.compile(
    r"insufficient[ _](quota|balance|credit|funds)|exceeded_current_quota|budget_exceeded|credit balance is too low",
    re.I,
)
_ACCESS_TOKEN = re.compile(r"(?<=Bearer )[\w.~+/=-]{16,}|\b(ya29\.|eyJ)[\w.-]{16,}")
_MESSAGE_FIELDS = ("error", "Error", "message", "Message", "detail")
_MAX_QUOTE = 500


class IncompleteStream(Exception):
    """The stream ended before the provider said that the reply was complete."""


def was_never_served(error: Exception) -> bool:
    """Whether a request that gave no stream is sure to have cost nothing."""
    if isinstance(_our_cause(error), Blocked | CredentialsFailed | Redirected):
        return True
    if isinstance(error, raised.ModelConnectionError) and not isinstance(error, raised.ModelHTTPError):
        return error.phase in ("pool", "connect")
    if isinstance(error, raised.ModelAPIError):
        return not error.in_stream and not isinstance(error, raised.ModelEmptyResponseError)
    return isinstance(error, raised.UserError | httpx2.ConnectError | httpx2.ConnectTimeout)


def refuses_images(error: Exception) -> bool:
    return isinstance(error, raised.ModelHTTPError) and bool(_NO_IMAGES.search(_message(error)))


def to_model_error(target: ModelTarget, error: Exception, tokens: Tokens) -> ModelError:
    error = _our_cause(error) or error
    code, retryable, what, fix = _classify(target, error)
    if target.endpoint.is_teams:
        fix += f" The request used the team's own key for `{target.endpoint.provider}`, which a team admin can change."
    status = f" (HTTP {error.status_code})" if isinstance(error, raised.ModelHTTPError) else ""
    # A provider's words about a bad key quote part of it, and end users read this text.
    is_about_key = code == "provider_auth_failed" and not isinstance(error, CredentialsFailed)
    quote = "" if is_about_key else _redact(target, _message(error))[:_MAX_QUOTE].rstrip(". ")
    wait = error.retry_after if isinstance(error, raised.ModelAPIError) else None
    wait = wait if wait is not None and 0 <= wait < math.inf else None
    return ModelError(
        code,
        f"{what}{status}{f': {quote}' if quote else ''}. {fix}",
        retryable=retryable,
        is_busy=retryable and (wait is not None or _says_busy(error)),
        retry_after=wait,
        tokens=tokens,
        quote=quote,
    )


def _our_cause(error: BaseException | None) -> Exception | None:
    """The SDKs report what our HTTP client raises as a connection error."""
    while error is not None and not isinstance(error, Blocked | CredentialsFailed | Redirected | ReplyTooLarge):
        error = error.__cause__
    return error


def _classify(target: ModelTarget, error: Exception) -> tuple[str, bool, str, str]:
    model, host, endpoint, url_variable = target.model, target.host, target.endpoint, target.endpoint.url_setting
    status = error.status_code if isinstance(error, raised.ModelHTTPError) else 0
    later = "Try again later, or use another model."
    if isinstance(error, Blocked):
        return error.code, False, f"The request to {model} was not sent", f"Check {url_variable}."
    if isinstance(error, CredentialsFailed):
        code = "provider_unreachable" if error.may_pass else "provider_auth_failed"
        return code, error.may_pass, f"There are no credentials for {model}", f"Check {endpoint.key_setting}."
    if isinstance(error, ReplyTooLarge):
        fix = "Lower `max_tokens`, or have the operator raise DEPUTIZE_MAX_REPLY_BYTES."
        return "model_reply_too_large", False, f"{host} sent too much", fix
    if isinstance(error, Redirected):
        fix = f"Put the final address in {url_variable}."
        return "provider_url_invalid", False, f"{host} redirected the request to {model}", fix
    if isinstance(error, raised.ModelQuotaExceededError) or (status == 429 and _OUT_OF_QUOTA.search(_body(error))):
        fix = "Check the plan and billing of the provider account."
        return "provider_quota_exceeded", False, f"The account at {host} is out of quota", fix
    if status == 429 or isinstance(error, raised.ModelRateLimitError):
        return "provider_rate_limited", True, f"{host} is limiting requests to {model}", later
    if status == 413 or isinstance(error, raised.ModelContextWindowExceededError) or _OVERFLOW.search(_message(error)):
        fix = "Start a new session, offer fewer tools, or use a model with a larger window."
        return "context_overflow", False, f"The prompt is too long for {model}", fix
    if isinstance(error, raised.ModelAuthenticationError):
        fix = f"Check {endpoint.key_setting}, and its access to the model."
        return "provider_auth_failed", False, f"{host} refused the key for {model}", fix
    if isinstance(error, raised.ModelNotFoundError):
        fix = f"Check the model's id, and {url_variable} if it is set."
        if endpoint.provider == "openai" and endpoint.url != BUILT_IN["openai"].default_url:
            fix += f" For a server without the Responses API, use openai-chat:{target.model_id}."
        return "unknown_model", False, f"{host} does not know {model}", fix
    if status == 408 or status >= 500 or isinstance(error, raised.ModelUnavailableError | raised.ModelServerError):
        return "provider_unavailable", True, f"{host} could not serve {model}", later
    if status or isinstance(error, raised.ModelRequestRejectedError | raised.UserError):
        fix = f"Check the model, its settings and its tools, and {url_variable} if it is set."
        return "model_request_refused", False, f"The request to {model} was refused", fix
    if isinstance(error, raised.ModelConnectionError | httpx2.TransportError) and was_never_served(error):
        fix = f"Check the network, and {url_variable} if it is set."
        return "provider_unreachable", True, f"Could not reach {host}", fix
    if isinstance(error, TimeoutError | raised.ModelTimeoutError | httpx2.TimeoutException):
        return "model_stalled", True, f"{model} stopped answering", later
    fix = f"Try again. If it keeps happening, check that {host} is the provider's API ({url_variable})."
    return "model_stream_cut", True, f"The reply of {model} broke off or could not be read", fix


def _says_busy(error: Exception) -> bool:
    status = error.status_code if isinstance(error, raised.ModelHTTPError) else 0
    is_of_that_kind = isinstance(error, raised.ModelRateLimitError | raised.ModelUnavailableError)
    return is_of_that_kind or status in (429, 503, 529) or "overloaded" in _body(error).lower()


def _body(error: Exception) -> str:
    return str(error.body)[:10_000] if isinstance(error, raised.ModelAPIError) else ""


def _message(error: Exception) -> str:
    body = error.body if isinstance(error, raised.ModelAPIError) else None
    while isinstance(body, dict) and (inner := next(filter(None, map(body.get, _MESSAGE_FIELDS)), None)):
        body = inner
    return clean_text(" ".join(str(body or error)[:10_000].split()))


def _redact(target: ModelTarget, text: str) -> str:
    endpoint = target.endpoint
    headers = (value for _, value in endpoint.headers)
    for secret in filter(None, (*secrets_in(endpoint.key), *headers, urlsplit(endpoint.url).password)):
        # A short stand-in key, as local servers take, is also found inside ordinary words.
        text = text.replace(secret, "[hidden]") if len(secret) >= 8 else text
    return hide_url_keys(_ACCESS_TOKEN.sub("[hidden]", text), endpoint.url)
