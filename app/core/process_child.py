"""The program that each child of `process_pool` runs. It reads pickled requests, and writes a reply to each."""

import ctypes
import gc
import os
import pickle
import resource
import select
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader
from typing import cast

LENGTH_BYTES = 8
OUT_OF_MEMORY = 3

_IDLE_SECONDS = 120
_PR_SET_PDEATHSIG = 1


def _serve() -> None:
    requests, replies = cast(BufferedReader, sys.stdin.buffer), sys.stdout.buffer
    sys.stdout = sys.stderr
    while select.select([requests], [], [], _IDLE_SECONDS)[0] and requests.peek(1):
        reply = _run(*pickle.load(requests))
        replies.write(len(reply).to_bytes(LENGTH_BYTES))
        replies.write(reply)
        replies.flush()
        gc.collect(0)


def _run(seconds: float, function: Callable[..., object], arguments: tuple[object, ...]) -> bytes:
    # The signal has no handler, so it ends the process even inside native code.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return pickle.dumps((True, function(*arguments)))
    except MemoryError:
        raise
    except Exception as error:  # noqa: BLE001 (the parent raises it)
        error.add_note("".join(traceback.format_tb(error.__traceback__, limit=-10)))
        return pickle.dumps((False, error))
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _confine(memory_bytes: int) -> None:
    if sys.platform == "linux":  # Elsewhere, a child outlives a killed parent until its computation ends.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A service manager signals every process, while requests drain.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS refuses it, and so does a lower limit that is already in force.
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    os.nice(5)
    gc.disable()  # It runs between requests, or a large parse would spend much of its time there.


if __name__ == "__main__":
    _confine(int(sys.argv[1]))
    try:
        _serve()
    except MemoryError:
        os._exit(OUT_OF_MEMORY)
