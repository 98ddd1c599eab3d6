"""A small REST API that serves its own OpenAPI document, and records what it is sent."""

import inspect
import json
import secrets
from contextlib import asynccontextmanager

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from tests.support.http import bind_loopback, serving, url_of

_NAME = {"name": "name", "in": "path", "required": True, "schema": {"type": "string"}}
_PAGE = {"name": "page", "in": "query", "schema": {"type": "integer"}}
_TEXT = {"content": {"application/json": {"schema": {"type": "object", "properties": {"text": {"type": "string"}}}}}}


def notes_document(url):
    return {
        "openapi": "3.0.3",
        "info": {"title": "Notes", "version": "1"},
        "servers": [{"url": url}],
        "paths": {
            "/notes": {
                "get": {"operationId": "list_notes", "tags": ["notes"], "parameters": [_PAGE]},
                "post": {"operationId": "write_note", "tags": ["notes"], "requestBody": _TEXT},
            },
            "/notes/{name}": {
                "parameters": [_NAME],
                "get": {"operationId": "read_note", "tags": ["notes"]},
                "head": {"operationId": "has_note", "tags": ["notes"]},
            },
            "/me": {"get": {"operationId": "whoami", "tags": ["account"]}},
        },
    }


class NotesApi:
    """`answers` are given in turn, and then an empty object. `guard` may answer first, as with a 401."""

    def __init__(self, origin):
        self.origin, self.url, self.openapi = origin, f"{origin}/rest/3", f"{origin}/openapi.json"
        self.document = notes_document(self.url)
        self.requests, self.token_requests, self.answers = [], [], []
        self.fetches, self.files = 0, {}
        self.guard = lambda request: None

    def secure(self, **schemes):
        """Every operation then needs all of these."""
        self.document["components"] = {"securitySchemes": schemes}
        self.document["security"] = [{name: [] for name in schemes}]

    async def __call__(self, scope, receive, send):
        request = Request(scope, receive)
        request.content = await request.body()
        await (await self._answer(request))(scope, receive, send)

    async def _answer(self, request):
        path = request.url.path
        if path in ("/openapi.json", "/spec") and request.method == "GET":
            self.fetches += 1
            return Response(json.dumps(self.document)) if self.document else Response(status_code=503)
        if path in self.files:
            return Response(self.files[path])
        if path == "/token":
            self.token_requests.append(request)
            return JSONResponse({"access_token": f"token-number-{len(self.token_requests)}", "token_type": "Bearer"})
        if not path.startswith("/rest/"):
            return Response(status_code=404)
        self.requests.append(request)
        answer = self.guard(request) or (self.answers.pop(0) if self.answers else JSONResponse({}))
        return await answer() if inspect.iscoroutinefunction(answer) else answer


@asynccontextmanager
async def notes_api():
    listener = bind_loopback()
    api = NotesApi(url_of(listener))
    async with serving(api, listener):
        yield api


async def list_api(admin, api, **fields):
    return await admin.post("/v1/servers", {"name": f"api-{secrets.token_hex(4)}", "openapi": api.openapi, **fields})


async def connect(user, server, **fields):
    return await user.post("/v1/connections", {"name": "notes", "server": server["name"], **fields})


def text_of(call):
    return "\n".join(block.get("text", "") for block in call["result"]["content"])
