from fastapi import APIRouter, Response

from app.api.deps import Caller, Idempotent, Paging, Rt
from app.api.routes.files import DOWNLOAD, UPLOAD, Uploaded, attachment
from app.core.shapes import Page
from app.runs.skills import service as skills
from app.runs.skills.schemas import SkillCreate, SkillDetail, SkillPublic

router = APIRouter(prefix="/v1/skills", tags=["skills"])


@router.post("", status_code=201)
async def create_skill(rt: Rt, caller: Caller, idempotent: Idempotent, body: SkillCreate) -> SkillPublic:
    """Saves a skill for the acting user, or for all users when there is none."""
    skills.require_author(caller)
    return await idempotent.once(SkillPublic, lambda: skills.create(rt, caller, body))


@router.post("/upload", **UPLOAD)
async def upload_skill(rt: Rt, caller: Caller, content: Uploaded, shared: bool = False) -> SkillPublic:
    """Takes a SKILL.md, or a skill's folder as a zip file. It replaces the caller's skill of the same name."""
    return await skills.upload(rt, caller, content, shared=shared)


@router.get("")
async def list_skills(rt: Rt, caller: Caller, paging: Paging) -> Page[SkillPublic]:
    return await skills.list_all(rt, caller, paging)


@router.get("/{id}")
async def get_skill(rt: Rt, caller: Caller, id: str) -> SkillDetail:
    return await skills.get(rt, caller, id)


@router.get("/{id}/files/{path:path}", **DOWNLOAD)
async def download_skill_file(rt: Rt, caller: Caller, id: str, path: str) -> Response:
    return attachment(path, await skills.download(rt, caller, id, path))


@router.delete("/{id}", status_code=204)
async def delete_skill(rt: Rt, caller: Caller, id: str) -> None:
    await skills.remove(rt, caller, id)
