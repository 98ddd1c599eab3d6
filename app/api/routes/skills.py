from fastapi import APIRouter, Response

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, Idempotent, ListQueryDep, ReservationDep, ServicesDep
from app.api.routes.files import DOWNLOAD, UPLOAD, Uploaded, attachment
from app.core.schemas import Label, Page
from app.runs.features.skills import service as skills
from app.runs.schemas import Sharing, SharingUpdate, SkillCreate, SkillDetail, SkillPublic

router = APIRouter(prefix="/v1/skills", tags=["skills"], route_class=AdmittedRoute)


@router.post("", status_code=201)
async def create_skill(services: ServicesDep, caller: Caller, idempotent: Idempotent, body: SkillCreate) -> SkillPublic:
    """Saves a skill for the acting user, or with no user, for all whom the key manages."""
    skills.require_author(caller)
    return await idempotent.once(SkillPublic, lambda: skills.create(services, caller, body))


@router.post("/upload", **UPLOAD)
async def upload_skill(
    services: ServicesDep, caller: Caller, content: Uploaded, shared: bool = False, team: Label | None = None
) -> SkillPublic:
    """Takes a SKILL.md, or a skill's folder as a zip file. It replaces the caller's skill of the same name."""
    return await skills.upload(services, caller, content, Sharing(shared=shared or team is not None, team=team))


@router.get("")
async def list_skills(services: ServicesDep, caller: Caller, list_query: ListQueryDep) -> Page[SkillPublic]:
    return await skills.list_all(services, caller, list_query)


@router.get("/{id}")
async def get_skill(services: ServicesDep, caller: Caller, id: str) -> SkillDetail:
    return await skills.get(services, caller, id)


@router.get("/{id}/files/{path:path}", **DOWNLOAD)
async def download_skill_file(
    services: ServicesDep, caller: Caller, id: str, path: str, reservation: ReservationDep
) -> Response:
    return attachment(path, await skills.download(services, caller, id, path, reservation))


@router.patch("/{id}")
async def update_skill(services: ServicesDep, caller: Caller, id: str, body: SharingUpdate) -> SkillPublic:
    """Shares or unshares it. An upload changes its files."""
    return await skills.share(services, caller, id, body)


@router.delete("/{id}", status_code=204)
async def delete_skill(services: ServicesDep, caller: Caller, id: str, force: bool = False) -> None:
    """Refused while a saved agent names it, unless `force` is set."""
    await skills.remove(services, caller, id, force=force)
