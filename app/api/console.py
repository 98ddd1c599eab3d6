"""Serves the built console, and the pages for the host's users, which are built with it."""

import asyncio
import gzip
import json
import re
import secrets
from functools import lru_cache
from html import escape
from pathlib import Path
from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from starlette.datastructures import Headers
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from app.api.deps import signed_in_user
from app.auth import cookies, redirects
from app.core.branding import color_css, logo_source
from app.core.pages import page
from app.core.settings import Settings

_BUILT = Path(__file__).parents[1] / "console"

# Listed one by one, so that a mistyped API path still gets a 404 and not a page.
_SECTIONS = (
    "agents",
    "approvals",
    "audit",
    "calls",
    "connections",
    "gateway",
    "invitations",
    "runs",
    "sessions",
    "settings",
    "sign-in",
    "usage",
)
_USER_PAGES = ("/connect", "/approvals/apr_{rest}", "/questions/{id}")
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self' data: blob:{logo}; "
    "font-src 'self'; connect-src 'self'; base-uri 'self'; form-action 'self'; frame-ancestors 'none'"
)


class _Assets(StaticFiles):
    """Each file's name holds a hash of its content, so it never changes."""

    async def check_config(self) -> None:
        """The folder is missing until the console is built, and then every file is a 404."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        accepts_gzip = "gzip" in Headers(scope=scope).get("accept-encoding", "")
        if isinstance(response, FileResponse) and accepts_gzip:
            body = await asyncio.to_thread(_compressed, Path(response.path))
            response = Response(body, headers={"Content-Encoding": "gzip"}, media_type=response.media_type)
        response.headers.update({"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"})
        return response


@lru_cache(maxsize=256)
def _compressed(file: Path) -> bytes:
    """Once, since anyone may ask for it."""
    return gzip.compress(file.read_bytes(), compresslevel=6)


def install(app: FastAPI, settings: Settings, folder: Path = _BUILT) -> None:
    def show(request: Request) -> Response:
        return _index(folder, settings)

    async def show_to_user(request: Request) -> Response:
        if await needs_hosts_sign_in(request):
            return redirects.to_sign_in(settings, request)
        return _index(folder, settings, branded=True, popup=request.query_params.get("popup"))

    async def show_inbox(request: Request) -> Response:
        return redirects.to_sign_in(settings, request) if await needs_hosts_sign_in(request) else show(request)

    async def needs_hosts_sign_in(request: Request) -> bool:
        return bool(settings.sign_in_url) and await signed_in_user(request, request.app.state.services) is None

    app.mount("/assets", _Assets(directory=folder / "assets", check_dir=False))
    app.add_route("/", show, include_in_schema=False)
    for path in _USER_PAGES:
        app.add_route(path, show_to_user, include_in_schema=False)
    app.add_route("/approvals", show_inbox, include_in_schema=False)
    for section in _SECTIONS:
        app.add_route(f"/{section}", show, include_in_schema=False)
        app.add_route(f"/{section}/{{rest:path}}", show, include_in_schema=False)


def is_built() -> bool:
    return (_BUILT / "index.html").is_file()


def _index(folder: Path, settings: Settings, *, branded: bool = False, popup: str | None = None) -> Response:
    try:
        html = (folder / "index.html").read_text(encoding="utf-8")
    except FileNotFoundError:
        return page(
            settings,
            f"{settings.app_name} is running, without its console",
            "The console was not built when Deputize was installed. It needs Node 20.19 or later, and npm.",
            "Install Node, and then install Deputize again. In a checkout, run `make console`.",
            f"The API and the terminal commands work without it. The API is described at {settings.public_url}/docs.",
        )
    # Dialogs add a style element, which the nonce admits. The base lets a proxy serve us under a path.
    nonce, base = secrets.token_urlsafe(16), urlsplit(settings.public_url).path
    host = {
        "name": settings.app_name,
        "url": settings.app_url,
        "logoUrl": settings.app_logo_url,
        "hasSignIn": settings.sign_in_url is not None,
        "popupOrigin": popup if popup and _may_open_popup(settings, popup) else None,
    }
    head = f'<head><base href="{escape(base)}/"><meta name="style-nonce" content="{nonce}">'
    head += f'<meta name="host" content="{escape(json.dumps(host))}">'
    if branded and settings.app_color:
        head += f'<style nonce="{nonce}">{color_css(settings.app_color)}</style>'
    html = html.replace("<title>Deputize<", f"<title>{escape(settings.app_name)}<", 1).replace("<head>", head, 1)
    logo = logo_source(settings)
    policy = _CONTENT_SECURITY_POLICY.format(nonce=nonce, logo=f" {logo}" if logo else "")
    return HTMLResponse(html, headers={"Content-Security-Policy": policy, "X-Frame-Options": "DENY"})


def _may_open_popup(settings: Settings, origin: str) -> bool:
    """The popup tells its opener of the user's connections, so the opener must be one of the host's pages."""
    allowed = (settings.public_url, settings.sign_in_url, *settings.cors_origins)
    is_plain = re.fullmatch(r"https?://[\w.:\[\]-]+", origin, re.ASCII) is not None
    return is_plain and any(url and cookies.is_same_origin(origin, url) for url in allowed)
