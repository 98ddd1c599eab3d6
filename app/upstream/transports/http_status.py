"""What an HTTP status, a redirect or a failure to connect says about whether the server acted."""

import re
from collections.abc import Mapping

import httpx2
from mcp_types.jsonrpc import METHOD_NOT_FOUND

from app.core.outbound import RawResponse
from app.upstream.jsonrpc import decode, error_of
from app.upstream.messages import Challenged, Lost, NotSent, Refused, RequestOutcome, SendAgain, UpstreamTarget
from app.upstream.redaction import redact

_RESERVED_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade", "mcp-session-id")
_SESSION_FORGOTTEN = SendAgain("The server had forgotten our session.")
# Servers built on the SDKs' examples answer an unknown session with 400, where the specification says 404.
_UNKNOWN_SESSION = re.compile(r"session|not initiali[sz]ed", re.IGNORECASE)
# For any other status, the words must leave no doubt.
LOST_SESSION = re.compile(
    r"session.{0,60}not found|(invalid|unknown|no valid) session|not initiali[sz]ed", re.IGNORECASE
)
_BAD_TOKEN = re.compile(r"invalid_token|token (has |is )?expired|expired[ _]token", re.IGNORECASE)
# Timeouts, which a proxy may report while the handler runs on.
_MAY_HAVE_ACTED = (408, 499)


def credential_headers(target: UpstreamTarget) -> dict[str, str]:
    headers = target.headers.items()
    return {name.lower(): value.strip() for name, value in headers if name.lower() not in _RESERVED_HEADERS}


def media_type(response: RawResponse) -> str:
    return response.headers.get("content-type", "").partition(";")[0].strip().lower()


def classify_status(
    status: int, headers: Mapping[str, str], body: bytes, target: UpstreamTarget, *, in_session: bool
) -> RequestOutcome:
    """The outcome for a status of 400 or more."""
    # AWS's gateways rename the header.
    challenge = headers.get("www-authenticate") or headers.get("x-amzn-remapped-www-authenticate")
    if status == 401 and in_session and not challenge and LOST_SESSION.search(body.decode(errors="replace")):
        return _SESSION_FORGOTTEN  # The Rust SDK's answer.
    if status == 401 or (status == 403 and "insufficient_scope" in (challenge or "").lower()):
        return Challenged(status, challenge)
    if status in (400, 403) and _wants_token(challenge or "", body, target):
        return Challenged(401, challenge)
    detail = f"The server answered HTTP {status}{quote_body(headers, body, target)}"
    if status >= 500 or status in _MAY_HAVE_ACTED:
        return Lost("server_error", detail, status)
    if status == 429:
        wait = headers.get("retry-after", "")
        return Refused(status, detail, {"retry_after": int(wait)} if wait.isdecimal() and len(wait) < 10 else None)
    replies = [message for message in decode(body) if "jsonrpc" in message]
    error = error_of(replies[0]) if replies else None
    if in_session and _is_session_expired(status, body, error):
        return _SESSION_FORGOTTEN
    return error or Refused(status, detail)


def _wants_token(challenge: str, body: bytes, target: UpstreamTarget) -> bool:
    """Whether a 400 or 403 stands for a 401. A JSON-RPC error may be about a token that a running tool used."""
    if "authorization" not in credential_headers(target):
        return "bearer" in challenge.lower()
    said = "" if b"jsonrpc" in body or len(body) > 500 else body.decode(errors="replace")
    return _BAD_TOKEN.search(f"{challenge} {said}") is not None


def is_from_api(response: RawResponse) -> bool:
    """A proxy's own errors are pages or text."""
    return "json" in media_type(response) or "www-authenticate" in response.headers


def maybe_from_proxy(status: int, variable: str) -> Refused | Lost:
    """A proxy gives the same 502 before and after the server acts. Its page may hold secrets."""
    detail = f"The server, or the egress proxy in {variable}, answered HTTP {status}."
    return Lost("server_error", detail, status) if status >= 500 else Refused(status, detail)


def unfollowed_redirect(
    status: int, url: httpx2.URL, location: httpx2.URL | None, *, may_write: bool = False
) -> NotSent | Lost:
    # A proxy that gives up on a slow handler may send us to its error page with a 302.
    if status == 303 or (status == 302 and may_write):
        return Lost("bad_reply", f"The server answered with a redirect to a page (HTTP {status}) in place of a reply.")
    if location is None:
        return NotSent("redirected", f"The server answered HTTP {status} and named no usable address. Check the URL.")
    if url.scheme in ("https", "wss") and location.scheme in ("http", "ws"):
        location = location.copy_with(scheme=url.scheme)
    shown = location.copy_with(userinfo=b"", query=None, fragment=None)
    return NotSent("redirected", f"The server redirects to {shown}. If that is its MCP endpoint, connect to that URL.")


def redirect_location(url: httpx2.URL, headers: Mapping[str, str]) -> httpx2.URL | None:
    return join_url(url, headers["location"]) if "location" in headers else None


def join_url(url: httpx2.URL, reference: str) -> httpx2.URL | None:
    try:
        joined = url.join(reference)
        # A server behind a TLS proxy names the scheme that it sees, which is not the one that works.
        return joined.copy_with(scheme="https") if (url.scheme, url.netloc) == ("https", joined.netloc) else joined
    except (httpx2.InvalidURL, ValueError):
        return None


def same_origin(one: httpx2.URL, other: httpx2.URL) -> bool:
    return (one.scheme, one.raw_host, one.port) == (other.scheme, other.raw_host, other.port)


def unreachable(url: httpx2.URL, why: str, *, by_proxy: bool) -> NotSent:
    fix = "Check the URL, or tell the operator" if by_proxy else "Check the URL, and that the server is running"
    return NotSent("unreachable", f"Could not reach {url.netloc.decode()}: {why}. {fix}.")


def _is_session_expired(status: int, body: bytes, error: RequestOutcome | None) -> bool:
    if status in (404, 410):
        return not (isinstance(error, Refused) and error.code in (METHOD_NOT_FOUND, -32602, -32002))
    # An error about the arguments may mention a session that is not ours.
    about_arguments = isinstance(error, Refused) and error.code == -32602
    return status == 400 and not about_arguments and bool(_UNKNOWN_SESSION.search(body.decode(errors="replace")))


def quote_body(headers: Mapping[str, str], body: bytes, target: UpstreamTarget) -> str:
    """The end of a sentence, with the start of the body unless that is a page."""
    is_page = "html" in headers.get("content-type", "") and body.lstrip().startswith(b"<")
    text = "" if is_page else redact(body[:65_536].decode(errors="replace"), target)
    text = "".join(filter(str.isprintable, " ".join(text.split())[:200])).rstrip(".")
    return f": {text}." if text else "."
