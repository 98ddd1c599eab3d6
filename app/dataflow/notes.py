"""Carries a session's flow along with a text that outlives it, such as a memory."""

from pydantic import BaseModel
from sqlmodel import Session

from app.core.db.row_writes import store_staged
from app.core.db.transaction import UserTransaction
from app.dataflow import contents, store
from app.dataflow.store import Fact, FlowScope, Read

UNKNOWN = Read("", "")
"""Stands for reads that were not kept. Every `after` of a restriction holds for it."""

_MAX_READS = 200


class NoteFlow(BaseModel):
    """A stored format: add fields with defaults."""

    reads: list[Read] = []
    """All that the sessions which wrote the text had read by then."""
    facts: list[Fact] = []
    """Where the addresses in the text came from, if from a person or a result."""

    def written_by_model(self, session: Session, scope: FlowScope, text: str) -> "NoteFlow":
        """Once a session's model has changed the text to this."""
        keys = _keys_in(text)
        found = store.facts(session, scope, keys).values()
        facts = [fact for fact in (*self.facts, *found) if fact.key in keys and fact.kind in ("user", "result")]
        reads = list(dict.fromkeys(read._replace(call_id=None) for read in (*self.reads, *store.reads(session, scope))))
        if len(reads) > _MAX_READS:
            reads = [UNKNOWN]
        return NoteFlow(reads=reads, facts=list(dict.fromkeys(facts))) if text else NoteFlow()

    def edited_by_person(self, before: str, text: str) -> "NoteFlow":
        """An address on a host that the text already had is not the person's, since they may not have read it."""
        hosts = {address.host or address.canonical for address in contents.read_person_text(before).addresses}
        added = [
            each for each in contents.read_person_text(text).addresses if (each.host or each.canonical) not in hosts
        ]
        keys = _keys_in(text)
        facts = [*(fact for fact in self.facts if fact.key in keys), *store.person_facts(added)]
        return NoteFlow(reads=self.reads, facts=facts) if text.strip() else NoteFlow()

    def add_to(self, tx: UserTransaction, scope: FlowScope, *, limit: int) -> None:
        """For a session that is about to read the text."""
        store_staged(tx, [store.new_read(scope, read) for read in self.reads])
        known = store.facts(tx, scope, (fact.key for fact in self.facts))
        store.add_facts(tx, scope, [fact for fact in self.facts if (fact.key, fact.kind) not in known], limit=limit)


def _keys_in(text: str) -> set[str]:
    return {fact.key for fact in store.person_facts(contents.read_person_text(text).addresses)}
