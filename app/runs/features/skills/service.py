"""Saving, finding and deleting skills. A skill is a user's, shared by an admin, or from the operator's folders."""

from typing import Any

from sqlalchemy import ColumnElement, delete, func, or_
from sqlmodel import Session, col, select

from app.auth.models import User
from app.auth.principal import Principal
from app.core.db.lists import ListQuery, page
from app.core.db.transaction import Transaction
from app.core.errors import Conflict, Forbidden, NotFound, TooLarge
from app.core.ids import new_id, now
from app.core.reply_memory import Reservation
from app.core.schemas import Page
from app.ledger import service as ledger
from app.runs import agent_lookup, skill_format
from app.runs.deps import RunServices
from app.runs.files import normalize_path
from app.runs.models import EVERYONE, Skill, SkillFile
from app.runs.schemas import SkillCreate, SkillDetail, SkillPublic
from app.runs.skill_format import MAIN_FILE, SkillBundle, parse

MAX_SKILLS = 100
KEPT_VERSIONS = 20
ALL = "*"

_OPERATOR_ID_PREFIX = "skill_operator_"


def require_author(principal: Principal) -> None:
    principal.require("runs")
    if principal.agents is not None:
        raise Forbidden("agent_not_allowed", "This token only starts saved agents, so it cannot change their skills.")


async def create(services: RunServices, principal: Principal, body: SkillCreate) -> SkillPublic:
    require_author(principal)
    skill_format.check_size(len(body.files), 0)

    def parse() -> SkillBundle:
        files = {normalize_path(path): text.encode() for path, text in body.files.items()}
        return skill_format.parse(files | {MAIN_FILE: body.content.encode()})

    bundle = await services.tasks.in_thread(principal.actor.id, parse)
    return await _save(services, principal, bundle, shared=body.shared, replace=False)


async def upload(services: RunServices, principal: Principal, raw: bytes, *, shared: bool) -> SkillPublic:
    require_author(principal)
    bundle = await services.tasks.in_thread(principal.actor.id, skill_format.read_upload, raw)
    return await _save(services, principal, bundle, shared=shared, replace=True)


async def list_all(services: RunServices, principal: Principal, list_query: ListQuery) -> Page[SkillPublic]:
    """The operator's skills come after the stored ones."""
    principal.require("runs:read")
    operators = [] if list_query.user or list_query.team else _operator_skills(services)
    ids = [skill.id for skill in operators]
    if list_query.cursor in ids:
        skills = operators[ids.index(list_query.cursor) + 1 :]
    elif (stored := await page(services.db, Skill, list_query, _visible(principal), show=_show)).next_cursor:
        return stored
    else:
        skills = [*stored.data, *operators]
    shown = skills[: list_query.limit]
    return Page(data=shown, next_cursor=shown[-1].id if len(skills) > len(shown) else None)


async def get(services: RunServices, principal: Principal, id: str) -> SkillDetail:
    principal.require("runs:read")

    def read(session: Session) -> SkillDetail:
        skill = _find(services, session, principal, id)
        return SkillDetail(body=read_body(services, session, skill), **dict(skill))

    return await services.db.read(read)


async def download(services: RunServices, principal: Principal, id: str, path: str, reservation: Reservation) -> bytes:
    principal.require("runs:read")
    skill = await services.db.read(lambda session: _find(services, session, principal, id))
    size = select(func.length(SkillFile.content)).where(*_files_of(skill), SkillFile.path == path)
    await reservation.reserve(await services.db.first(size) or 0)
    return await services.db.scan(lambda session: read_file(services, session, skill, path))


async def remove(services: RunServices, principal: Principal, id: str) -> None:
    require_author(principal)
    source = (await services.db.read(lambda session: _find(services, session, principal, id))).source
    if source == "operator":
        raise Forbidden("operator_skill", "This skill comes from the operator's folder. Remove it there.")
    if source == "shared":
        principal.require_admin()

    def erase(tx: Transaction) -> None:
        skill = principal.find(tx, Skill, id)
        _drop_versions(tx, skill, before=skill.version + 1)
        tx.delete(skill)
        _log(tx, "skill.deleted", principal, skill)

    await services.db.write(
        erase, lock=(await services.db.read(lambda session: principal.find(session, Skill, id))).shelf
    )


async def _save(
    services: RunServices, principal: Principal, bundle: SkillBundle, *, shared: bool, replace: bool
) -> SkillPublic:
    if shared or principal.owner is None:
        principal.require_admin()
    owner = None if shared else principal.owner
    user_id = owner.user_id if owner else None
    scope = user_id or EVERYONE

    def save(tx: Transaction) -> Skill:
        taken = available(services, tx, user_id).get(bundle.name)
        if taken and not (replace and taken.source == ("user" if owner else "shared")):
            raise Conflict("name_taken", f"There is already a skill `{bundle.name}` ({taken.source}). Rename yours.")
        state: dict[str, Any] = {"description": bundle.description, "files": sorted(bundle.files), "updated_at": now()}
        if taken:
            skill = tx.get_one(Skill, taken.id).sqlmodel_update(state | {"version": taken.version + 1})
            _drop_versions(tx, skill, before=skill.version - KEPT_VERSIONS)
        else:
            who = {name: owner.columns[name] for name in ("user_id", "user", "team")} if owner else {}
            tx.add(skill := Skill(id=new_id("skill"), shelf=scope, name=bundle.name, **who, **state))
            agent_lookup.bind_unbound_references(tx, "skills", skill.name, skill.id, user_id)
        _make_room(tx, scope, bundle, max_bytes=services.config.skills.max_total_bytes)
        within: dict[str, Any] = {"user_id": user_id, "skill_id": skill.id, "version": skill.version}
        for path, content in bundle.files.items():
            tx.add(SkillFile(id=new_id("file"), path=path, content=content, **within))
        _log(tx, "skill.saved", principal, skill)
        return skill

    return _show(await services.db.write(save, lock=scope))


def _make_room(tx: Transaction, scope: str, bundle: SkillBundle, *, max_bytes: int) -> None:
    """Enforces the owner's limits. Earlier versions are deleted first, so they never cause a refusal."""
    skills = tx.exec(select(Skill).where(Skill.shelf == scope)).all()
    of_owner = col(SkillFile.skill_id).in_([skill.id for skill in skills])
    stored = select(func.sum(func.length(SkillFile.content))).where(of_owner)
    room = max_bytes - sum(map(len, bundle.files.values()))
    if (size := tx.scalar(stored) or 0) > room:
        for skill in skills:
            _drop_versions(tx, skill, before=skill.version)
        size = tx.scalar(stored) or 0
    if len(skills) > MAX_SKILLS or size > room:
        detail = f"One owner may keep {MAX_SKILLS} skills, of {max_bytes:,} bytes in all. Delete one first."
        raise TooLarge("too_many_skills", detail)


def _visible(principal: Principal) -> ColumnElement[bool]:
    return or_(principal.owns(Skill), col(Skill.shelf) == EVERYONE)


def _find(services: RunServices, session: Session, principal: Principal, id: str) -> SkillPublic:
    if stored := session.exec(select(Skill).where(Skill.id == id, _visible(principal))).first():
        return _show(stored)
    if found := next((skill for skill in _operator_skills(services) if skill.id == id), None):
        return found
    raise NotFound.of("skill")


def _drop_versions(tx: Transaction, skill: Skill, *, before: int) -> None:
    tx.exec(delete(SkillFile).where(col(SkillFile.skill_id) == skill.id, col(SkillFile.version) < before))


def _log(tx: Transaction, kind: str, principal: Principal, skill: Skill) -> None:
    owner = None if skill.user_id is None else tx.get_one(User, skill.user_id).owner
    facts, content = {"skill_id": skill.id, "version": skill.version}, {"name": skill.name}
    ledger.record(tx, kind, actor=principal.actor, owner=owner, facts=facts, content=content)


def available(services: RunServices, session: Session, user_id: str | None) -> dict[str, SkillPublic]:
    """By name: the user's own, or else a shared one, or else the operator's.

    No skill can be saved under a name that its author can already use, so this order keeps the oldest meaning.
    """
    return {skill.name: skill for skill in _usable(services, session, user_id)}


def by_name_and_id(services: RunServices, session: Session, user_id: str | None) -> dict[str, SkillPublic]:
    return {key: skill for skill in _usable(services, session, user_id) for key in (skill.name, skill.id)}


def _usable(services: RunServices, session: Session, user_id: str | None) -> list[SkillPublic]:
    """From the lowest precedence to the highest."""
    stored = session.exec(select(Skill).where(col(Skill.shelf).in_([EVERYONE, user_id or EVERYONE]))).all()
    return [*_operator_skills(services), *map(_show, sorted(stored, key=lambda skill: skill.shelf != EVERYONE))]


def _operator_skills(services: RunServices) -> list[SkillPublic]:
    skills = services.operator_skills
    return [
        SkillPublic(
            id=_OPERATOR_ID_PREFIX + name,
            user=None,
            team=None,
            name=name,
            description=bundle.description,
            source="operator",
            files=sorted(bundle.files),
            version=1,
            created_at=skills.loaded_at,
            updated_at=skills.loaded_at,
        )
        for name, bundle in sorted(skills.by_name.items())
    ]


def by_id(services: RunServices, session: Session, ids: list[str]) -> dict[str, SkillPublic]:
    stored = session.exec(select(Skill).where(col(Skill.id).in_(ids))).all()
    return {skill.id: skill for skill in (*map(_show, stored), *_operator_skills(services))}


def earlier_version(session: Session, skill: SkillPublic, version: int) -> SkillPublic | None:
    """None once that version's files have been dropped."""
    then = skill.model_copy(update={"version": version})
    then.files = sorted(session.exec(select(SkillFile.path).where(*_files_of(then))).all())
    return then if then.files else None


def _show(skill: Skill) -> SkillPublic:
    return SkillPublic(source="shared" if skill.shelf == EVERYONE else "user", **skill.model_dump())


def read_file(services: RunServices, session: Session, skill: SkillPublic, path: str) -> bytes:
    if skill.source == "operator":
        content = services.operator_skills.by_name[skill.name].files.get(path)
    else:
        content = session.exec(select(SkillFile.content).where(*_files_of(skill), SkillFile.path == path)).first()
    if content is None:
        raise NotFound("not_found", f"The skill `{skill.name}` has no file `{path}`. Read the skill to see its files.")
    return content


def read_body(services: RunServices, session: Session, skill: SkillPublic) -> str:
    return parse({MAIN_FILE: read_file(services, session, skill, MAIN_FILE)}, folder=skill.name).body


def _files_of(skill: SkillPublic) -> tuple[bool, bool]:
    return SkillFile.skill_id == skill.id, SkillFile.version == skill.version
