"""Runs `deputize` commands in forks of one process that has done their imports, which take seconds each time."""

import asyncio
import multiprocessing
import os
import sys

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.support.preloaded"])


class Process:
    def __init__(self, arguments, environ, log):
        self._fork = FORKS.Process(target=_deputize, args=(arguments, environ, log))
        self._fork.start()
        self.pid, self.log = self._fork.pid, log

    @property
    def returncode(self):
        return self._fork.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)

    async def wait(self):
        await asyncio.to_thread(self._fork.join)
        return self.returncode

    def close(self):
        self._fork.kill()
        self._fork.join()
        self._fork.close()


def _deputize(arguments, environ, log):
    from app.cli.main import main

    os.environ.clear()
    os.environ.update(environ)
    os.chdir(log.parent)
    with log.open("ab") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    sys.argv = ["deputize", *arguments]
    main()
