"""A call's claim and its outcome, as conditional writes (`work/conditional_writes.py`)."""

from sqlalchemy import Integer, String

from app.calls.access import Versions
from app.calls.models import Call, CallData
from app.core.db.models import DEPLOYMENT_ROW
from app.core.db.row_writes import Condition, Expected, RowInsert, RowUpdate
from app.core.db.transaction import Changes

_ADD_CALL = RowInsert(Call)
_UPDATE_CALL = RowUpdate(
    Call,
    *("status", "epoch", "holder", "queued_at", "finished_at", "parked_until", "waits_until", "attempts", "in_flight"),
    *("read_only", "repeatable", "questions", "answers", "server_state", "result", "error", "refusal", "duration_ms"),
)
_CALL_IS_AT = Condition(
    """CASE WHEN r.epoch IS NULL THEN (SELECT 1 FROM calls WHERE id = r.id) IS NULL
        ELSE r.epoch = (SELECT epoch FROM calls WHERE id = r.id AND restored_at IS NULL {lock}) END""",
    id=String(),
    epoch=Integer(),
)
_ACCESS_IS_CURRENT = Condition(
    f"""r.deployment = (SELECT access_version FROM deployment WHERE id = '{DEPLOYMENT_ROW}')
    AND (r.team IS NULL OR r.team = (
        SELECT access_version FROM teams WHERE id = (SELECT team_id FROM users WHERE id = r.user_id)))
    AND r.version = (SELECT access_version FROM users WHERE id = r.user_id {{lock}})
    AND (SELECT count(*) FROM withdrawals WHERE id IN (r.credential_id, r.key_id)) = 0""",
    **dict.fromkeys(["deployment", "team", "version", "credential_id", "key_id"], String()),
)


def save(changes: Changes, call: CallData, *, stored_epoch: int | None) -> Expected:
    """Stages the call, and returns the condition that its row is at that epoch. A new call has none."""
    (_ADD_CALL if stored_epoch is None else _UPDATE_CALL).write(changes, call.column_values)
    return _CALL_IS_AT.of(call.user_id, id=call.id, epoch=stored_epoch)


def access_is_current(
    user_id: str, versions: Versions, *, credential_id: str | None = None, key_id: str | None = None
) -> Expected:
    """The condition that the access versions are unchanged, and that neither credential has been revoked."""
    return _ACCESS_IS_CURRENT.of(
        user_id,
        deployment=versions.deployment,
        team=versions.team,
        version=versions.user,
        credential_id=credential_id,
        key_id=key_id,
    )
