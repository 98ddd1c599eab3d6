from collections.abc import Mapping
from typing import Any

from app.core.db.models import Actor, Owner
from app.core.db.transaction import Tx


def record(
    tx: Tx,
    kind: str,
    *,
    actor: Actor,
    owner: Owner | None = None,
    team: tuple[str, str] | None = None,
    session_id: str | None = None,
    run_id: str | None = None,
    tool: str | None = None,
    facts: Mapping[str, Any] | None = None,
    content: Mapping[str, Any] | None = None,
) -> None:
    """Appends to the owner's chain, else to that of `team` (its id and name), else to the deployment's.

    `facts` are kept as they are, so they may hold only opaque ids, numbers and our own words.
    `tool` and each value of `content` are kept as salted digests.
    """
