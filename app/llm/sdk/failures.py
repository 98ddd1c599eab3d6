"""Says what went wrong with an attempt, what to do about it, and whether another attempt may work."""

import math
import re
from contextlib import suppress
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
from app.llm.sdk.error_bodies import message_in
from app.llm.sdk.transport import STATUS_WAS_200, NotAStream, Redirected

_OVERFLOW = re.compile(
    r"prompt is too long|context (length|window|size|limit)|input token count.*exceeds|too many (input )?tokens"
    r"|maximum prompt length|input is too long|exceeded model token limit|reduce the length of the messages"
    r"|longer than the maximum model length|range of input length",
    re.I,
)
_NO_IMAGES = re.compile(
    r"image(s| input|_url)? (is |are )?(not supported|only supported)|not support (image|vision)|not a multimodal"
    r"|no endpoints found that support image|unknown variant .image_url",
    re.I,
)
# One request is over the account's limit for a minute, so no wait helps.
_OVER_RATE_LIMIT = re.compile(r"request too large for", re.I)
_NO_ROUTE = re.compile(r"no endpoints found (that|matching)", re.I)
# Not "exceeded your current quota", which Gemini also says of its limit for one minute.
_OUT_OF_QUOTA = re.compile(
    r"insufficient[ _](quota|balance|credit|funds)|exceeded_current_quota|budget_exceeded|credit balance is too low"
    r"|budget has been exceeded|reached your specified .{0,20}usage limits|PerDayPerProject|free-models-per-day",
    re.I,
)
_ACCESS_TOKEN = re.compile(r"(?<=Bearer )[\w.~+/=-]{16,}|\b(ya29\.|eyJ)[\w.-]{16,}")
# A word with a masked part, or one that is long enough to be a token or its digest.
_LIKE_A_KEY = re.compile(r"\S*(\*\*|(\.\.\.|…)\w)\S*|[\w+/=-]{32,}")
_MAX_QUOTE = 500


class IncompleteStream(Exception):
    """The stream ended before the provider said that the reply was complete."""


class OnlyKeepAlives(Exception):
    """The stream stayed open past the limit, with no output."""


def was_never_served(error: Exception) -> bool:
    """Whether a request that gave no stream is sure to have cost nothing."""
    if isinstance(_our_cause(error), Blocked | CredentialsFailed | Redirected | NotAStream):
        return True
    if isinstance(error, raised.ModelConnectionError) and not isinstance(error, raised.ModelHTTPError):
        return error.phase in ("pool", "connect")
    if isinstance(error, raised.ModelAPIError):
        return not error.in_stream and not isinstance(error, raised.ModelEmptyResponseError)
    return isinstance(error, raised.UserError | httpx2.ConnectError | httpx2.ConnectTimeout)


def refuses_images(error: Exception) -> bool:
    return isinstance(error, raised.ModelHTTPError) and bool(_NO_IMAGES.search(_message(error)))


def refusal(error: Exception) -> str:
    """The provider's words, if it refused the request as invalid."""
    return _message(error) if isinstance(error, raised.ModelHTTPError) and error.status_code in (400, 422) else ""


def to_model_error(target: ModelTarget, error: Exception, tokens: Tokens) -> ModelError:
    error = _our_cause(error) or error
    code, retryable, what, fix = _classify(target, error)
    if target.endpoint.is_teams:
        fix += f" The request used the team's own key for `{target.endpoint.provider}`, which a team admin can change."
    status = ""
    if isinstance(error, raised.ModelHTTPError) and not error.in_stream and STATUS_WAS_200 not in (error.headers or {}):
        status = f" (HTTP {error.status_code})"
    quote = _redact(target, _message(error))[: _MAX_QUOTE * 2]
    if code == "provider_auth_failed" and not isinstance(error, CredentialsFailed):
        quote = _hide_parts_of_keys(target, quote)
    quote = quote[:_MAX_QUOTE].rstrip(". ")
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
    ours = (Blocked, CredentialsFailed, Redirected, NotAStream, ReplyTooLarge)
    while error is not None and not isinstance(error, ours):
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
    if isinstance(error, NotAStream):
        return "provider_url_invalid", False, f"What {host} sent is not a reply of {model}", f"Check {url_variable}."
    if isinstance(error, OnlyKeepAlives):  # Another attempt would take as long, and cost as much.
        return "model_stalled", False, f"{model} gave no output", "Lower `thinking`, or use another model."
    says_out_of_quota = status == 402 or (status < 500 and _OUT_OF_QUOTA.search(_body(error)))
    if says_out_of_quota or isinstance(error, raised.ModelQuotaExceededError):
        fix = "Check the plan and billing of the provider account."
        return "provider_quota_exceeded", False, f"The account at {host} is out of quota", fix
    if status in (413, 429) and _OVER_RATE_LIMIT.search(_message(error)):
        fix = "Lower `max_tokens`, start a new session, or raise the account's rate limit."
        return "context_overflow", False, f"The request is larger than the account's rate limit for {model}", fix
    if status == 429 or isinstance(error, raised.ModelRateLimitError):
        return "provider_rate_limited", True, f"{host} is limiting requests to {model}", later
    if status == 413 or isinstance(error, raised.ModelContextWindowExceededError) or _OVERFLOW.search(_message(error)):
        fix = "Start a new session, offer fewer tools, or use a model with a larger window."
        return "context_overflow", False, f"The prompt is too long for {model}", fix
    if isinstance(error, raised.ModelAuthenticationError):
        fix = f"Check {endpoint.key_setting}, and its access to the model."
        return "provider_auth_failed", False, f"{host} refused the key for {model}", fix
    if isinstance(error, raised.ModelNotFoundError) and not _NO_ROUTE.search(_message(error)):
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
    if isinstance(error, raised.ModelAPIError) and error.in_stream and error.body:
        return "provider_unavailable", True, f"{host} reported an error in the reply of {model}", later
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
    # OpenAI's SDK keeps only the body's `error`, and the reason may be beside it.
    if isinstance(response := getattr(error.__cause__, "response", None), httpx2.Response) and response.is_error:
        with suppress(ValueError, RecursionError, httpx2.ResponseNotRead):
            body = response.json()
    return clean_text(message_in(body or str(error)))


def _hide_parts_of_keys(target: ModelTarget, text: str) -> str:
    """A provider's words about a bad key quote its start or its end, and end users read this text."""
    endpoint = target.endpoint
    secrets = filter(None, (*secrets_in(endpoint.key), *(value for _, value in endpoint.headers)))
    parts = [part for secret in secrets for part in (secret[:6], secret[-4:])]
    words = _LIKE_A_KEY.sub("[hidden]", text).split()
    return " ".join("[hidden]" if any(part in word for part in parts) else word for word in words)


def _redact(target: ModelTarget, text: str) -> str:
    endpoint = target.endpoint
    headers = (value for _, value in endpoint.headers)
    for secret in filter(None, (*secrets_in(endpoint.key), *headers, urlsplit(endpoint.url).password)):
        # A short stand-in key, as local servers take, is also found inside ordinary words.
        text = text.replace(secret, "[hidden]") if len(secret) >= 8 else text
    return hide_url_keys(_ACCESS_TOKEN.sub("[hidden]", text), endpoint.url)
