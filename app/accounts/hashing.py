"""Argon2id, in threads of its own, so that a flood of sign-ins takes neither the event loop nor all the memory."""

import asyncio
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError


class Hasher:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(2, "argon2")

    @cached_property
    def _argon2(self) -> PasswordHasher:
        return PasswordHasher()

    async def hash(self, password: str) -> str:
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._argon2.hash, _normalize(password))

    async def matches(self, stored: str | None, password: str) -> bool:
        """Takes as long when nothing is stored, so that the time does not tell who has an account."""
        if stored is None:
            await self.hash(password)
            return False
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._threads, self._argon2.verify, stored, _normalize(password))
        except (VerificationError, InvalidHashError):
            return False

    async def aclose(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def _normalize(password: str) -> str:
    """Keyboards differ in how they compose an accent."""
    return unicodedata.normalize("NFKC", password)
