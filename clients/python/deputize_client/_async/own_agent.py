"""What the adapters for all agent frameworks share: making calls, collecting them after a pause, and usage.

Nothing here decides an approval. A framework's own "approve" only collects what a person has decided in Deputize.
"""

import logging
from collections.abc import Mapping
from typing import Any

from deputize_client import _outcomes, errors
from deputize_client._async.client import AsyncDeputize
from deputize_client._async.paging import AsyncPager
from deputize_client._outcomes import Outcome
from deputize_client.options import ToolOptions, UsageOptions
from deputize_client.params import CallCreate
from deputize_client.types import CallPage, CallPublic, UserTool

REFERENCE = "deputize/reference"
_MAX_RESULT_CHARS = 100_000
_FOR_THE_MODEL = (errors.Invalid, errors.NotFound, errors.Conflict, errors.TooLarge, errors.UpstreamFailed)

log = logging.getLogger("deputize_client")


def _check(client: object, options: Mapping[str, Any], known: frozenset[str]) -> None:
    if not isinstance(client, AsyncDeputize):
        raise TypeError(f"This needs a client of the class {AsyncDeputize.__name__}, not {type(client).__name__}.")
    if unknown := sorted(set(options) - known):
        raise TypeError(f"There is no option `{unknown[0]}`. The options are {sorted(known)}.")


class AsyncToolCaller:
    def __init__(self, client: AsyncDeputize, options: ToolOptions) -> None:
        _check(client, options, ToolOptions.__optional_keys__)
        self._client, self._options = client, options
        self._user: str | None = None

    async def tools(self) -> list[UserTool]:
        connections, tools = self._options.get("connections"), []
        if connections is not None and not connections:
            return []
        async for page in self._client.tools.list(connection=connections).pages():
            tools += page.data
            for each in page.skipped:
                log.warning("The agent does not get %r of %r: %s", each.tool or "*", each.connection, each.detail)
        return tools

    async def start(
        self,
        alias: str,
        arguments: dict[str, Any],
        reference: str,
        *,
        is_unique: bool = False,
        can_pause: bool = True,
        metadata: Mapping[str, str] | None = None,
    ) -> Outcome:
        """Makes the call. If the reference `is_unique`, a repeat collects the first call instead."""
        metadata = {**self._options.get("metadata", {}), **(metadata or {}), REFERENCE: reference}
        fields = CallCreate(tool=alias, arguments=arguments, metadata=dict(metadata))
        if "expires_in" in self._options:
            fields["expires_in"] = self._options["expires_in"]
        try:
            call = await self._client.calls.create(idempotency_key=reference if is_unique else None, **fields)
        except errors.DeputizeError as error:
            # The key or the metadata is another than before the pause.
            if error.code == "idempotency_conflict" and (found := await self.find(reference)):
                call = found
            elif error.may_have_run or error.code == "idempotency_conflict":
                log.warning("The outcome of a call to %r is unknown: %s", alias, error)
                return _outcomes.unknown("The service that makes the calls did not confirm it.")
            elif isinstance(error, _FOR_THE_MODEL) and not _is_hosts_fault(error):
                return _outcomes.refused(error.detail)
            else:
                raise
        return await self.collect(call, arguments, can_pause=can_pause)

    async def find(self, reference: str) -> CallPublic | None:
        """The newest call with this reference."""
        page = await (await self.calls({REFERENCE: reference}, page_size=1)).page()
        return page.data[0] if page.data else None

    async def calls(self, metadata: dict[str, str], *, page_size: int = 50) -> AsyncPager[CallPublic, CallPage]:
        """The user's own. An admin's list would span other users, whose conversations may have the same ids."""
        self._user = self._user or (await self._client.me()).user
        return self._client.calls.list(metadata=metadata, user=self._user, page_size=page_size)

    async def collect(self, call: CallPublic, arguments: dict[str, Any], *, can_pause: bool = True) -> Outcome:
        if call.finished_at is None and not call.waiting_on:
            call = await self._client.calls.wait(call.id, until="stopped")
        if call.finished_at is not None:
            return _outcomes.ended(call, arguments, self._options.get("max_result_chars", _MAX_RESULT_CHARS))
        pause_for = self._options.get("pause_for")
        should_pause = can_pause and (pause_for is None or any(wait.type in pause_for for wait in call.waiting_on))
        if not should_pause and call.status == "awaiting_authorization":
            # Reconnecting would send it, and the model would then make it a second time.
            return await self.withdraw(call, arguments)
        return _outcomes.waiting(call, should_pause=should_pause)

    async def withdraw(self, call: CallPublic, arguments: dict[str, Any]) -> Outcome:
        """Cancels a call that still waits. One that has gone ahead gives its true outcome."""
        if call.waiting_on:
            before, call = call, await self._client.calls.cancel(call.id)
            if call.status == "cancelled":
                return _outcomes.withdrawn(before, call)
        return await self.collect(call, arguments, can_pause=False)


def _is_hosts_fault(error: errors.ApiError) -> bool:
    """Whether a field that the host set was refused, such as `metadata`. No model could put that right."""
    return error.code.startswith("team_") or (
        error.code == "invalid_request"
        and any(not each["field"].startswith("arguments") for each in error.problem.get("errors", ()))
    )


class AsyncUsageMeter:
    def __init__(self, client: AsyncDeputize, model: str, options: UsageOptions) -> None:
        _check(client, options, UsageOptions.__optional_keys__)
        self._client, self._model, self._options = client, model, options

    async def check(self) -> None:
        quota = await self._client.usage.check(model=self._model, billed_to=self._options.get("billed_to"))
        if quota.error:
            raise errors.QuotaExceeded(quota.error.code, quota.error.detail)

    async def report(self, input: int, output: int, cache_read: int, cache_write: int) -> None:
        """Each framework's `input` includes the cached tokens. The service's does not."""
        if not (input or output):
            log.warning("%s reported no token counts, so this request is billed as none.", self._model)
        record = await self._client.usage.report(
            model=self._model,
            input_tokens=max(0, input - cache_read - cache_write),
            output_tokens=output,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_write,
            estimated=not (input or output),
            **self._options,
        )
        for warning in record.warnings:
            log.warning("%s", warning.detail)
