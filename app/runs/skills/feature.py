"""Puts each skill's description in the prompt, and serves the rest when the model asks."""

import asyncio
from typing import NamedTuple

from pydantic import Field

from app.calls.built_in import BuiltIn, Done, done
from app.calls.errand import Errand
from app.core.db.models import Owner
from app.core.errors import Invalid, NotFound
from app.core.runtime import Runtime
from app.runs.harness import Feature
from app.runs.schemas import Plan
from app.runs.skills import shelf
from app.runs.skills.format import MAIN_FILE
from app.runs.skills.schemas import SkillPublic
from app.runs.workspace import paths, reading, tools

_ALL = "*"
_ABOUT = "Each skill below holds instructions for one kind of task. Before such a task, read it with `read_skill`."


class _Pin(NamedTuple):
    """A skill as it was when the run was accepted."""

    id: str
    name: str
    version: int
    description: str


class _Read(reading.Window):
    name: str
    path: str = Field(default="", description="One of the skill's other files. Default: its instructions.")


class Skills(Feature):
    _offered: dict[str, SkillPublic]

    @classmethod
    async def check(cls, rt: Runtime, owner: Owner, plan: Plan) -> None:
        if not plan.skills:
            return
        found = await rt.db.read(lambda session: shelf.available(rt, session, owner.user_id))
        if missing := sorted(set(plan.skills) - {_ALL, *found}):
            raise Invalid("unknown_skill", f"There is no skill `{missing[0]}`. GET /v1/skills lists them.")
        wanted = (skill for name, skill in found.items() if name in plan.skills or _ALL in plan.skills)
        plan.pinned["skills"] = [skill.model_dump(include=set(_Pin._fields)) for skill in wanted]

    async def set_up(self) -> None:
        if not self.plan.skills:
            return
        pins = [_Pin(**each) for each in self.plan.pinned.get("skills", ())]
        found = await self.rt.db.read(lambda session: shelf.by_id(self.rt, session, [pin.id for pin in pins]))
        self._offered = {}
        for pin in pins:
            if pin.id in found:
                self._offered[pin.name] = await self._as_pinned(found[pin.id], pin)
            else:
                self._warn("skill_gone", f"The skill `{pin.name}` was deleted.")
        if self._offered:
            listed = (f"- {name}: {skill.description}" for name, skill in self._offered.items())
            self.harness.instructions.append("\n".join([_ABOUT, *listed]))
        about = "Reads a skill's instructions, or one of its files."
        self.harness.toolbox.add(BuiltIn("read_skill", about, _Read.input_schema(), self._read, read_only=True))

    async def _as_pinned(self, skill: SkillPublic, pin: _Pin) -> SkillPublic:
        if skill.version == pin.version:
            return skill
        if then := await self.rt.db.read(lambda session: shelf.earlier(session, skill, pin.version)):
            return then.model_copy(update={"description": pin.description})
        self._warn("skill_changed", f"Version {pin.version} of `{pin.name}` is gone, so the run uses {skill.version}.")
        return skill

    def _warn(self, code: str, detail: str) -> None:
        self.harness.toolbox.warnings.append({"code": code, "detail": detail})

    async def _read(self, errand: Errand) -> Done:
        asked = _Read.of(errand.call)
        if (skill := self._offered.get(asked.name)) is None:
            raise NotFound("unknown_skill", f"You have no such skill. Yours are: {', '.join(self._offered) or 'none'}.")
        if path := paths.folder(asked.path):
            content = await self.rt.db.scan(lambda session: shelf.read(self.rt, session, skill, path))
            return await asyncio.to_thread(tools.show, path, content, asked)
        body = await self.rt.db.read(lambda session: shelf.body(self.rt, session, skill))
        others = [path for path in skill.files if path != MAIN_FILE]
        files = f"\n\n[Read its other files by giving `path`: {', '.join(others)}]" if others else ""
        return done((body or skill.description) + files)
