"""Errors, as RFC 9457 problem documents."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict
from starlette.exceptions import HTTPException

from app.core import jsontext
from app.core.errors import DeputizeError

MEDIA_TYPE = "application/problem+json"


class ProblemDocument(BaseModel):
    """Every error. Match on `code`, and show `detail`. Some codes bring more fields."""

    model_config = ConfigDict(extra="allow")

    type: str
    title: str
    status: int
    code: str
    detail: str


def problem(status: int, code: str, detail: str, headers: Mapping[str, str] | None = None, **more: Any) -> JSONResponse:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "code": code, "detail": detail}
    return JSONResponse(jsontext.clean(more | body), status, headers, MEDIA_TYPE)


def from_error(error: DeputizeError) -> JSONResponse:
    headers = {"WWW-Authenticate": "Bearer"} if error.status == HTTPStatus.UNAUTHORIZED else {}
    if error.extra.get("retry_after") is not None:
        headers["Retry-After"] = str(round(error.extra["retry_after"]))
    return problem(error.status, error.code, error.detail, headers, **error.extra)


def install(app: FastAPI) -> None:
    @app.exception_handler(DeputizeError)
    async def on_deputize_error(_: Request, error: DeputizeError) -> JSONResponse:
        return from_error(error)

    @app.exception_handler(RequestValidationError)
    async def on_validation_error(_: Request, error: RequestValidationError) -> JSONResponse:
        # The values are left out, since they may be secrets.
        faults = [
            {
                "field": ".".join(map(str, fault["loc"][1:] or fault["loc"]))[:200],
                "message": fault["msg"].removeprefix("Value error, "),
            }
            for fault in error.errors()[:20]
        ]
        detail = "; ".join(f"`{fault['field']}`: {fault['message']}" for fault in faults)
        return problem(422, "invalid_request", f"Fix the request. {detail}.", errors=faults)

    @app.exception_handler(HTTPException)
    async def on_http_error(request: Request, error: HTTPException) -> JSONResponse:
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{error.detail}: {request.method} {request.url.path}. See /docs for the routes."
        return problem(error.status_code, code, detail, error.headers)
