"""Sends a browser with no session to sign in, and checks the path that it comes back to."""

import hmac
import re
import secrets
from string import punctuation
from urllib.parse import quote, unquote, urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from app.auth import cookies
from app.core.pages import page
from app.core.settings import Settings

MAX_PATH_LENGTH = 8000

_STATE_SECONDS = 3600
_MAX_TRIES, _TRIES_SECONDS = 3, 15
_STATE = r"[0-9a-f]{32}"
_STATE_AT_END = re.compile(rf"[?&]sign_in_state=({_STATE})\Z")
_PRINTABLE_PATH = re.compile(r"/[!-\[\]-~]*")
# Browsers and proxies may read these as another host, or as a step out of our base path.
_LEAVES = re.compile(r"//|[\\\x00-\x1f]|/\.\.?([/;]|\Z)")
# These trust a request that our own page made, and a redirect would keep that trust.
_SIGNS_IN = re.compile(r"/(login|openid)(/|\Z)")


def is_own_path(target: str) -> bool:
    if len(target) > MAX_PATH_LENGTH or not _PRINTABLE_PATH.fullmatch(target):
        return False
    path = unquote(re.split("[?#]", target, maxsplit=1)[0])
    return not (_LEAVES.search(path) or _SIGNS_IN.match(path))


def to_sign_in(settings: Settings, request: Request, back_to: str | None = None) -> Response:
    """To the host's sign-in page, or else the console's. The browser comes back to `back_to`, or to this request."""
    back_to = split_state(back_to or _path_of(request))[0]
    if settings.sign_in_url is None:
        return RedirectResponse(f"{settings.public_url}/sign-in?{urlencode({'next': back_to})}", 303)
    tries_cookie = cookies.name(settings, cookies.SIGN_IN_TRIES)
    tries = request.cookies.get(tries_cookie, "")
    if len(tries) >= _MAX_TRIES:
        return _looping(settings, back_to)
    state = state_of(settings, request)
    if is_browser(request):
        back_to += f"{'&' if '?' in back_to else '?'}sign_in_state={state}"
    host = urlsplit(settings.sign_in_url)
    query = "&".join(filter(None, (host.query, urlencode({"next": back_to}))))
    response = RedirectResponse(host._replace(query=query).geturl(), 303)
    response.set_cookie(tries_cookie, "x" * (len(tries) + 1), _TRIES_SECONDS, **cookies.attributes(settings))
    set_state(settings, response, state)
    return response


def forget_tries(settings: Settings, response: Response) -> None:
    response.delete_cookie(cookies.name(settings, cookies.SIGN_IN_TRIES), **cookies.attributes(settings))


def is_browser(request: Request) -> bool:
    """True also for what reads pages as a browser does, such as a mail scanner."""
    return "sec-fetch-site" in request.headers or "text/html" in request.headers.get("accept", "")


def state_of(settings: Settings, request: Request) -> str:
    """A secret of this browser's. A login link that carries it was asked for here, and not by another site."""
    kept = request.cookies.get(cookies.name(settings, cookies.SIGN_IN_STATE), "")
    return kept if re.fullmatch(_STATE, kept) else secrets.token_hex(16)


def set_state(settings: Settings, response: Response, state: str) -> None:
    name = cookies.name(settings, cookies.SIGN_IN_STATE)
    response.set_cookie(name, state, _STATE_SECONDS, **cookies.attributes(settings))


def is_own_state(settings: Settings, request: Request, state: str) -> bool:
    return hmac.compare_digest(state.encode(errors="replace"), state_of(settings, request).encode())


def split_state(target: str) -> tuple[str, str]:
    """The path as it was before `to_sign_in` added the state, and that state."""
    found = _STATE_AT_END.search(target)
    return (target[: found.start()], found[1]) if found else (target, "")


def _path_of(request: Request) -> str:
    query = quote(request.scope["query_string"], safe=punctuation.replace("\\", ""))
    return quote(request.scope["path"]) + (f"?{query}" if query else "")


def _looping(settings: Settings, back_to: str) -> Response:
    response = page(
        settings,
        "You could not be signed in",
        f"{settings.app_name} keeps sending you back without signing you in. Try again, or tell its support.",
        "For its developers: the page at `DEPUTIZE_SIGN_IN_URL` must redirect to a new login link.",
        status=401,
        link=("Try again", settings.public_url + back_to),
    )
    forget_tries(settings, response)
    return response
