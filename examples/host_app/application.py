"""Puts the routes together, behind the protections that every page needs."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.staticfiles import StaticFiles

from deputize_client import ApiError, DeputizeError

from . import account, chat, sign_in
from .deps import Host, templates


def create_app(host: Host) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.host = host
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for router in (sign_in.router, chat.router, account.router):
        app.include_router(router)

    @app.middleware("http")
    async def protect(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        # Against CSRF: a browser names the origin of the page that sent a form, and no page can change that.
        if request.method not in ("GET", "HEAD") and request.headers.get("origin") != host.url:
            return error_page(request, 403, f"This form must be sent from {host.url}.")
        response = await call_next(request)
        response.headers["Content-Security-Policy"] = "default-src 'self'; frame-ancestors 'none'"
        response.headers["Cache-Control"] = "no-store"
        return response

    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: HTTPException) -> Response:
        response = error_page(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(DeputizeError)
    async def deputize_failed(request: Request, error: DeputizeError) -> Response:
        return error_page(request, error.status if isinstance(error, ApiError) else 502, error.detail)

    return app


def error_page(request: Request, status: int, detail: str) -> Response:
    return templates.TemplateResponse(request, "error.html", {"detail": detail}, status)
