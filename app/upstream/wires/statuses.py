"""What an HTTP failure says about whether the server acted. No I/O."""

import re
from collections.abc import Mapping

import httpx2
from mcp_types.jsonrpc import METHOD_NOT_FOUND

from app.upstream.exchange import Challenged, Lost, NotSent, Outcome, Refused, SendAgain, Target
from app.upstream.messages import decode, error_of
from app.upstream.redaction import redact

# Servers built on the SDKs' examples answer an unknown session with 400, where the specification says 404.
_SESSION_TROUBLE = re.compile(r"session|not initiali[sz]ed", re.IGNORECASE)
# Timeouts, which a proxy may report while the handler runs on.
_MAY_HAVE_ACTED = (408, 499)


def classify(status: int, headers: Mapping[str, str], body: bytes, target: Target, *, in_session: bool) -> Outcome:
    """For any status from 400 up."""
    challenge = headers.get("www-authenticate")
    if status == 401 or (status == 403 and "insufficient_scope" in (challenge or "").lower()):
        return Challenged(status, challenge)
    said = _summary(status, headers, body, target)
    if status >= 500 or status in _MAY_HAVE_ACTED:
        return Lost("server_error", said)
    if status == 429:
        wait = headers.get("retry-after", "")
        return Refused(status, said, {"retry_after": int(wait)} if wait.isdecimal() and len(wait) < 10 else None)
    replies = [message for message in decode(body) if "jsonrpc" in message]
    error = error_of(replies[0]) if replies else None
    if in_session and _is_forgotten(status, body, error):
        return SendAgain("The server had forgotten our session.")
    return error or Refused(status, said)


def unfollowed_redirect(
    status: int, url: httpx2.URL, location: httpx2.URL | None, *, may_write: bool = False
) -> NotSent | Lost:
    # A proxy that gives up on a slow handler may send us to its error page with a 302.
    if status == 303 or (status == 302 and may_write):
        return Lost("bad_reply", f"The server answered with a redirect to a page (HTTP {status}) in place of a reply.")
    if location is None:
        return NotSent("redirected", f"The server answered HTTP {status} and named no usable address. Check the URL.")
    if url.scheme in ("https", "wss") and location.scheme in ("http", "ws"):
        # A server behind a TLS proxy names the scheme that it sees, which is not the one that works.
        location = location.copy_with(scheme=url.scheme)
    shown = location.copy_with(userinfo=b"", query=None, fragment=None)
    return NotSent("redirected", f"The server redirects to {shown}. If that is its MCP endpoint, connect to that URL.")


def redirect_location(url: httpx2.URL, headers: Mapping[str, str]) -> httpx2.URL | None:
    return joined(url, headers["location"]) if "location" in headers else None


def joined(url: httpx2.URL, reference: str) -> httpx2.URL | None:
    try:
        return url.join(reference)
    except (httpx2.InvalidURL, ValueError):
        return None


def same_origin(one: httpx2.URL, other: httpx2.URL) -> bool:
    return (one.scheme, one.raw_host, one.port) == (other.scheme, other.raw_host, other.port)


def unreachable(url: httpx2.URL, why: str) -> NotSent:
    where = url.netloc.decode()
    return NotSent("unreachable", f"Could not reach {where}: {why}. Check the URL, and that the server is running.")


def _is_forgotten(status: int, body: bytes, error: Outcome | None) -> bool:
    if status in (404, 410):
        return not (isinstance(error, Refused) and error.code in (METHOD_NOT_FOUND, -32602, -32002))
    # An error about the arguments may mention a session that is not ours.
    about_arguments = isinstance(error, Refused) and error.code == -32602
    return status == 400 and not about_arguments and bool(_SESSION_TROUBLE.search(body.decode(errors="replace")))


def _summary(status: int, headers: Mapping[str, str], body: bytes, target: Target) -> str:
    text = "" if "html" in headers.get("content-type", "") else redact(body.decode(errors="replace"), target)
    text = "".join(filter(str.isprintable, " ".join(text.split())[:200])).rstrip(".")
    return f"The server answered HTTP {status}" + (f": {text}." if text else ".")
