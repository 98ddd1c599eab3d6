"""What the rules say of a call, given that it may be a built-in tool's or a sub-agent's."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from app.calls.models import BUILT_IN
from app.catalog.service import ToolInfo
from app.connections.models import Connection
from app.core import jsontext
from app.core.db.models import Owner
from app.core.db.session import Session
from app.core.runtime import Runtime
from app.policy import engine
from app.policy import service as policy
from app.policy.service import Subject, Verdict

_BY_DEFAULT = Verdict("allow", "No rule applies, and the tool is built in.")


def decide(rt: Runtime, session: Session, subject: Subject, agents_above: Sequence[str | None] | None) -> Verdict:
    """A sub-agent gets the strictest of its own verdict and those of the agents above it."""
    verdicts = [_decide(rt, session, subject)]
    for agent in dict.fromkeys(agents_above or ()):
        if agent != subject.agent:
            verdicts.append(_decide(rt, session, replace(subject, agent=agent)))
    return max(verdicts, key=lambda verdict: verdict.strictness)


def is_always_denied(rt: Runtime, session: Session, built_in: Subject) -> bool:
    return engine.outlook(policy.naming(rt, session, built_in), "allow") == {"deny"}


def built_in_connection(owner: Owner) -> Connection:
    """Never stored. Rules and hooks know it by its name."""
    return Connection(id=BUILT_IN, name=BUILT_IN, server=BUILT_IN, status="connected", **owner.columns)


def built_in_tool(name: str, definition: dict[str, Any], description: str = "") -> ToolInfo:
    digest = hashlib.sha256(jsontext.dumps(jsontext.clean([name, definition])).encode()).hexdigest()
    annotations = {"readOnlyHint": definition["read_only"]}
    return ToolInfo(name, description, definition["input_schema"], None, annotations, digest, changed=False)


def _decide(rt: Runtime, session: Session, subject: Subject) -> Verdict:
    if subject.connection.id != BUILT_IN:
        return policy.decide(rt, session, subject)
    # A remembered approval is bound to a stored connection.
    ruled = engine.weigh(policy.naming(rt, session, subject), subject.arguments)
    return replace(ruled, can_remember=False) if ruled else _BY_DEFAULT
