"""Records what people wrote for a session, which its calls are checked against. See docs/data-flow.md."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from app.agent.transcript import Image, Text
from app.calls.models import BUILT_IN
from app.core.db.transaction import Changes, UserTransaction
from app.core.deps import CoreServices
from app.dataflow import reading, store
from app.dataflow.contents import PersonText
from app.dataflow.store import FlowScope, Read
from app.runs.schemas import Plan

_IMAGE = Read(BUILT_IN, f"{BUILT_IN}.input")


@dataclass(frozen=True)
class PersonInput:
    user_id: str
    texts: Sequence[PersonText]
    has_images: bool
    """An image counts as an uploaded file, whose words need not be the person's."""

    def record(self, tx: UserTransaction, session_id: str, *, is_root: bool = False) -> None:
        self.record_in_root(tx, session_id if is_root else store.root_session(tx, session_id))

    def record_in_root(self, changes: Changes, root_session_id: str) -> None:
        scope = FlowScope(self.user_id, root_session_id)
        store.add_person_texts(changes, scope, self.texts)
        if self.has_images:
            changes.stage(store.new_read(scope, _IMAGE))


async def read(
    services: CoreServices, user_id: str, content: Sequence[Text | Image], plan: Plan | None = None
) -> PersonInput:
    """Pass a plan only if no model wrote its instructions."""
    given = ["\n".join(part.text for part in content if isinstance(part, Text)), "\n".join(_texts_of(plan))]
    texts = [await reading.person_text(services, user_id, text) for text in given if text.strip()]
    return PersonInput(user_id, texts, any(isinstance(part, Image) for part in content))


def _texts_of(plan: Plan | None) -> Iterator[str]:
    if plan:
        yield plan.instructions
        yield from (reminder.text for reminder in plan.reminders)
        yield from (skill["description"] for skill in plan.pinned.get("skills", ()))
