"""Saving, sharing, finding and deleting skills. A skill is a user's, a team's, everyone's, or from a folder."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlalchemy import ColumnElement, delete, func, or_, update
from sqlmodel import Session, col, select

from app.auth.models import User
from app.auth.principal import Principal
from app.core.db.lists import ListQuery, page
from app.core.db.transaction import Transaction
from app.core.errors import Conflict, Forbidden, NotFound, TooLarge
from app.core.ids import new_id, now
from app.core.reply_memory import Reservation
from app.core.schemas import Page
from app.runs import agent_lookup, dependents, skill_format
from app.runs import audience as audiences
from app.runs.audience import Audience
from app.runs.deps import RunServices
from app.runs.files import normalize_path
from app.runs.models import EVERYONE, Skill, SkillFile
from app.runs.schemas import Sharing, SharingUpdate, SkillCreate, SkillDetail, SkillPublic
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
    return await _save(services, principal, bundle, body, replace=False)


async def upload(services: RunServices, principal: Principal, raw: bytes, sharing: Sharing) -> SkillPublic:
    require_author(principal)
    bundle = await services.tasks.in_thread(principal.actor.id, skill_format.read_upload, raw)
    return await _save(services, principal, bundle, sharing, replace=True)


async def list_all(services: RunServices, principal: Principal, list_query: ListQuery) -> Page[SkillPublic]:
    principal.require("runs:read")
    found = await _page(services, principal, list_query)
    await services.db.read(lambda session: _mark_hidden(services, session, principal, found.data))
    return found


async def _page(services: RunServices, principal: Principal, list_query: ListQuery) -> Page[SkillPublic]:
    """The operator's skills come after the stored ones."""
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
        _mark_hidden(services, session, principal, [skill])
        return SkillDetail(body=read_body(services, session, skill), **dict(skill))

    return await services.db.read(read)


async def download(services: RunServices, principal: Principal, id: str, path: str, reservation: Reservation) -> bytes:
    principal.require("runs:read")
    skill = await services.db.read(lambda session: _find(services, session, principal, id))
    size = select(func.length(SkillFile.content)).where(*_files_of(skill), SkillFile.path == path)
    await reservation.reserve(await services.db.first(size) or 0)
    return await services.db.scan(lambda session: read_file(services, session, skill, path))


async def share(services: RunServices, principal: Principal, id: str, body: SharingUpdate) -> SkillPublic:
    found = await _get_for_change(services, principal, id)
    before = Audience.of(found)
    after = await services.db.read(lambda session: audiences.after_change(session, principal, found, body))

    def move(tx: Transaction) -> Skill:
        skill = _find_again(tx, principal, found)
        body.require_expected(_show(skill))
        audiences.require_unchanged(after, to := audiences.after_change(tx, principal, skill, body))
        if to.id == before.id:
            return skill
        may_shadow = to.user_id or (principal.is_admin and to.team_id)
        if _with_name(tx, to, skill.name) or not may_shadow:
            _require_free_name(services, tx, to, skill.name)
        agent_lookup.require_no_dependents(tx, "skills", skill.id, to)
        before.record_move(tx, "skill", principal, to, skill_id=skill.id)
        skill.sqlmodel_update(_placed(to) | {"author_id": skill.user_id or skill.author_id, "updated_at": now()})
        tx.exec(update(SkillFile).filter_by(skill_id=skill.id).values(user_id=to.user_id))
        _make_room(tx, skill.shelf, 0, max_bytes=services.config.skills.max_total_bytes)
        agent_lookup.bind_unbound_references(tx, "skills", skill.name, skill.id, to)
        dependents.recheck_schedules(tx, skill.id)
        return skill

    return _show(await services.db.write(move, lock=[before.lock, after.lock]))


async def remove(services: RunServices, principal: Principal, id: str, *, force: bool = False) -> None:
    found = await _get_for_change(services, principal, id)

    def erase(tx: Transaction) -> None:
        skill = _find_again(tx, principal, found)
        if not force:
            dependents.require_unused(tx, principal, "skills", skill.id)
        dependents.recheck_schedules(tx, skill.id)
        _drop_versions(tx, skill, before=skill.version + 1)
        tx.delete(skill)
        _log(tx, "skill.deleted", principal, skill)

    await services.db.write(erase, lock=Audience.of(found).lock)


async def _get_for_change(services: RunServices, principal: Principal, id: str) -> Skill:
    require_author(principal)

    def read(session: Session) -> Skill:
        if _find(services, session, principal, id).source == "operator":
            raise Forbidden("operator_skill", "This skill comes from the operator's folder. Change or remove it there.")
        return _find_stored(session, principal, id)

    skill = await services.db.read(read)
    audiences.require_manager(principal, Audience.of(skill))
    return skill


def _find_again(tx: Transaction, principal: Principal, found: Skill) -> Skill:
    skill = _find_stored(tx, principal, found.id)
    audiences.require_unchanged(Audience.of(found), Audience.of(skill))
    return skill


async def _save(
    services: RunServices, principal: Principal, bundle: SkillBundle, sharing: Sharing, *, replace: bool
) -> SkillPublic:
    if principal.owner is None and not sharing.team:
        sharing = Sharing(shared=True)
    audience = await services.db.read(lambda session: audiences.for_new(session, principal, sharing))

    def save(tx: Transaction) -> Skill:
        audiences.require_unchanged(audience, audiences.for_new(tx, principal, sharing))
        state: dict[str, Any] = {"description": bundle.description, "files": sorted(bundle.files), "updated_at": now()}
        if (skill := _with_name(tx, audience, bundle.name)) and replace:
            skill.sqlmodel_update(state | {"version": skill.version + 1})
            _drop_versions(tx, skill, before=skill.version - KEPT_VERSIONS)
        else:
            may_shadow = principal.is_admin and audience.team_id and not audience.user_id
            if skill or not may_shadow:
                _require_free_name(services, tx, audience, bundle.name)
            state |= _placed(audience) | {"author_id": Audience.of_caller(principal).user_id}
            tx.add(skill := Skill(id=new_id("skill"), name=bundle.name, **state))
            agent_lookup.bind_unbound_references(tx, "skills", skill.name, skill.id, audience)
        size = sum(map(len, bundle.files.values()))
        _make_room(tx, skill.shelf, size, max_bytes=services.config.skills.max_total_bytes)
        within: dict[str, Any] = {"user_id": skill.user_id, "skill_id": skill.id, "version": skill.version}
        for path, content in bundle.files.items():
            tx.add(SkillFile(id=new_id("file"), path=path, content=content, **within))
        _log(tx, "skill.saved", principal, skill)
        return skill

    return _show(await services.db.write(save, lock=audience.lock))


def _placed(audience: Audience) -> dict[str, Any]:
    return audience.columns | {"shelf": audience.id or EVERYONE}


def _with_name(session: Session, audience: Audience, name: str) -> Skill | None:
    """The audience's own, and none that is shared more widely."""
    return session.exec(select(Skill).filter_by(shelf=audience.id or EVERYONE, name=name)).first()


def _require_free_name(services: RunServices, session: Session, audience: Audience, name: str) -> None:
    if taken := available(services, session, audience).get(name):
        raise Conflict("name_taken", f"There is already a skill `{name}` ({taken.source}). Rename yours.")


def _make_room(tx: Transaction, scope: str, added_bytes: int, *, max_bytes: int) -> None:
    """Enforces the owner's limits. Earlier versions are deleted first, so they never cause a refusal."""
    skills = tx.exec(select(Skill).where(Skill.shelf == scope)).all()
    of_owner = col(SkillFile.skill_id).in_([skill.id for skill in skills])
    stored = select(func.sum(func.length(SkillFile.content))).where(of_owner)
    room = max_bytes - added_bytes
    if (size := tx.scalar(stored) or 0) > room:
        for skill in skills:
            _drop_versions(tx, skill, before=skill.version)
        size = tx.scalar(stored) or 0
    if len(skills) > MAX_SKILLS or size > room:
        detail = f"One owner may keep {MAX_SKILLS} skills, of {max_bytes:,} bytes in all. Delete one first."
        raise TooLarge("too_many_skills", detail)


def _visible(principal: Principal) -> ColumnElement[bool]:
    return or_(principal.owns(Skill), col(Skill.shelf).in_(Audience.of_team(principal.team).scopes(EVERYONE)))


def _find(services: RunServices, session: Session, principal: Principal, id: str) -> SkillPublic:
    from_folder = next((skill for skill in _operator_skills(services) if skill.id == id), None)
    return from_folder or _show(_find_stored(session, principal, id))


def _find_stored(session: Session, principal: Principal, id: str) -> Skill:
    if skill := session.exec(select(Skill).where(Skill.id == id, _visible(principal))).first():
        return skill
    raise NotFound.of("skill")


def _drop_versions(tx: Transaction, skill: Skill, *, before: int) -> None:
    tx.exec(delete(SkillFile).where(col(SkillFile.skill_id) == skill.id, col(SkillFile.version) < before))


def _log(tx: Transaction, kind: str, principal: Principal, skill: Skill) -> None:
    facts, content = {"skill_id": skill.id, "version": skill.version}, {"name": skill.name}
    Audience.of(skill).record(tx, kind, principal, facts=facts, content=content)


def available(services: RunServices, session: Session, audience: Audience) -> dict[str, SkillPublic]:
    """By name: the user's own, or else their team's, or else everyone's, or else one from the operator's folders."""
    return {skill.name: skill for skill in _usable(services, session, audience)}


def by_name_and_id(services: RunServices, session: Session, audience: Audience) -> dict[str, SkillPublic]:
    return {key: skill for skill in _usable(services, session, audience) for key in (skill.name, skill.id)}


def pick(skills: Mapping[str, SkillPublic], name_or_id: str) -> SkillPublic | None:
    """A skill whose file says `name: code_review` is saved as `code-review`, and either spelling finds it."""
    return skills.get(name_or_id) or skills.get(skill_format.normalize_name(name_or_id))


def _mark_hidden(services: RunServices, session: Session, principal: Principal, shown: Iterable[SkillPublic]) -> None:
    usable = by_name_and_id(services, session, Audience.of_caller(principal))
    for skill in shown:
        if skill.id in usable and usable[skill.name].id != skill.id:
            skill.hidden_by = usable[skill.name].id


def _usable(services: RunServices, session: Session, audience: Audience) -> list[SkillPublic]:
    """From the lowest precedence to the highest."""
    shelves = audience.scopes(EVERYONE)
    stored = session.exec(select(Skill).where(col(Skill.shelf).in_(shelves))).all()
    return [*_operator_skills(services), *map(_show, sorted(stored, key=lambda skill: -shelves.index(skill.shelf)))]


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
            shared=True,
            files=sorted(bundle.files),
            version=1,
            created_at=skills.loaded_at,
            updated_at=skills.loaded_at,
        )
        for name, bundle in sorted(skills.by_name.items())
    ]


def by_id(services: RunServices, session: Session, user_id: str, ids: list[str]) -> dict[str, SkillPublic]:
    """Those that the user can still use."""
    team_id = select(User.team_id).where(User.id == user_id).scalar_subquery()
    usable = col(Skill.shelf).in_([user_id, team_id, EVERYONE])
    stored = session.exec(select(Skill).where(col(Skill.id).in_(ids), usable)).all()
    return {skill.id: skill for skill in (*map(_show, stored), *_operator_skills(services))}


def earlier_version(session: Session, skill: SkillPublic, version: int) -> SkillPublic | None:
    """None once that version's files have been dropped."""
    then = skill.model_copy(update={"version": version})
    then.files = sorted(session.exec(select(SkillFile.path).where(*_files_of(then))).all())
    return then if then.files else None


def _show(skill: Skill) -> SkillPublic:
    shared = skill.user_id is None
    return SkillPublic(source="shared" if shared else "user", shared=shared, **skill.model_dump())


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
