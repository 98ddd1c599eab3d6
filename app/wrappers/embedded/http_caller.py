"""`HttpCaller`, which calls tools through the REST API, and the errors that it raises."""

import asyncio
import json
import os
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, Self

import httpx

from app.wrappers.embedded.results import decode


class CallError(Exception):
    """A call gave no result. `call` is the service's record of it, if there is one."""

    def __init__(
        self,
        code: str,
        detail: str,
        call: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(code, detail, call)
        self.code, self.detail, self.call = code, detail, call or {}
        self.call_id: str | None = self.call.get("id")
        self.approval_id: str | None = self.call.get("approval_id")

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"


class CallDenied(CallError):
    """A rule or a person refused the call."""


class CallFailed(CallError):
    """The call could not be made or was cancelled, or the tool reported an error."""


class CallUnknown(CallError):
    """The tool may have run. Find out before you call it again."""


class CallWaiting(CallError):
    """The call waits for a person, and runs once they act. See `HttpCaller.resume`."""


class HttpCaller:
    """Calls tools through a Deputize service, under its rules, meter and ledger.

    Args:
        url: The service. Default: DEPUTIZE_URL, or else http://127.0.0.1:8700.
        api_key: A key or token with the `tools` scope. Default: DEPUTIZE_API_KEY.
        user: Whom a service key acts for. Default: DEPUTIZE_USER.
        wait_seconds: How long a call waits for a person before `CallWaiting`.
        on_wait: Is given the call's record whenever it starts to wait for a person.
        retry_seconds: How long to keep trying a service that is down or busy.
        connections: This user's names for servers, where they differ from `SERVER`.
        client: A client to share. Closing the caller leaves it open.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        user: str | None = None,
        wait_seconds: float = 0,
        on_wait: Callable[[dict[str, Any]], object] | None = None,
        retry_seconds: float = 30,
        connections: Mapping[str, str] | None = None,
        client: httpx.AsyncClient | None = None,
    ) -> None:
        url = url or os.environ.get("DEPUTIZE_URL") or "http://127.0.0.1:8700"
        if api_key is None:
            api_key = os.environ.get("DEPUTIZE_API_KEY", "")
        if user is None:
            user = os.environ.get("DEPUTIZE_USER") or None
        if not url.startswith(("http://", "https://")):
            raise ValueError("The service's URL must start with http:// or https://.")
        if not (key := api_key.strip()) or not key.isprintable():
            raise ValueError("Pass a valid api_key, or set DEPUTIZE_API_KEY.")
        if user is not None and not (user.strip() and user.isprintable()):
            raise ValueError("The user's id is empty or holds a control character.")
        self._headers = {b"Authorization": f"Bearer {key}".encode()}
        if user is not None:
            self._headers[b"Deputize-User"] = user.strip().encode()
        self._url = url.rstrip("/") + "/v1/calls"
        self._wait_seconds, self._retry_seconds = wait_seconds, retry_seconds
        self._on_wait, self._connections = on_wait, connections or {}
        # A proxy from the environment must not see the key of a local service.
        is_local = httpx.URL(url).host in ("127.0.0.1", "localhost", "::1")
        self._client = client or httpx.AsyncClient(trust_env=not is_local)
        self._owns_client = client is None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        if self._owns_client:
            await self._client.aclose()

    async def call(
        self,
        server: str,
        tool: str,
        arguments: dict[str, Any],
    ) -> Any:
        """Returns the decoded result, or raises a `CallError`."""
        return decode(await self.call_raw(server, tool, arguments))

    async def call_raw(
        self,
        server: str,
        tool: str,
        arguments: dict[str, Any],
    ) -> dict[str, Any]:
        """Returns the MCP result as the server sent it."""
        name = f"{self._connections.get(server, server)}.{tool}"
        body = json.dumps({"tool": name, "arguments": arguments}, allow_nan=False)
        # Every attempt has the same key, so the service makes one call of them.
        headers = {
            b"Content-Type": b"application/json",
            b"Idempotency-Key": uuid.uuid4().hex.encode(),
        }
        request = self._request("POST", "", headers, body)
        return await self._outcome(await self._send(request, None))

    async def resume(self, call_id: str) -> Any:
        """Waits again for a call that was made earlier, and decodes its result."""
        if not call_id.replace("_", "").isalnum():
            raise ValueError("That is not the id of a call.")
        return decode(await self._outcome(await self._read({"id": call_id})))

    async def _outcome(self, call: dict[str, Any]) -> dict[str, Any]:
        began, announced = time.monotonic(), None
        while (status := call["status"]).startswith(("queued", "running", "awaiting")):
            if status.startswith("awaiting"):
                if self._on_wait and announced != call["waiting_on"]:
                    announced = call["waiting_on"]
                    self._on_wait(call)
                waited = time.monotonic() - began
                if waited >= self._wait_seconds:
                    raise CallWaiting(status, f"{call['id']} waits for a person.", call)
                pause = min(0.1 + waited / 10, 2, self._wait_seconds - waited)
                await asyncio.sleep(pause)
            call = await self._read(call)
        result: dict[str, Any] = call["result"] or {}
        if status == "succeeded":
            return result
        error = call["error"] or {"code": status, "detail": f"The call is {status}."}
        detail = error["detail"]
        if result.get("isError") and (said := decode(result)):
            detail = f"The tool reported an error: {str(said)[:2000]}"
        kinds = {"denied": CallDenied, "failed": CallFailed, "cancelled": CallFailed}
        raise kinds.get(status, CallUnknown)(error["code"], detail, call)

    async def _read(self, call: dict[str, Any]) -> dict[str, Any]:
        request = self._request("GET", f"/{call['id']}?wait=30", {}, None)
        return await self._send(request, call)

    def _request(
        self,
        method: str,
        path: str,
        headers: dict[bytes, bytes],
        body: str | None,
    ) -> httpx.Request:
        return self._client.build_request(
            method,
            self._url + path,
            headers=self._headers | headers,
            content=body,
            timeout=httpx.Timeout(300, connect=10),
        )

    async def _send(
        self,
        request: httpx.Request,
        call: dict[str, Any] | None,
    ) -> dict[str, Any]:
        may_have_run, pause = call is not None, 0.1
        deadline: float | None = None
        while True:
            code, status, asked = "unreachable", None, ""
            try:
                response = await self._client.send(request)
            except (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout):
                detail = f"Cannot reach {self._url}. Check that the service is up."
            except httpx.RequestError:
                detail, may_have_run = "The service stopped answering.", True
            else:
                status, reply = response.status_code, _json_object(response)
                if response.is_success and "waiting_on" in reply:
                    return reply
                code = reply.get("code", "unexpected_reply")
                detail = reply.get("detail", f"{self._url} answered HTTP {status}.")
                asked = response.headers.get("Retry-After", "")
                may_have_run = may_have_run or not 300 <= status < 500
            deadline = deadline or time.monotonic() + self._retry_seconds
            pause = float(asked) if asked.isdecimal() else min(pause * 2, 5)
            may_pass = status is None or status == 429 or status >= 500
            if not may_pass or time.monotonic() + pause > deadline:
                if may_have_run:
                    raise CallUnknown(code, f"{detail} The tool may have run.", call)
                raise CallFailed(code, detail)
            await asyncio.sleep(pause)


def _json_object(response: httpx.Response) -> dict[str, Any]:
    try:
        reply = response.json()
    except ValueError:
        return {}
    return reply if isinstance(reply, dict) else {}
