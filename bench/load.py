"""Generates closed-loop load. It uses only the standard library, so that a peer's environment can import it."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")
Operation = Callable[[int], Awaitable[object]]
"""Makes one call or run, which the given number makes unique, and checks the reply."""

_TIMEOUT_SECONDS = 90
_numbers = itertools.count()


class WrongReply(Exception):
    """A reply was not what was expected, which invalidates the measurement."""


def expect(actual: object, expected: object, what: str) -> None:
    if actual != expected:
        raise WrongReply(f"{what}: expected {expected!r:.500}, got {actual!r:.500}")


@dataclass(frozen=True)
class LoadWindow:
    """One measurement window: its duration, and the latency of each operation in it, in seconds."""

    seconds: float
    latencies: list[float]

    @property
    def rate(self) -> float:
        return len(self.latencies) / self.seconds


async def run_window(operation: Operation, seconds: float, concurrency: int) -> LoadWindow:
    """Keeps starting operations for `seconds`. The window lasts until the last of them has ended."""
    latencies: list[float] = []
    window_start = time.perf_counter()

    async def worker() -> None:
        while (began := time.perf_counter()) < window_start + seconds or not latencies:
            await operation(next(_numbers))
            latencies.append(time.perf_counter() - began)

    async with asyncio.timeout(seconds + _TIMEOUT_SECONDS):
        await gather_or_cancel(*(worker() for _ in range(concurrency)))
    return LoadWindow(time.perf_counter() - window_start, latencies)


async def run_for_each(operation: Operation, numbers: Iterable[int], concurrency: int = 16) -> None:
    """Runs the operation once for each number."""
    remaining = iter(numbers)

    async def worker() -> None:
        for number in remaining:
            await operation(number)

    await gather_or_cancel(*(worker() for _ in range(concurrency)))


async def gather_or_cancel(*jobs: Awaitable[T]) -> list[T]:
    """Like `asyncio.gather`, but the first failure cancels the other jobs."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
