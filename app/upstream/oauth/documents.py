"""Fetches metadata documents, and keeps a note of every attempt."""

import asyncio
import ssl
from collections.abc import Iterable
from contextlib import aclosing
from typing import Any

import httpx2
from pydantic import BaseModel

from app.core.outbound import Blocked, Outbound, ReplyTooLarge
from app.upstream.oauth.http import MAX_DOCUMENT_BYTES, json_object

_SECONDS = 8
_MOST_REDIRECTS = 4


class Attempt(BaseModel):
    url: str
    outcome: str
    passing: bool = False
    """Whether the same request may work later."""


class Documents:
    def __init__(self, outbound: Outbound) -> None:
        self._outbound = outbound
        self.attempts: list[Attempt] = []

    async def first(self, urls: Iterable[str], field: str) -> dict[str, Any] | None:
        """The first JSON object that has `field`. Whatever else comes back is a miss."""
        for url in dict.fromkeys(urls):
            document, outcome, passing = await self._fetch(url)
            if document is not None and not document.get(field):
                document, outcome = None, f"JSON with no {field}"
            # The query is left out, since it may be that of the user's URL.
            shown = "".join(filter(str.isprintable, url.partition("?")[0][:300]))
            self.attempts.append(Attempt(url=shown, outcome=outcome, passing=passing))
            if document is not None:
                return document
        return None

    def summary(self) -> str:
        return "We tried " + "; ".join(f"{attempt.url} ({attempt.outcome})" for attempt in self.attempts) + "."

    async def _fetch(self, url: str) -> tuple[dict[str, Any] | None, str, bool]:
        try:
            async with asyncio.timeout(_SECONDS), self._outbound.client() as client:
                return await _get(client, httpx2.URL(url))
        except Blocked as error:
            return None, error.detail.rstrip("."), False
        except (TimeoutError, httpx2.TimeoutException):
            return None, "no answer in time", True
        except ReplyTooLarge:
            return None, "too large", False
        except (httpx2.RequestError, ssl.SSLError):
            return None, "could not be reached", True
        except (httpx2.InvalidURL, ValueError):
            return None, "not a valid URL", False


async def _get(client: httpx2.AsyncClient, url: httpx2.URL) -> tuple[dict[str, Any] | None, str, bool]:
    for _ in range(_MOST_REDIRECTS):
        request = client.build_request(
            "GET", url, headers={"accept": "application/json"}, extensions={"max_reply_bytes": MAX_DOCUMENT_BYTES}
        )
        async with aclosing(await client.send(request, stream=True)) as reply:
            status = reply.status_code
            if reply.is_success and "event-stream" not in reply.headers.get("content-type", ""):
                document = json_object(await reply.aread())
                return document, "not JSON" if document is None else "found", False
            if not reply.has_redirect_location:
                return None, f"HTTP {status}", status in (408, 429, 502, 503, 504)
        moved = url.join(reply.headers["location"])
        # A document speaks for the origin that serves it. One behind a TLS proxy may name the wrong scheme.
        if moved.netloc != url.netloc:
            return None, "redirects to another origin", False
        url = moved.copy_with(scheme=url.scheme)
    return None, "redirects without end", False
