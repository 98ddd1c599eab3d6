"""Writes to the ledger. An entry commits with the thing that it records."""

import hmac
import json
import math
import re
import secrets
from collections.abc import Mapping
from typing import Any

import msgspec
from pydantic_core import to_jsonable_python

from app.core import jsontext
from app.core.db.columns import without_nul
from app.core.db.models import Actor, Owner
from app.core.db.transaction import Changes, Transaction, UserTransaction
from app.core.deps import CoreServices
from app.ledger import keys
from app.ledger.format import chain_name
from app.ledger.models import SigningKey
from app.ledger.store import LedgerErasure, NewEntry

_MAX_EXACT_INTEGER = 2**53 - 1

# Python refuses to write an integer of over 4,300 digits in decimal.
_MAX_DECIMAL_BITS = 14_284
_MAX_TOOL_LENGTH = 500
_MAY_HAVE_FLOAT = re.compile(rb"[.e]-?[0-9]+(?:[,\]}]|$)")
_WHOLE_FLOAT = re.compile(r"\.0(?:[,\]}]|$)")


def record(
    tx: Changes,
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
    team_id, team_name = (owner.team_id, owner.team) if owner else team or (None, None)
    hidden = dict(content or {})
    if tool is not None:
        hidden["tool"] = tool = tool_name(tool)
    salt = secrets.token_hex(16)
    digests = {name: digest(salt, name, value) for name, value in hidden.items()}
    entry = NewEntry(
        chain=chain_name(owner.user_id if owner else None, team_id),
        kind=kind,
        actor=actor,
        payload={"facts": to_plain_json(facts or {}), "digests": digests},
        session_id=session_id,
        run_id=run_id,
        user=owner.user if owner else None,
        team=team_name,
        tool=tool,
        salt=salt if digests else None,
    )
    tx.stage(entry)


def erase(tx: UserTransaction, user_id: str, *, actor: Actor) -> None:
    """Deletes the user's name, tool names and salts, and records the erasure on their chains."""
    tx.stage(LedgerErasure(user_id, actor))


async def rotate_signing_key(services: CoreServices, actor: Actor) -> SigningKey:
    def rotate(tx: Transaction) -> SigningKey:
        old, new = keys.rotate(services.sealer, tx)
        record(tx, "ledger.key_rotated", actor=actor, facts={"old_key_id": old.id, "new_key_id": new.id})
        return new

    return await services.db.write(rotate, lock=keys.LOCK)


def to_plain_json(value: Any, *, exact: bool = True) -> Any:
    """A copy in JSON's own types. With `exact`, a number that a double may not hold becomes text."""
    match value:
        case str():
            return value if value.isascii() else jsontext.clean(value)
        case None | bool():
            return value
        case float() if not math.isfinite(value):
            return None
        case int() if value.bit_length() > _MAX_DECIMAL_BITS:
            return hex(value)
        case int() | float():
            return str(value) if exact and abs(value) > _MAX_EXACT_INTEGER else value
        case Mapping():
            return {to_plain_json(str(name)): to_plain_json(item, exact=exact) for name, item in value.items()}
        case list() | tuple():
            return [to_plain_json(item, exact=exact) for item in value]
    return to_plain_json(to_jsonable_python(value), exact=exact)


def tool_name(tool: str) -> str:
    """The name as both databases can store and index it."""
    return without_nul(tool[:_MAX_TOOL_LENGTH])


def digest(salt: str, name: str, value: Any) -> str:
    try:
        written = _encode(value)
    except (ValueError, TypeError):
        written = _encode(to_plain_json(value, exact=False))
    return hmac.digest(bytes.fromhex(salt), b"%b\0%b" % (name.encode(), written), "sha256").hex()


def _encode(value: Any) -> bytes:
    # Not RFC 8785, which has no large integers, and whose pure Python would hold a shared commit for seconds.
    if not _MAY_HAVE_FLOAT.search(written := _QUICK_ENCODER.encode(value)):
        return written
    text = _ENCODER.encode(value)  # The format spells floats as Python does.
    return (_whole_floats_as_integers(text) if _WHOLE_FLOAT.search(text) else text).encode()


def _whole_floats_as_integers(text: str) -> str:
    """Many clients cannot tell 1.0 from 1, and must still be able to check a digest."""
    # JSON text has no raw control characters, so two can stand in for escapes. Then the odd pieces are the strings.
    pieces = text.replace("\\\\", "\0").replace('\\"', "\1").split('"')
    outside = '"'.join(pieces[::2]) + ","
    for end in ",]}":
        outside = outside.replace(f"-0.0{end}", f"0{end}").replace(f".0{end}", end)
    pieces[::2] = outside[:-1].split('"')
    return '"'.join(pieces).replace("\1", '\\"').replace("\0", "\\\\")


_QUICK_ENCODER = msgspec.json.Encoder(order="sorted")
_ENCODER = json.JSONEncoder(separators=(",", ":"), sort_keys=True, ensure_ascii=False, allow_nan=False)
