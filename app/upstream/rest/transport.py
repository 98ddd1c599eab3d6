"""A REST API as a transport: it answers MCP requests from the API's document, and sends each call as HTTP."""

from contextlib import aclosing
from urllib.parse import quote, quote_plus, unquote_plus

import httpx2
from mcp_types.jsonrpc import METHOD_NOT_FOUND

from app.core import jsontext
from app.core.errors import DeputizeError
from app.core.jsontext import LARGE_BYTES, Json
from app.core.outbound import Blocked, Outbound, ProxyRefused, RawResponse, ReplyTooLarge
from app.core.tasks import sliced
from app.openapi.models import Operation
from app.openapi.requests import build_request
from app.upstream.large_replies import LargeReplies, Unreadable
from app.upstream.messages import (
    REST_DIALECT,
    Challenged,
    Lost,
    NotSent,
    OutOfDate,
    Refused,
    Replied,
    RequestOutcome,
    RestTarget,
    ServerInfo,
    UpstreamTarget,
    object_at,
    too_large,
)
from app.upstream.rest.compiling import Document, StoredOperation
from app.upstream.rest.documents import ApiDocuments
from app.upstream.rest.results import HTTP_META, Reply, hide, to_result
from app.upstream.transports.base import PendingRequest, Transport
from app.upstream.transports.http import DISCONNECTED, read_short_body
from app.upstream.transports.http_status import (
    credential_headers,
    is_from_api,
    maybe_from_proxy,
    quote_body,
    redirect_location,
    same_origin,
    unreachable,
)

_CONNECT_SECONDS = 10
_MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_OUTAGES = (408, 499, 502, 503, 504)
_MIN_SECRET_LENGTH = 8
"""Anything shorter may be ordinary data in a result."""
_CHANGED = OutOfDate(METHOD_NOT_FOUND, "The operation has changed in the API's document, or is gone. Nothing was sent.")


class RestTransport(Transport):
    """It holds no document and no socket, so one for each connection costs next to nothing."""

    name = "rest"

    def __init__(
        self, outbound: Outbound, target: UpstreamTarget, replies: LargeReplies, documents: ApiDocuments
    ) -> None:
        super().__init__(outbound.for_api(is_teams_own=_api_of(target).source.team_id is not None), target, replies)
        self._documents = documents

    async def open(self) -> ServerInfo | NotSent:
        """In place of a handshake. Nothing is sent to the API."""
        try:
            self.outbound.check_url(str(self.target.address))
            document = await self._documents.get(_api_of(self.target).source)
        except DeputizeError as error:
            return _not_sent(error)
        return ServerInfo(REST_DIALECT, document.title, document.version, {"tools": {}}, None)

    async def connect(self) -> None:
        return

    async def post(self, message: Json) -> None:
        return

    async def disconnect(self) -> None:
        return

    async def deliver(self, call: PendingRequest) -> None:
        try:
            call.settle(await self._answer(call))
        except DeputizeError as error:
            call.settle(DISCONNECTED if call.sent else _not_sent(error))

    async def _answer(self, call: PendingRequest) -> RequestOutcome:
        api, url, params = _api_of(call.target), str(call.target.address), call.request.params
        match call.request.method:
            case "tools/list":
                document = await self._documents.recent(api.source)
                tools = [each.load().tool() async for each in sliced(document.offered(url))]
                return Replied({"tools": tools})
            case "tools/call":
                document = await self._documents.get(api.source)
                stored = document.operations.get(params["name"])
                return await self._call(call, document, stored, object_at(params, "arguments"))
            case "ping":
                return await self._check_credentials(call, api)
        return Refused(METHOD_NOT_FOUND, "A REST API has only tools.")

    async def _check_credentials(self, call: PendingRequest, api: RestTarget) -> RequestOutcome:
        if api.check_operation is None:
            return Replied({})
        document = await self._documents.get(api.source)
        if fault := document.why_no_check(api.check_operation):
            return NotSent("blocked", fault)
        outcome = await self._call(call, document, document.operations[api.check_operation], {})
        if isinstance(outcome, Replied) and outcome.result.get("isError"):
            status = outcome.result["_meta"][HTTP_META]["status"]
            return Refused(status, f"The API answered `{api.check_operation}` with HTTP {status}.")
        return outcome

    async def _call(
        self, call: PendingRequest, document: Document, stored: StoredOperation | None, arguments: Json
    ) -> RequestOutcome:
        api, headers = _api_of(call.target), credential_headers(call.target)
        if stored is None or (base := document.base_of(stored, str(call.target.address))) is None:
            return _CHANGED
        operation = stored.load()
        # Another user's listing may have refreshed the document since this call was authorized.
        if call.request.tool_annotations not in (None, operation.tool()["annotations"]):
            return _CHANGED
        base, _, query = base.partition("?")
        fixed = [*filter(None, query.split("&")), *(f"{quote(name)}={quote(key, safe='')}" for name, key in api.query)]
        cookies = [pair.strip() for pair in headers.get("cookie", "").split(";")]
        names = [*headers, *(unquote_plus(pair.partition("=")[0]) for pair in (*fixed, *filter(None, cookies)))]
        request = build_request(operation, arguments, credential_names=names)
        own = {name.lower(): value for name, value in request.headers.items()}
        if "cookie" in own and "cookie" in headers:
            headers["cookie"] += f"; {own['cookie']}"
        headers = {"accept": "application/json, */*;q=0.8"} | own | headers | {"accept-encoding": "gzip, deflate"}
        if not request.body and operation.method in ("POST", "PUT", "PATCH"):
            headers["content-length"] = "0"
        try:
            url = _with_query(httpx2.URL(request.url(base)), fixed)
        except httpx2.InvalidURL:
            return NotSent("blocked", "The call was not sent: its URL would be too long. Give shorter arguments.")
        try:
            for redirects_left in reversed(range(_MAX_REDIRECTS + 1)):
                response = await self.outbound.transport.send(
                    operation.method,
                    url,
                    headers,
                    request.body or b"",
                    connect_timeout=_CONNECT_SECONDS,
                    on_send=call.mark_sent,
                )
                async with aclosing(response):
                    location = redirect_location(url, response.headers) if response.status_code in _REDIRECTS else None
                    # Only a read is sent again, and only to the origin that the credentials are for.
                    if not (operation.is_read and redirects_left and location and same_origin(url, location)):
                        return await self._read(call, operation, url, response, _secrets(api, fixed))
                url = _with_query(location.copy_with(userinfo=b"", fragment=None), fixed)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            return unreachable(url, str(error), by_proxy=isinstance(error, ProxyRefused))
        except ReplyTooLarge:
            return too_large(self.max_reply_bytes)
        except httpx2.RequestError:
            if not call.sent:
                return NotSent("blocked", "The call was not sent: it holds a character that HTTP forbids.")
        return DISCONNECTED

    async def _read(
        self, call: PendingRequest, operation: Operation, url: httpx2.URL, response: RawResponse, secrets: list[str]
    ) -> RequestOutcome:
        status, headers = response.status_code, response.headers
        if response.forwarder and (status == 403 or status >= 500) and not is_from_api(response):
            return maybe_from_proxy(status, response.forwarder.variable)
        if challenged := _challenge(response):
            return challenged
        if status in _OUTAGES or (status >= 500 and not operation.is_read):
            said = quote_body(headers, await read_short_body(response), call.target)
            return Lost("server_error", hide(f"The API answered HTTP {status}{said}", secrets), status)
        if status in (302, 303) and not operation.is_read:  # Both are also sent after a write has been done.
            location = hide(headers.get("location", "no address"), secrets)[:500]
            return Lost("bad_reply", f"The API answered with a redirect (HTTP {status}) to {location}.")
        body = await response.read(self.max_reply_bytes, on_large=call.make_room)
        reply = Reply(operation.method, str(url.copy_with(query=None)), status, headers, body)
        arguments = {each.name: each.argument for each in operation.parameters if each.location == "query"}
        if len(body) <= LARGE_BYTES:
            return Replied(to_result(reply, secrets, arguments))
        try:
            with call.timer_paused():
                return Replied(await self.replies.compute(call.target.user_id, to_result, reply, secrets, arguments))
        except Unreadable as error:
            return error.outcome


def _api_of(target: UpstreamTarget) -> RestTarget:
    assert target.api is not None
    return target.api


def _not_sent(error: DeputizeError) -> NotSent:
    if error.code == "invalid_arguments":
        return NotSent("blocked", f"The call was not sent: {error.detail}")
    return NotSent("blocked" if isinstance(error, Blocked) else "no_document", error.detail)


def _with_query(url: httpx2.URL, fixed: list[str]) -> httpx2.URL:
    """`fixed` are encoded pairs, which replace any of the same names."""
    if not fixed:
        return url
    names = {pair.partition("=")[0] for pair in fixed}
    others = [pair for pair in url.query.decode().split("&") if pair and pair.partition("=")[0] not in names]
    return url.copy_with(query="&".join([*others, *fixed]).encode())


def _challenge(response: RawResponse) -> Challenged | None:
    """Only the header counts. A body may speak of a token that the operation itself was given."""
    status, headers = response.status_code, response.headers
    challenge = headers.get("www-authenticate") or headers.get("x-amzn-remapped-www-authenticate")
    said = (challenge or "").lower()
    if status == 401 or (status == 403 and "insufficient_scope" in said):
        return Challenged(status, challenge)
    return Challenged(401, challenge) if status in (400, 403) and "invalid_token" in said else None


def _secrets(api: RestTarget, fixed_query: list[str]) -> list[str]:
    """What no result may show, longest first. Paging links repeat the query, keys and all."""
    keys = [key for key in api.secrets if len(key) >= _MIN_SECRET_LENGTH]
    forms = {form for key in keys for form in (key, quote(key, safe=""), quote_plus(key), jsontext.dumps(key)[1:-1])}
    forms |= {pair for pair in fixed_query if pair.partition("=")[2] not in forms and len(pair) >= _MIN_SECRET_LENGTH}
    return sorted(forms, key=len, reverse=True)
