from posixpath import basename
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from starlette.datastructures import UploadFile

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, PageQueryDep, ReservationDep, ServicesDep
from app.core.errors import Invalid
from app.core.schemas import Page
from app.runs.features.workspace import service as workspace
from app.runs.schemas import FilePublic

router = APIRouter(prefix="/v1/sessions/{id}/files", tags=["files"], route_class=AdmittedRoute)

_BYTES = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
UPLOAD: dict[str, Any] = {"openapi_extra": {"requestBody": _BYTES}}
DOWNLOAD: dict[str, Any] = {"response_class": Response, "responses": {200: _BYTES}}


async def _uploaded(request: Request, _: Caller) -> bytes:
    """The body as it is, or the one file of a form, as `curl -F` and browsers send it."""
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        return await request.body()
    async with request.form(max_files=10, max_fields=10) as form:
        files = [part for _, part in form.multi_items() if isinstance(part, UploadFile)]
        if len(files) != 1:
            raise Invalid("invalid_upload", "The form must hold one file. Or send the file itself as the body.")
        return await files[0].read()


Uploaded = Annotated[bytes, Depends(_uploaded)]


def attachment(path: str, content: bytes, **headers: str) -> Response:
    """Models and users write these files, so a browser must never run one as a page of ours."""
    headers["content-disposition"] = f"attachment; filename*=UTF-8''{quote(basename(path), safe='')}"
    headers["content-security-policy"] = "sandbox; default-src 'none'"
    return Response(content, media_type="application/octet-stream", headers=headers)


@router.get("")
async def list_files(
    services: ServicesDep,
    caller: Caller,
    id: str,
    list_query: PageQueryDep,
    path: Annotated[str, Query(description="A folder or glob.")] = "",
) -> Page[FilePublic]:
    """In the order of their paths."""
    return await workspace.list_all(services.db, caller, id, list_query, path)


@router.get("/{path:path}", **DOWNLOAD)
async def download_file(
    services: ServicesDep, caller: Caller, id: str, path: str, reservation: ReservationDep
) -> Response:
    file = await workspace.download(services.db, caller, id, path, reservation)
    return attachment(file.path, file.content, etag=f'"{file.sha256}"')


@router.put("/{path:path}", **UPLOAD)
async def upload_file(
    services: ServicesDep,
    caller: Caller,
    id: str,
    path: str,
    content: Uploaded,
    if_match: Annotated[str | None, Header(description="Write only if the file still has this ETag.")] = None,
) -> FilePublic:
    """Makes or replaces the file, byte for byte."""
    return await workspace.upload(services, caller, id, path, content, if_match=if_match)


@router.delete("/{path:path}", status_code=204)
async def delete_file(services: ServicesDep, caller: Caller, id: str, path: str) -> None:
    await workspace.remove(services.db, caller, id, path)
