from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any, Generic, TypeVar

from deputize_client._async.transport import AsyncTransport
from deputize_client._request import Request
from deputize_client._response import M

T = TypeVar("T")


class AsyncPager(Generic[T, M]):
    """A list. Iterating over it gives every item, and fetches each page when it is reached."""

    def __init__(self, transport: AsyncTransport, request: Request, shape: type[M]) -> None:
        self._transport, self._request, self._shape = transport, request, shape

    async def __aiter__(self) -> AsyncIterator[T]:
        page: Any
        async for page in self.pages():
            for item in page.data:
                yield item

    async def all(self) -> list[T]:
        return [item async for item in self]

    async def page(self) -> M:
        """One page, with its `data` and `next_cursor`."""
        return await self._transport.fetch(self._request, self._shape)

    async def pages(self) -> AsyncIterator[M]:
        request = self._request
        while True:
            page: Any = await self._transport.fetch(request, self._shape)
            yield page
            # The billing feed has a cursor even when it has run dry.
            if page.next_cursor is None or not getattr(page, "has_more", True):
                return
            request = replace(request, query=request.query | {"cursor": page.next_cursor})
