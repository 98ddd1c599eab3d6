"""Answers the questions that policy asks about one call's data, and records what the call adds to its session."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from sqlmodel import Session

from app.catalog.definitions import ToolInfo
from app.connections.models import Connection
from app.core import jsontext
from app.core.db.transaction import UserTransaction
from app.core.deps import CoreServices
from app.core.jsontext import Json
from app.core.tasks import sliced
from app.dataflow import contents, reading, store
from app.dataflow.addresses import Address, key_of
from app.dataflow.contents import ArgumentAddress, ArgumentContents
from app.dataflow.schemas import AddressOrigin, Origin
from app.dataflow.store import Fact, Facts, FlowScope, Read

MAX_ORIGINS = 100

_MAX_VALUE_CHARS = 2000
_MAX_TRUSTED_BYTES = 16_000

IsTrustedHost = Callable[[str], bool]


class Risk(NamedTuple):
    """Why a call could carry data to an address that no person chose."""

    read: Read
    """The first thing that the session took in."""
    addresses: Sequence[Address]
    """Those on hosts that nobody named. Empty if the arguments could not be searched."""
    made_up: Address | None = None
    """The first that came from nowhere. If None, all came from results, and other text goes with them."""


@dataclass
class CallFlow:
    """One call, with the past of its session or credential. Each thing is looked up once, when it is first needed."""

    services: CoreServices
    scope: FlowScope
    connections: Mapping[str, Connection]
    """The user's, by id."""
    connection_id: str
    tool: ToolInfo
    arguments: Json
    supposed_read: Read | None = None
    """For a question about what would happen once this had been read."""
    load_unrecorded_reads: Callable[[], Awaitable[Sequence[Read]]] | None = None
    """For a credential, whose reads are recorded only while a rule needs them."""
    _contents: ArgumentContents | None = None
    _facts: Facts | None = None
    _reads: list[Read] | None = None
    _unrecorded_reads: Sequence[Read] = ()
    _person_texts: Sequence[str] | None = None
    _sent_before_any_read: list[Address] = field(default_factory=list)

    async def reads(self) -> list[Read]:
        if self._reads is None:
            if self.load_unrecorded_reads:
                self._unrecorded_reads = await self.load_unrecorded_reads()
            self._reads = await self.services.db.read(self.reads_now)
        return self._reads

    def reads_now(self, session: Session) -> list[Read]:
        supposed = [self.supposed_read] if self.supposed_read else []
        return [*self._unrecorded_reads, *store.reads(session, self.scope), *supposed]

    async def _found(self) -> ArgumentContents:
        if self._contents is None:
            schema = self.tool.input_schema
            self._contents = await reading.arguments(self.services, self.scope.user_id, self.arguments, schema)
        return self._contents

    async def risk(self, is_trusted: IsTrustedHost) -> Risk | None:
        """None outside a session. It runs no query for a call that holds no web address."""
        if self.scope.session_id is None:
            return None
        found = await self._found()
        web = [each for each in found.web if not is_trusted(each.address.host or "")]
        if found.is_complete and not web:
            return None
        read = await self.services.db.read(partial(store.first_read_before_turn, scope=self.scope))
        if (read := read or self.supposed_read) is None:
            self._sent_before_any_read = [each.address for each in web]
            return None
        if not found.is_complete:
            return Risk(read, [])
        facts = await self._known_facts()
        unnamed = [each.address for each in web if (each.address.host_key, "user") not in facts]
        if made_up := next((address for address in unnamed if not self._is_known(facts, address)), None):
            return Risk(read, unnamed, made_up)
        return Risk(read, unnamed) if unnamed and await self._has_free_text(unnamed) else None

    async def origins(self, is_trusted: IsTrustedHost) -> list[AddressOrigin]:
        """Empty outside a session, where we do not see what a person wrote. Past the limit, `new` ones come first."""
        if self.scope.session_id is None:
            return []
        facts, by_value = await self._known_facts(), {}
        async for each in sliced((await self._found()).addresses):
            address, result = each.address, facts.get((each.address.key, "result"))
            origin: Origin = "result" if result else "new"
            is_on_named_host = address.host and ((address.host_key, "user") in facts or is_trusted(address.host))
            if (address.key, "user") in facts or (is_on_named_host and not result):
                origin, result = "user", None
            value = jsontext.clean(address.value[:_MAX_VALUE_CHARS])
            by_value[value] = AddressOrigin(value=value, origin=origin, call_id=result.call_id if result else None)
        origins = list(by_value.values())
        if len(origins) > MAX_ORIGINS:
            origins.sort(key=lambda each: ("new", "result", "user").index(each.origin))
        return origins[:MAX_ORIGINS]

    async def untrusted_keys(self, keys: Iterable[str]) -> set[str]:
        """Those of these top-level keys that hold something that no person wrote."""
        return {key for key in keys if key in self.arguments and not await self._is_from_person(key)}

    async def prepare_claim(self, *, is_kept: bool) -> Callable[[UserTransaction], None] | None:
        """The write that records the addresses in the arguments, if there are any. See `store.add_written`."""
        found = await self._found()
        if not found.is_complete:
            return partial(store.mark_incomplete, scope=self.scope)
        if not (addresses := {each.canonical: each for each in (*found.echoes, *(a.address for a in found.addresses))}):
            return None
        return partial(
            store.add_written,
            scope=self.scope,
            addresses=addresses.values(),
            others=[Fact(self._sent_key(address), "sent") for address in self._sent_before_any_read],
            is_kept=is_kept,
            limit=self.services.settings.max_session_addresses,
        )

    async def prepare_result(self, result: Json, *, is_kept: bool) -> Callable[[UserTransaction], None] | None:
        """The write that records the addresses in the call's result, if there are any."""
        found, user_id = await self._found(), self.scope.user_id
        link = found.web[0].address if found.web else None
        texts = [each.text for each in found.texts] if is_kept else []
        host_keys = await reading.result(
            self.services, user_id, result, self.arguments, link, texts, self.connection_id
        )
        limit = self.services.settings.max_session_addresses
        return partial(store.add_result, scope=self.scope, host_keys=host_keys, limit=limit) if host_keys else None

    def _sent_key(self, address: Address) -> str:
        return key_of("sent", self.connection_id, self.tool.name, address.unpaged.canonical)

    def _is_known(self, facts: Facts, address: Address) -> bool:
        kinds = [(address.key, "user"), (address.key, "result"), (self._sent_key(address), "sent")]
        return not facts.keys().isdisjoint(kinds) or (address.unpaged.key, "result") in facts

    async def _known_facts(self) -> Facts:
        if self._facts is None:
            addresses = [each.address for each in (await self._found()).addresses]
            keys = [key for each in addresses for key in (each.key, each.host_key, self._sent_key(each))]
            keys += (each.unpaged.key for each in addresses)
            self._facts = await self._find_facts(keys)
        return self._facts

    async def _find_facts(self, keys: Collection[str]) -> Facts:
        return await self.services.db.read(partial(store.facts, scope=self.scope, keys=keys)) if keys else {}

    async def _has_free_text(self, unnamed: Sequence[Address]) -> bool:
        """Whether the arguments hold anything besides links to follow, paging, and a person's own words."""
        found, facts = await self._found(), await self._known_facts()
        link = next((each for each in found.web if each.place == "address"), found.web[0])
        if found.has_more_text or any(self._is_data(each, link, facts) for each in found.addresses):
            return True
        keys = {text: key for text in found.texts if (key := self._paging_key(text, unnamed[0]))}
        paging = await self._find_facts(keys.values())
        return not await self._are_quoted(
            text.text for text in found.texts if (keys.get(text, ""), "result") not in paging
        )

    def _is_data(self, one: ArgumentAddress, link: ArgumentAddress, facts: Facts) -> bool:
        """An address that goes with another is data for it, as a private link in a request's body is."""
        if (one.address.key, "user") in facts:
            return False
        if not (one.address.host and self._is_known(facts, one.address)):
            return True
        return one.place != "address" and one.key != link.key

    def _paging_key(self, text: contents.ArgumentText, base: Address) -> str | None:
        if text.is_cursor:
            return contents.cursor_key(self.connection_id, text.text)
        link = contents.resolve(base, text.text) if text.text.startswith(("/", "?")) else None
        return link.key if link and text.text in link.value else None

    async def _is_from_person(self, key: str) -> bool:
        value = self.arguments[key]
        if len(jsontext.encode(value)) > _MAX_TRUSTED_BYTES:
            return False
        if not (scalars := [each for each in contents.scalars(value, self.tool.input_schema) if each]):
            return True
        if self.scope.session_id is None or not (found := await self._found()).is_complete:
            return False
        # An address is known for the whole session, while only the latest texts are searched.
        facts = await self._known_facts()
        addresses = [each.address for each in found.addresses if each.top_key == key]
        if any((address.key, "user") not in facts for address in addresses):
            return False
        return await self._are_quoted(text for each in scalars for text in contents.text_around(each, addresses))

    async def _are_quoted(self, values: Iterable[str]) -> bool:
        async for value in sliced(values):
            if self._person_texts is None:
                self._person_texts = await self.services.db.read(partial(store.person_texts, scope=self.scope))
            if not contents.is_quoted_from(value, self._person_texts):
                return False
        return True
