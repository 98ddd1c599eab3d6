"""Puts each skill's description in the prompt, and serves the rest when the model asks."""

import asyncio
from typing import NamedTuple

from pydantic import Field
from sqlmodel import Session

from app.calls.built_in import BuiltIn, Done, done
from app.calls.context import CallContext
from app.core.db.models import Owner
from app.core.errors import Invalid, NotFound
from app.runs import agent_lookup
from app.runs.audience import Audience
from app.runs.deps import RunServices
from app.runs.execution import Feature
from app.runs.features.skills import service as skills
from app.runs.features.workspace import feature as workspace
from app.runs.files import normalize_folder
from app.runs.schemas import Plan, References, SkillPublic
from app.runs.skill_format import MAIN_FILE

_INSTRUCTIONS = (
    "Each skill below holds instructions for one kind of task. Before such a task, read it with `read_skill`."
)


class _PinnedSkill(NamedTuple):
    """A skill as it was when the run was accepted."""

    id: str
    name: str
    version: int
    description: str


class _ReadSkill(workspace.LineRange):
    name: str
    path: str = Field(default="", description="One of the skill's other files. Default: its instructions.")


def _resolve(services: RunServices, session: Session, user: Audience, plan: Plan) -> dict[str, SkillPublic]:
    """The plan's skills by name. Where a shared agent's and the user's have one name, the agent's is used."""
    bound = plan.references.get("skills", References())
    found = skills.by_name_and_id(services, session, agent_lookup.audience_of(bound, user))
    named: dict[str, SkillPublic] = {}
    for name in sorted(set(plan.skills) - {skills.ALL}):
        if (skill := skills.pick(found, bound.ids.get(name, name))) is None:
            raise agent_lookup.reference_not_found("skills", name, bound)
        if named.setdefault(skill.name, skill).id != skill.id:
            raise Invalid("invalid_agent", f"Two of the `skills` are called `{skill.name}`. Leave one out.")
    if skills.ALL not in plan.skills:
        return named
    return {name: found.get(name, skill) for name, skill in skills.available(services, session, user).items()} | named


class SkillsFeature(Feature):
    _offered: dict[str, SkillPublic]

    @classmethod
    async def check(cls, services: RunServices, owner: Owner, plan: Plan) -> None:
        if plan.skills and "skills" not in plan.pinned:
            wanted = await services.db.read(lambda session: _resolve(services, session, Audience.of(owner), plan))
            plan.pinned["skills"] = [
                wanted[name].model_dump(include=set(_PinnedSkill._fields)) for name in sorted(wanted)
            ]

    async def set_up(self) -> None:
        if not self.plan.skills:
            return
        pins = [_PinnedSkill(**each) for each in self.plan.pinned.get("skills", ())]
        found = await self.services.db.read(
            lambda session: skills.by_id(self.services, session, self.run.user_id, [pin.id for pin in pins])
        )
        self._offered = {}
        for pin in pins:
            if pin.id in found:
                self._offered[pin.name] = await self._as_pinned(found[pin.id], pin)
            else:
                self._warn("skill_gone", f"The skill `{pin.name}` was deleted, or is no longer shared.")
        if self._offered:
            listed = (f"- {name}: {skill.description}" for name, skill in self._offered.items())
            self.execution.instructions.append("\n".join([_INSTRUCTIONS, *listed]))
        about = "Reads a skill's instructions, or one of its files."
        self.execution.toolbox.add(BuiltIn("read_skill", about, _ReadSkill.input_schema(), self._read, read_only=True))

    async def _as_pinned(self, skill: SkillPublic, pin: _PinnedSkill) -> SkillPublic:
        if skill.version == pin.version:
            return skill
        if then := await self.services.db.read(lambda session: skills.earlier_version(session, skill, pin.version)):
            return then.model_copy(update={"description": pin.description})
        self._warn("skill_changed", f"Version {pin.version} of `{pin.name}` is gone, so the run uses {skill.version}.")
        return skill

    def _warn(self, code: str, detail: str) -> None:
        self.execution.toolbox.warnings.append({"code": code, "detail": detail})

    async def _read(self, context: CallContext) -> Done:
        asked = _ReadSkill.of(context.call)
        if (skill := skills.pick(self._offered, asked.name)) is None:
            raise NotFound("unknown_skill", f"You have no such skill. Yours are: {', '.join(self._offered) or 'none'}.")
        if path := normalize_folder(asked.path):
            content = await self.services.db.scan(
                lambda session: skills.read_file(self.services, session, skill, path), for_call_of=context.call.user_id
            )
            return await asyncio.to_thread(workspace.file_result, path, content, asked, "person")
        body = await self.services.db.read(lambda session: skills.read_body(self.services, session, skill))
        others = [path for path in skill.files if path != MAIN_FILE]
        files = f"\n\n[Read its other files by giving `path`: {', '.join(others)}]" if others else ""
        return done((body or skill.description) + files, author="person")
