import asyncio
import inspect
import json
import re
from collections import deque
from contextlib import suppress

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse

from tests.providers import anthropic, bedrock, google, openai_chat, openai_responses, sdk_types
from tests.providers.requests import InvalidRequest, Request, check
from tests.providers.steps import Fail, Sloppy, Turn, Usage
from tests.support.http import serving

KEY = "local-model-key-5f1c9a"
MODELS = {
    "anthropic": "anthropic:claude-sonnet-4-6",
    "openai": "openai:gpt-5.4",
    "openai-chat": "openai-chat:local-model",
    "google": "google:gemini-3.8-flash",
}
"""A name for each provider. The server answers to any name. Only the `openai-chat` one here has no price."""

_VERTEX = "(/projects/[^/]+/locations/[^/]+)?/publishers"
_ROUTES = (
    (r"/v1/messages", "anthropic", anthropic),
    (r"(/openai)?/v1/responses", "openai", openai_responses),
    (r"/v1/chat/completions", "openai-chat", openai_chat),
    (r"/v1beta/models/(?P<model>[^/]+):streamGenerateContent", "google", google),
    (rf"/v1beta1{_VERTEX}/google/models/(?P<model>[^/]+):streamGenerateContent", "google", google),
    (rf"/v1{_VERTEX}/anthropic/models/(?P<model>[^/]+):streamRawPredict", "anthropic", anthropic),
    (r"/model/(?P<model>.+)/converse-stream", "bedrock", bedrock),
)


class ModelServer:
    """Answers with the queued steps, then with `respond(request)`, which may be async, and otherwise with 400."""

    def __init__(self, keys=(KEY,), aws_secrets=None, check_types=False):
        """`check_types` holds each request and reply against the SDK's own types, which is slow."""
        self.keys, self.aws_secrets, self.check_types = set(keys), aws_secrets or {}, check_types
        self.url = None
        self.respond = None
        self.requests = []
        self.counted = Usage(0, 0, 0, 0)
        """The sum over replies that were sent to their end."""
        self._steps = deque()
        self._arrived = asyncio.Condition()

    async def __aenter__(self):
        self._serving = serving(self)
        self.url = await self._serving.__aenter__()
        return self

    async def __aexit__(self, *exception):
        await self._serving.__aexit__(*exception)

    @property
    def environ(self):
        return {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "GOOGLE_API_KEY": KEY,
            "GOOGLE_GEMINI_BASE_URL": self.url,
        }

    def script(self, *steps):
        self._steps.extend(steps)

    def reset(self):
        """Lets tests share one server."""
        self._steps.clear()
        self.respond, self.requests, self.counted = None, [], Usage(0, 0, 0, 0)

    async def received(self, count, timeout=60):
        """Waits until `count` requests have arrived in all, and returns that one."""
        async with asyncio.timeout(timeout), self._arrived:
            await self._arrived.wait_for(lambda: len(self.requests) >= count)
        return self.requests[count - 1]

    async def __call__(self, scope, receive, send):
        routes = [(match, *rest) for path, *rest in _ROUTES if (match := re.fullmatch(path, scope["path"]))]
        if not routes:
            return await JSONResponse({"error": {"message": "Not found."}}, 404)(scope, receive, send)
        [(match, provider, api)] = routes
        http = HttpRequest(scope, receive)
        try:
            body = json.loads(await http.body())
        except ClientDisconnect:
            return None
        request = Request(provider, match.groupdict().get("model") or body["model"], body, dict(http.headers))
        request.path, request.key = scope["raw_path"].decode(), _key_in(request.headers)
        request.key = (
            bedrock.signer_of(request.path, request.headers, await http.body(), self.aws_secrets) or request.key
        )
        step = await self._take_step(request, api)
        if isinstance(step, Fail):
            headers = {} if step.retry_after is None else {"retry-after": f"{step.retry_after:g}"}
            body = step.body or api.error(step.status, step.message)
            return await JSONResponse(body, step.status, headers)(scope, receive, send)
        if isinstance(step, Sloppy):
            return await _send_sloppy(step, receive, send)
        return await self._stream(request, api, Turn.of(step), receive, send)

    async def _take_step(self, request, api):
        try:
            api.read(request)
            check(request)
            if self.check_types:
                sdk_types.check_request(request)
        except (InvalidRequest, AssertionError) as refusal:
            request.refusal = str(refusal)
        async with self._arrived:
            self.requests.append(request)
            self._arrived.notify_all()
        needs_none = request.provider == "openai-chat" and request.key in ("", "none")
        if not (needs_none or request.key in self.keys or request.key in self.aws_secrets):
            return Fail(401, message="The API key is not valid.")
        if request.refusal:
            return Fail(400, message=request.refusal)
        if self._steps:
            return self._steps.popleft()
        if self.respond is None:
            return Fail(400, message="The model server's script has no step left.")
        step = self.respond(request)
        return await step if inspect.isawaitable(step) else step

    async def _stream(self, request, api, turn, receive, send):
        async def write(data, more=True):
            await send({"type": "http.response.body", "body": data, "more_body": more})

        events = list(api.stream(request, turn))
        for event in events if self.check_types else ():
            sdk_types.check_event(request.provider, event)
        if turn.cut == "overloaded":
            events.append(api.overloaded())
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        if turn.hold:
            first = next((index + 1 - turn.hold_early for index, event in enumerate(events) if event.is_content), 0)
            await write(b"".join(event.encode() for event in events[:first]))
            events = events[first:]
            if not await _released(turn.hold, receive):
                return
        if turn.usage and not turn.cut:
            self.counted = Usage(*map(sum, zip(self.counted, turn.usage, strict=True)))
        # Returning with the body unfinished makes the server close the socket.
        await write(b"".join(event.encode() for event in events), more=turn.cut == "drop")


async def _send_sloppy(step, receive, send):
    headers = [
        (name.encode(), value.encode()) for name, value in {"content-type": step.content_type, **step.headers}.items()
    ]
    await send({"type": "http.response.start", "status": step.status, "headers": headers})
    for _ in range(step.keep_alives):
        await send({"type": "http.response.body", "body": step.keep_alive.encode(), "more_body": True})
        with suppress(TimeoutError):
            return await asyncio.wait_for(receive(), 0.02)  # The client has left.
    body = step.body if isinstance(step.body, bytes) else step.body.encode()
    return await send({"type": "http.response.body", "body": body, "more_body": step.drop})


def _key_in(headers):
    names = ("x-api-key", "x-goog-api-key", "api-key", "authorization")
    return next(filter(None, map(headers.get, names)), "").removeprefix("Bearer ")


async def _released(hold, receive):
    """False when the client left first."""
    released, left = asyncio.create_task(hold.wait()), asyncio.create_task(receive())
    try:
        await asyncio.wait([released, left], return_when=asyncio.FIRST_COMPLETED)
        return not left.done()
    finally:
        released.cancel()
        left.cancel()
