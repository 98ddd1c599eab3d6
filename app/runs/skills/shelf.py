"""The skills that one user can use, wherever they come from."""

from sqlmodel import col, select

from app.core.db.session import Session
from app.core.errors import NotFound
from app.core.runtime import Runtime
from app.runs.skills.folders import OperatorSkills
from app.runs.skills.format import MAIN_FILE, parse
from app.runs.skills.models import EVERYONE, Skill, SkillFile
from app.runs.skills.schemas import SkillPublic

_OPERATORS = "skill_operator_"


def available(rt: Runtime, session: Session, user_id: str | None) -> dict[str, SkillPublic]:
    """By name. The operator's come before shared ones, and those before the user's, so no user rewrites an agent."""
    stored = session.exec(select(Skill).where(col(Skill.shelf).in_([EVERYONE, user_id or EVERYONE]))).all()
    ranked = [*map(show, sorted(stored, key=lambda skill: skill.shelf == EVERYONE)), *of_operator(rt)]
    return dict(sorted({skill.name: skill for skill in ranked}.items()))


def of_operator(rt: Runtime) -> list[SkillPublic]:
    skills = rt.shared(OperatorSkills)
    return [
        SkillPublic(
            id=_OPERATORS + name,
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


def by_id(rt: Runtime, session: Session, ids: list[str]) -> dict[str, SkillPublic]:
    stored = session.exec(select(Skill).where(col(Skill.id).in_(ids))).all()
    return {skill.id: skill for skill in (*map(show, stored), *of_operator(rt))}


def earlier(session: Session, skill: SkillPublic, version: int) -> SkillPublic | None:
    """None once that version's files have been dropped."""
    then = skill.model_copy(update={"version": version})
    then.files = sorted(session.exec(select(SkillFile.path).where(*_files_of(then))).all())
    return then if then.files else None


def show(skill: Skill) -> SkillPublic:
    return SkillPublic(source="shared" if skill.shelf == EVERYONE else "user", **skill.model_dump())


def read(rt: Runtime, session: Session, skill: SkillPublic, path: str) -> bytes:
    if skill.source == "operator":
        content = rt.shared(OperatorSkills).by_name[skill.name].files.get(path)
    else:
        content = session.exec(select(SkillFile.content).where(*_files_of(skill), SkillFile.path == path)).first()
    if content is None:
        raise NotFound("not_found", f"The skill `{skill.name}` has no file `{path}`. Read the skill to see its files.")
    return content


def body(rt: Runtime, session: Session, skill: SkillPublic) -> str:
    return parse({MAIN_FILE: read(rt, session, skill, MAIN_FILE)}, folder=skill.name).body


def _files_of(skill: SkillPublic) -> tuple[bool, bool]:
    return SkillFile.skill_id == skill.id, SkillFile.version == skill.version
