"""Fetches OpenAPI documents, has a child process read them, and keeps one copy for all of a server's users."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import httpx2
import structlog
from cachetools import LRUCache

from app.core.api_config import STORED_PREFIX, document_bytes, is_url
from app.core.errors import DeputizeError, Invalid, UpstreamFailed
from app.core.jsontext import Json
from app.core.masking import hiding_url_keys
from app.core.outbound import Outbound, ReplyTooLarge
from app.core.process_pool import ProcessPool
from app.core.settings import Settings
from app.upstream.messages import DocumentSource
from app.upstream.rest.compiling import Document, compile_document
from app.upstream.transports.http_status import redirect_location

log = structlog.get_logger()

_FETCH_SECONDS = 60
_MAX_REDIRECTS = 5
_ACCEPT = "application/json, application/yaml, */*;q=0.8"


@dataclass(frozen=True)
class _Copy:
    document: Document
    digest: bytes
    etag: str | None
    checked_at: float


class ApiDocuments:
    """Its methods raise a `DeputizeError` that says why a document cannot be had."""

    def __init__(
        self,
        outbound: Outbound,
        settings: Settings,
        processes: ProcessPool | None = None,
        read_stored: Callable[[str], Awaitable[bytes]] | None = None,
    ) -> None:
        """Without `processes`, as on the command line, documents are read in this process."""
        self._outbound, self._processes, self._read_stored = outbound, processes, read_stored
        self._max_bytes, room = settings.max_openapi_bytes, settings.max_openapi_memory_bytes
        self._max_age_seconds = settings.relist_seconds
        self._limits: Json = {"max_operations": settings.max_tools, "max_bytes": settings.max_tool_definition_bytes}
        self._copies: LRUCache[DocumentSource, _Copy] = LRUCache(room, lambda copy: min(copy.document.size, room))
        self._loading: dict[DocumentSource, asyncio.Task[_Copy]] = {}

    async def get(self, source: DocumentSource) -> Document:
        """The copy in memory, however old."""
        return (self._copies.get(source) or await self._load_shared(source)).document

    async def recent(self, source: DocumentSource) -> Document:
        """Checks an old copy against its source. If that fails, the copy is kept for another period."""
        held = self._copies.get(source)
        if held is None or monotonic() - held.checked_at <= self._max_age_seconds:
            return await self.get(source)
        self._copies[source] = _Copy(held.document, held.digest, held.etag, monotonic())
        try:
            return (await self._load_shared(source)).document
        except DeputizeError as error:
            log.warning("openapi document not refreshed", server=source.name, code=error.code)
            return held.document

    async def refresh(self, source: DocumentSource, *, may_join: bool = False) -> Document:
        """The document as its source has it now. With `may_join`, a load that has already begun will do."""
        if not may_join and (earlier := self._loading.get(source)):
            await asyncio.wait([earlier])
        return (await self._load_shared(source)).document

    async def aclose(self) -> None:
        for task in self._loading.values():
            task.cancel()
        await asyncio.gather(*self._loading.values(), return_exceptions=True)

    async def _load_shared(self, source: DocumentSource) -> _Copy:
        """Callers share one load, which goes on if they stop waiting."""
        if (task := self._loading.get(source)) is None:
            task = self._loading[source] = asyncio.create_task(self._load_and_keep(source))
            task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        return await asyncio.shield(task)

    async def _load_and_keep(self, source: DocumentSource) -> _Copy:
        try:
            copy = self._copies[source] = await self._load(source, self._copies.get(source))
            return copy
        finally:
            del self._loading[source]

    async def _load(self, source: DocumentSource, held: _Copy | None) -> _Copy:
        url = str(source.openapi).strip() if is_url(source.openapi) else None
        raw: bytes | None
        if url is None:
            raw, etag = await self._read_local(source), None
        else:
            with hiding_url_keys(url):
                raw, etag, url = await self._fetch(url, held, is_teams_own=source.team_id is not None)
        if raw is None:
            assert held is not None
            return _Copy(held.document, held.digest, held.etag, monotonic())
        digest = await asyncio.to_thread(lambda: hashlib.sha256(raw).digest())
        options: Json = {"patterns": source.operations, "source_url": url, "credential_names": source.credential_names}
        if held is not None and held.digest == digest:
            document = held.document
        elif self._processes is None:
            document = compile_document(raw, options | self._limits)
        else:
            document = await self._processes.run(source.team_id, compile_document, raw, options | self._limits)
        return _Copy(document, digest, etag, monotonic())

    async def _read_local(self, source: DocumentSource) -> bytes:
        openapi = source.openapi
        if isinstance(openapi, Path):
            try:
                raw = await asyncio.to_thread(_read_start, openapi, self._max_bytes + 1)
            except OSError as error:
                detail = f"The file of the OpenAPI document cannot be read: {error.strerror}. Check `openapi`."
                raise Invalid("openapi_unavailable", detail) from None
        elif isinstance(openapi, str) and openapi.startswith(STORED_PREFIX) and source.server_id and self._read_stored:
            raw = await self._read_stored(source.server_id)
        else:
            raw = document_bytes(openapi)
        if len(raw) > self._max_bytes:
            raise self._too_large()
        return raw

    async def _fetch(self, url: str, held: _Copy | None, *, is_teams_own: bool) -> tuple[bytes | None, str | None, str]:
        """The bytes, or None if `held` is current, with their ETag and final URL. No credential is sent."""
        outbound = self._outbound.for_api(is_teams_own=is_teams_own)
        headers = {"accept": _ACCEPT, "accept-encoding": "gzip, deflate"}
        headers |= {"if-none-match": held.etag} if held and held.etag else {}
        try:
            async with asyncio.timeout(_FETCH_SECONDS):
                outbound.check_url(url)
                at: httpx2.URL | None = httpx2.URL(url)
                for _ in range(_MAX_REDIRECTS):
                    assert at is not None
                    outbound.check_url(at)
                    reply = await outbound.transport.send("GET", at, headers, connect_timeout=10)
                    async with aclosing(reply):
                        if reply.status_code == 200:
                            return await reply.read(self._max_bytes), reply.headers.get("etag"), str(at)
                    if reply.status_code == 304 and held:
                        return None, None, str(at)
                    if not (300 <= reply.status_code < 400 and (at := redirect_location(at, reply.headers))):
                        raise _unavailable(f"its server answered HTTP {reply.status_code}")
        except ReplyTooLarge:
            raise self._too_large() from None
        except (TimeoutError, httpx2.TimeoutException):
            raise _unavailable("its server did not answer in time") from None
        except httpx2.ConnectError as error:
            raise _unavailable(f"its server could not be reached: {error}") from None
        except httpx2.RequestError:
            raise _unavailable("the connection broke") from None
        raise _unavailable("it redirects without end")

    def _too_large(self) -> Invalid:
        limit = f"{self._max_bytes:,} bytes (DEPUTIZE_MAX_OPENAPI_BYTES)"
        return Invalid("openapi_too_large", f"The OpenAPI document is over {limit}. Give a smaller one.")


def _read_start(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _unavailable(why: str) -> UpstreamFailed:
    fix = "Check its URL, which must need no sign-in, or give the document itself."
    return UpstreamFailed("openapi_unavailable", f"The OpenAPI document could not be fetched: {why}. {fix}")
