from fastapi import APIRouter

from app.api.admission import AdmittedRoute
from app.api.deps import Caller, ListQueryDep, ServicesDep
from app.core.schemas import Page
from app.notices import service as notices
from app.notices.schemas import MailPublic, MailStatus

router = APIRouter(prefix="/v1/mail", tags=["mail"], route_class=AdmittedRoute)


@router.get("")
async def list_mail(
    services: ServicesDep, caller: Caller, list_query: ListQueryDep, status: MailStatus | None = None
) -> Page[MailPublic]:
    """The last seven days' mail, with why any of it failed. `user` and `team` are the recipient's."""
    return await notices.list_all(services.db, caller, list_query, status=status)
