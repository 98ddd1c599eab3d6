"""Saving, listing and deleting skills. What an admin saves, with no user, is shared with all."""

import asyncio
from typing import Any

from sqlalchemy import ColumnElement, delete, func, or_
from sqlmodel import col, select

from app.auth.models import User
from app.auth.principal import Principal
from app.core.db.listing import Listing, page
from app.core.db.session import Session
from app.core.db.transaction import Tx
from app.core.errors import Conflict, Forbidden, NotFound, TooLarge
from app.core.ids import new_id, now
from app.core.runtime import Runtime
from app.core.shapes import Page
from app.ledger import service as ledger
from app.runs.skills import archives, format, shelf
from app.runs.skills.format import MAIN_FILE, Bundle
from app.runs.skills.models import EVERYONE, Skill, SkillFile
from app.runs.skills.schemas import SkillCreate, SkillDetail, SkillPublic
from app.runs.workspace import paths

MAX_SKILLS = 100
MAX_SHELF_BYTES = 128 * 1024 * 1024
KEPT_VERSIONS = 20


def require_author(principal: Principal) -> None:
    principal.require("runs")
    if principal.agents is not None:
        raise Forbidden("agent_not_allowed", "This token only starts saved agents, so it cannot change their skills.")


async def create(rt: Runtime, principal: Principal, body: SkillCreate) -> SkillPublic:
    require_author(principal)
    format.check_size(len(body.files), 0)
    files = {paths.normal(path): text.encode() for path, text in body.files.items()}
    bundle = format.parse(files | {MAIN_FILE: body.content.encode()})
    return await _save(rt, principal, bundle, shared=body.shared, replace=False)


async def upload(rt: Runtime, principal: Principal, raw: bytes, *, shared: bool) -> SkillPublic:
    require_author(principal)
    return await _save(rt, principal, await asyncio.to_thread(archives.read_upload, raw), shared=shared, replace=True)


async def list_all(rt: Runtime, principal: Principal, listing: Listing) -> Page[SkillPublic]:
    """The operator's skills come last, and a page goes on into them."""
    principal.require("runs:read")
    operators = [] if listing.user or listing.team else shelf.of_operator(rt)
    ids = [skill.id for skill in operators]
    if listing.cursor in ids:
        skills = operators[ids.index(listing.cursor) + 1 :]
    elif (stored := await page(rt.db, Skill, listing, _visible(principal), show=shelf.show)).next_cursor:
        return stored
    else:
        skills = [*stored.data, *operators]
    shown = skills[: listing.limit]
    return Page(data=shown, next_cursor=shown[-1].id if len(skills) > len(shown) else None)


async def get(rt: Runtime, principal: Principal, id: str) -> SkillDetail:
    principal.require("runs:read")

    def read(session: Session) -> SkillDetail:
        skill = _find(rt, session, principal, id)
        return SkillDetail(body=shelf.body(rt, session, skill), **dict(skill))

    return await rt.db.read(read)


async def download(rt: Runtime, principal: Principal, id: str, path: str) -> bytes:
    principal.require("runs:read")
    return await rt.db.scan(lambda session: shelf.read(rt, session, _find(rt, session, principal, id), path))


async def remove(rt: Runtime, principal: Principal, id: str) -> None:
    require_author(principal)
    source = (await rt.db.read(lambda session: _find(rt, session, principal, id))).source
    if source == "operator":
        raise Forbidden("operator_skill", "This skill comes from the operator's folder. Remove it there.")
    if source == "shared":
        principal.require_admin()

    def erase(tx: Tx) -> None:
        skill = principal.find(tx, Skill, id)
        _drop_versions(tx, skill, before=skill.version + 1)
        tx.delete(skill)
        _log(tx, "skill.deleted", principal, skill)

    await rt.db.write(erase, lock=(await rt.db.read(lambda session: principal.find(session, Skill, id))).shelf)


async def _save(rt: Runtime, principal: Principal, bundle: Bundle, *, shared: bool, replace: bool) -> SkillPublic:
    if shared or principal.owner is None:
        principal.require_admin()
    owner = None if shared else principal.owner
    user_id = owner.user_id if owner else None
    place = user_id or EVERYONE

    def save(tx: Tx) -> Skill:
        taken = shelf.available(rt, tx, user_id).get(bundle.name)
        if taken and not (replace and taken.source == ("user" if owner else "shared")):
            raise Conflict("name_taken", f"There is already a skill `{bundle.name}` ({taken.source}). Rename yours.")
        state: dict[str, Any] = {"description": bundle.description, "files": sorted(bundle.files), "updated_at": now()}
        if taken:
            skill = tx.get_one(Skill, taken.id).sqlmodel_update(state | {"version": taken.version + 1})
            _drop_versions(tx, skill, before=skill.version - KEPT_VERSIONS)
        else:
            who = {name: owner.columns[name] for name in ("user_id", "user", "team")} if owner else {}
            tx.add(skill := Skill(id=new_id("skill"), shelf=place, name=bundle.name, **who, **state))
        _make_room(tx, place, bundle)
        within: dict[str, Any] = {"user_id": user_id, "skill_id": skill.id, "version": skill.version}
        for path, content in bundle.files.items():
            tx.add(SkillFile(id=new_id("file"), path=path, content=content, **within))
        _log(tx, "skill.saved", principal, skill)
        return skill

    return shelf.show(await rt.db.write(save, lock=place))


def _make_room(tx: Tx, place: str, bundle: Bundle) -> None:
    """Earlier versions give way, so they never cause a refusal."""
    skills = tx.exec(select(Skill).where(Skill.shelf == place)).all()
    on_shelf = col(SkillFile.skill_id).in_([skill.id for skill in skills])
    stored = select(func.sum(func.length(SkillFile.content))).where(on_shelf)
    room = MAX_SHELF_BYTES - sum(map(len, bundle.files.values()))
    if (size := tx.scalar(stored) or 0) > room:
        for skill in skills:
            _drop_versions(tx, skill, before=skill.version)
        size = tx.scalar(stored) or 0
    if len(skills) > MAX_SKILLS or size > room:
        detail = f"One owner may keep {MAX_SKILLS} skills, of {MAX_SHELF_BYTES:,} bytes in all. Delete one first."
        raise TooLarge("too_many_skills", detail)


def _visible(principal: Principal) -> ColumnElement[bool]:
    return or_(principal.owns(Skill), col(Skill.shelf) == EVERYONE)


def _find(rt: Runtime, session: Session, principal: Principal, id: str) -> SkillPublic:
    if stored := session.exec(select(Skill).where(Skill.id == id, _visible(principal))).first():
        return shelf.show(stored)
    if found := next((skill for skill in shelf.of_operator(rt) if skill.id == id), None):
        return found
    raise NotFound.of("skill")


def _drop_versions(tx: Tx, skill: Skill, *, before: int) -> None:
    tx.exec(delete(SkillFile).where(col(SkillFile.skill_id) == skill.id, col(SkillFile.version) < before))


def _log(tx: Tx, kind: str, principal: Principal, skill: Skill) -> None:
    owner = None if skill.user_id is None else tx.get_one(User, skill.user_id).owner
    facts, content = {"skill_id": skill.id, "version": skill.version}, {"name": skill.name}
    ledger.record(tx, kind, actor=principal.actor, owner=owner, facts=facts, content=content)
