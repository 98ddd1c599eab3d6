"""Closed-loop load. It needs only the standard library, so that a peer can run it in its own environment."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
Operation = Callable[[int], Awaitable[object]]
"""Does one piece of work, made unique by its number, and checks the reply."""

_PATIENCE_SECONDS = 90
_numbers = itertools.count()


class WrongReply(Exception):
    """No figure stands after one."""


def expect(seen: object, wanted: object, what: str) -> None:
    if seen != wanted:
        raise WrongReply(f"{what}: expected {wanted!r:.500}, got {seen!r:.500}")


@dataclass(frozen=True)
class Window:
    seconds: float
    latencies: list[float]

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds


async def drive(operation: Operation, seconds: float, at_once: int) -> Window:
    """Starts operations for `seconds`. The window lasts until the last of them has ended."""
    latencies: list[float] = []
    opened = time.perf_counter()

    async def caller() -> None:
        while (began := time.perf_counter()) < opened + seconds or not latencies:
            await operation(next(_numbers))
            latencies.append(time.perf_counter() - began)

    async with asyncio.timeout(seconds + _PATIENCE_SECONDS):
        await together(*(caller() for _ in range(at_once)))
    return Window(time.perf_counter() - opened, latencies)


async def each(operation: Operation, numbers: Iterable[int], at_once: int = 16) -> None:
    remaining = iter(numbers)

    async def caller() -> None:
        for number in remaining:
            await operation(number)

    await together(*(caller() for _ in range(at_once)))


async def together(*jobs: Awaitable[T]) -> list[T]:
    """The first failure stops the rest, and is raised as it is."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
