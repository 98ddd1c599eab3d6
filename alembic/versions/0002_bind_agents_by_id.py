"""Bind agents by id"""

import json
from uuid import uuid4

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for table in ("rules", "runs", "calls", "schedules"):
        op.add_column(table, sa.Column("agent_id", sa.String(), nullable=True))
    op.add_column("calls", sa.Column("agent_ids_above", sa.Text(), nullable=True))
    op.add_column("memories", sa.Column("agent_id", sa.String(), nullable=True))
    op.create_table(
        "agent_references",
        sa.Column("id", sa.String(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("user_id", sa.String(), nullable=True),
        sa.Column("agent_id", sa.String(), nullable=False),
        sa.Column("field", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("target_id", sa.String(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_agent_references")),
    )
    for column in ("user_id", "agent_id", "name"):
        op.create_index(op.f(f"ix_agent_references_{column}"), "agent_references", [column])

    _bind_rules()
    _bind_memories()
    _bind_schedules()
    _bind_tokens()
    _bind_references()
    _bind_runs()
    _bind_unfinished_work()


def _execute(statement: str, **values: object) -> sa.CursorResult:
    return op.get_bind().execute(sa.text(statement), values)


def _agent_named(table: str, also: str = "") -> str:
    """SQL for the agent that a row's `agent` means to its user: their own, or else the shared one."""
    own, shared = (
        f"(SELECT a.id FROM agents a WHERE a.scope = {scope} AND a.name = {table}.agent {also})"
        for scope in (f"{table}.user_id", "'shared'")
    )
    return f"COALESCE({own}, {shared})"


def _bind_rules() -> None:
    _execute(f"UPDATE rules SET agent_id = {_agent_named('rules')} WHERE agent IS NOT NULL")


def _bind_memories() -> None:
    _execute(f"UPDATE memories SET agent_id = COALESCE({_agent_named('memories')}, '')")
    with op.batch_alter_table("memories") as batch:
        batch.alter_column("agent_id", existing_type=sa.String(), nullable=False)
        batch.drop_index(op.f("ix_memories_user_id_agent"))
        batch.create_index(op.f("ix_memories_user_id_agent_agent_id"), ["user_id", "agent", "agent_id"], unique=True)


def _bind_schedules() -> None:
    by_id = "(SELECT id FROM agents WHERE id = schedules.agent)"
    _execute(f"UPDATE schedules SET agent_id = COALESCE({by_id}, {_agent_named('schedules')})")


def _find_agent(user_id: str | None, name_or_id: str) -> str | None:
    return _execute(
        "SELECT id FROM agents WHERE scope IN (:user_id, 'shared') AND :given IN (name, id) ORDER BY scope = 'shared'",
        user_id=user_id,
        given=name_or_id,
    ).scalar()


def _find_skill(agent_id: str, name: str) -> str | None:
    """A shared skill used to win over the author's own, so it is what the name meant if the agent came later."""
    return _execute(
        """SELECT s.id FROM agents a JOIN skills s ON s.shelf IN (a.user_id, 'everyone') AND s.name = :name
        WHERE a.id = :agent_id
        ORDER BY CASE WHEN s.shelf != 'everyone' THEN 2 WHEN s.created_at <= a.created_at THEN 1 ELSE 3 END""",
        agent_id=agent_id,
        name=name,
    ).scalar()


def _bind_tokens() -> None:
    for id, user_id, names in _execute("SELECT id, user_id, agents FROM credentials WHERE agents IS NOT NULL").all():
        ids = [found for name in json.loads(names) if (found := _find_agent(user_id, name))]
        _execute("UPDATE credentials SET agents = :ids WHERE id = :id", id=id, ids=json.dumps(ids))


def _bind_references() -> None:
    for (agent_id,) in _execute("SELECT id FROM agents").all():
        user_id, fields = _execute("SELECT user_id, fields FROM agents WHERE id = :id", id=agent_id).one()
        for field in ("sub_agents", "skills"):
            for name in set(json.loads(fields).get(field, ())) - {"*"}:
                _execute(
                    """INSERT INTO agent_references (id, created_at, user_id, agent_id, field, name, target_id)
                    SELECT :id, created_at, user_id, id, :field, :name, :target_id FROM agents WHERE id = :agent_id""",
                    id=f"ref_{uuid4().hex}",
                    agent_id=agent_id,
                    field=field,
                    name=name,
                    target_id=_find_skill(agent_id, name) if field == "skills" else _find_agent(user_id, name),
                )


def _references_of(agent_id: str | None) -> dict[str, object]:
    shared = _execute("SELECT scope FROM agents WHERE id = :id", id=agent_id).scalar() == "shared"
    rows = _execute("SELECT * FROM agent_references WHERE agent_id = :id AND target_id IS NOT NULL", id=agent_id).all()
    return {
        field: {"shared": shared, "ids": {row.name: row.target_id for row in rows if row.field == field}}
        for field in ("sub_agents", "skills")
    }


def _bind_runs() -> None:
    # A version that is newer than the run belongs to a later agent of the same name.
    existed = """AND EXISTS (SELECT 1 FROM agent_versions v WHERE v.agent_id = a.id
        AND v.version = runs.agent_version AND v.created_at <= runs.created_at)"""
    _execute(f"UPDATE runs SET agent_id = {_agent_named('runs', existed)} WHERE agent IS NOT NULL")
    _execute("UPDATE calls SET agent_id = (SELECT agent_id FROM runs WHERE id = calls.run_id) WHERE agent IS NOT NULL")


def _bind_unfinished_work() -> None:
    for (run_id,) in _execute("SELECT id FROM runs WHERE finished_at IS NULL").all():
        run = _execute("SELECT * FROM runs WHERE id = :id", id=run_id).one()
        plan = json.loads(run.plan) | {"agent_id": run.agent_id}
        for ancestor in plan["ancestors"]:
            ancestor["agent_id"] = _execute("SELECT agent_id FROM runs WHERE id = :id", id=ancestor["run_id"]).scalar()
        for given, pinned in zip(plan["sub_agents"], plan["pinned"].get("sub_agents", ()), strict=False):
            pinned["id"] = _pinned_agent(run_id, given, pinned["version"])
            pinned["references"] = _references_of(pinned["id"])
        _execute("UPDATE runs SET plan = :plan WHERE id = :id", id=run_id, plan=json.dumps(plan))
        if above := [ancestor["agent_id"] for ancestor in plan["ancestors"]]:
            _execute("UPDATE calls SET agent_ids_above = :above WHERE run_id = :id", id=run_id, above=json.dumps(above))


def _pinned_agent(run_id: str, name_or_id: str, version: int) -> str | None:
    return _execute(
        """SELECT a.id FROM runs r
        JOIN agents a ON a.scope IN (r.user_id, 'shared') AND :given IN (a.name, a.id)
        JOIN agent_versions v ON v.agent_id = a.id AND v.version = :version AND v.created_at <= r.created_at
        WHERE r.id = :run_id ORDER BY a.scope = 'shared'""",
        run_id=run_id,
        given=name_or_id,
        version=version,
    ).scalar()
