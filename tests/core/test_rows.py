import pytest
from sqlalchemy import delete, update
from sqlmodel import select

from app.auth.models import Team
from app.core.db.statements import table_of
from app.core.ids import new_id
from app.runs.models import Unread


@pytest.fixture
async def team(service):
    id = new_id("team")
    await service.rt.db.write(lambda tx: tx.add(Team(id=id, name=id)), lock=id)
    return id


async def test_a_write_has_one_object_for_a_row_and_its_queries_see_its_changes(service, team):
    def rename(tx):
        row = tx.get_one(Team, team)
        row.name = f"new {team}"
        return row, tx.where(Team, name=row.name), tx.exec(select(Team).where(Team.name == row.name))

    row, [by_where], [by_select] = await service.rt.db.write(rename, lock=team)

    assert row is by_where is by_select
    assert (await service.rt.db.get(Team, team)).name == f"new {team}"


async def test_objects_follow_a_statement_that_changes_their_rows(service, team):
    def change(tx):
        row = tx.get_one(Team, team)
        tx.exec(update(Team).where(Team.id == team).values(name=f"bulk {team}"))
        tx.exec(delete(table_of(Team)).where(Team.id == team))
        return row.name, tx.get(Team, team)

    assert await service.rt.db.write(change, lock=team) == (f"bulk {team}", None)


async def test_json_that_python_holds_equal_is_still_saved(service):
    db, id = service.rt.db, new_id("msg")
    await db.write(lambda tx: tx.add(Unread(id=id, user_id=id, run_id=id, entry={"n": 0})), lock=id)
    await db.write(lambda tx: setattr(tx.get_one(Unread, id), "entry", {"n": False}), lock=id)
    assert (await db.get(Unread, id)).entry["n"] is False


def test_a_misspelt_field_is_an_error():
    with pytest.raises(TypeError, match="nmae"):
        Team(id="a", nmae="b")
    with pytest.raises(AttributeError, match="nmae"):
        Team(id="a", name="b").nmae = "c"
