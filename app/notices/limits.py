"""How much mail one address, and one team, may be sent."""

import hashlib
import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from app.core.db.transaction import Transaction
from app.core.ids import now
from app.core.settings import Settings
from app.notices.models import Mail, MailCount

PERIOD = timedelta(hours=1)


@dataclass(frozen=True)
class OverLimit:
    until: datetime
    detail: str


def count(tx: Transaction, settings: Settings, mail: Mail) -> OverLimit | None:
    """Counts the mail, unless it must wait. An address is counted for each team, so none can use up another's."""
    mailbox = re.sub(r"\+[^@]*", "", mail.email)  # ada+1@ and ada+2@ are usually one person.
    limits = [(mailbox, settings.max_address_mails, "One address", "ADDRESS")]
    if mail.team:
        limits.append(("", settings.max_team_mails, "One team", "TEAM"))
    counts = []
    for address, limit, who, setting in limits:
        key = hashlib.sha256(f"{mail.team or ''}\0{address}".encode()).hexdigest()
        counts.append(counted := tx.get(MailCount, key) or MailCount(id=key))
        if counted.created_at + PERIOD <= now():
            counted.created_at, counted.count = now(), 0
        if counted.count >= limit:
            detail = f"{who} gets at most {limit:,} mails in an hour (DEPUTIZE_MAX_{setting}_MAILS), so this one waits."
            return OverLimit(counted.created_at + PERIOD, detail)
    for counted in counts:
        counted.count += 1
        tx.add(counted)
    return None
