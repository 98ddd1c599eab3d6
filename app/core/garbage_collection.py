"""Keeps the garbage collector's pauses short. A collection stops the event loop while it visits each object."""

import ctypes
import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_YOUNG_OBJECTS = 10_000
"""A busy process has more than the default 700 at all times."""
_YOUNG_PER_MIDDLE, _MIDDLE_PER_FULL, _NEVER = 3, 30, 2**30
_MODULES_WORTH_FREEZING = 200
"""A freeze also keeps any cycles among the objects that are in use then, so it must be rare."""
_MANY_STREAMS = 200


@contextmanager
def freezing_imports() -> Iterator[None]:
    """Imported objects are never freed, so collections skip those of this block, and of any large import after it."""
    gc.disable()
    yield
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS, _YOUNG_PER_MIDDLE, _MIDDLE_PER_FULL)
    gc.callbacks.append(_FreezeAfterImports())
    gc.enable()


class _FreezeAfterImports:
    """A provider's SDK would add 100 ms to each full collection."""

    def __init__(self) -> None:
        self._modules = len(sys.modules)

    def __call__(self, phase: str, _: object) -> None:
        if phase == "stop" and len(sys.modules) > self._modules + _MODULES_WORTH_FREEZING:
            self._modules = len(sys.modules)
            gc.freeze()


def release_startup_memory() -> None:
    """Frees what migrations left behind. glibc keeps freed memory until it is asked to return it."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


@contextmanager
def postponing_full_collections(count_streams: Callable[[], int]) -> Iterator[None]:
    """While many streams are open, a full collection waits until the heap has doubled since the last one.

    A thousand open streams add 200 ms to it, and a closed one leaves it nothing to free. Python counts the objects that
    have grown old, even those freed since, so it would start one whenever a quarter of the readers had reconnected.
    """
    young, middle, full = gc.get_threshold()
    blocks = sys.getallocatedblocks()

    def after_collection(phase: str, info: dict[str, Any]) -> None:
        nonlocal blocks
        if phase == "stop" and info["generation"] == 2:
            blocks = sys.getallocatedblocks()
        elif phase == "stop" and info["generation"] == 1:  # Only this one makes a full collection due.
            waits = count_streams() > _MANY_STREAMS and sys.getallocatedblocks() < 2 * blocks
            gc.set_threshold(young, middle, _NEVER if waits else full)

    gc.callbacks.append(after_collection)
    try:
        yield
    finally:
        gc.callbacks.remove(after_collection)
        gc.set_threshold(young, middle, full)
