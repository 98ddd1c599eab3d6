"""Serves the built console."""

import asyncio
import gzip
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

from app.api.pages import page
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
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self' data: blob:; "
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

    app.mount("/assets", _Assets(directory=folder / "assets", check_dir=False))
    app.add_route("/", show, include_in_schema=False)
    for section in _SECTIONS:
        app.add_route(f"/{section}", show, include_in_schema=False)
        app.add_route(f"/{section}/{{rest:path}}", show, include_in_schema=False)


def is_built() -> bool:
    return (_BUILT / "index.html").is_file()


def _index(folder: Path, settings: Settings) -> Response:
    try:
        html = (folder / "index.html").read_text(encoding="utf-8")
    except FileNotFoundError:
        return page(
            f"{settings.app_name} is running, without its console",
            "The console was not built when Deputize was installed. It needs Node 20.19 or later, and npm.",
            "Install Node, and then install Deputize again. In a checkout, run `make console`.",
            f"The API and the terminal commands work without it. The API is described at {settings.public_url}/docs.",
        )
    # Dialogs add a style element, which the nonce admits. The base lets a proxy serve us under a path.
    nonce, base = secrets.token_urlsafe(16), urlsplit(settings.public_url).path
    head = f'<head><base href="{escape(base)}/"><meta name="style-nonce" content="{nonce}">'
    headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY.format(nonce=nonce), "X-Frame-Options": "DENY"}
    return HTMLResponse(html.replace("<head>", head, 1), headers=headers)
