"""What a REST API's document yields, for an admin who is about to list it and for `deputize doctor`."""

from collections import Counter

from pydantic import BaseModel, Field

from app.connections import rest_apis
from app.connections.credentials import auth_required_of_users
from app.core.api_config import Declared
from app.core.config import ListedServer
from app.core.masking import mask_url
from app.upstream.rest.compiling import Document

_MAX_SET_ASIDE = 1000
_MAX_TEXT_CHARS = 512
_MAX_TAGS = 20


class OperationPreview(BaseModel):
    name: str = Field(description="Its tool's name, which `operations` can also hold.")
    method: str
    path: str
    summary: str
    tags: list[str]
    read_only: bool


class UnusableOperation(BaseModel):
    name: str
    method: str
    path: str
    reason: str


class ApiPreview(BaseModel):
    title: str
    version: str
    description: str
    url: str | None = Field(description="The API's base. Null if the document has none, and then `url` is needed.")
    auth: str = Field(description="What a user would have to give, as on a listed server.")
    key_names: list[str]
    declared: Declared
    scopes: list[str] = Field(description="The OAuth scopes that would be asked for.")
    tags: dict[str, int] = Field(description="How many of the operations have each tag.")
    operations: list[OperationPreview]
    set_aside: list[UnusableOperation]
    unmatched_patterns: list[str] = Field(description="Those of `operations` that chose nothing.")


def preview(listed: ListedServer, document: Document) -> ApiPreview:
    declared = listed.declared or document.declared
    listed = listed.model_copy(update={"declared": declared, "url": listed.url or declared.url})
    operations = [
        OperationPreview(
            name=each.name,
            method=each.method,
            path=each.path[:_MAX_TEXT_CHARS],
            summary=each.summary,
            tags=[tag[:_MAX_TEXT_CHARS] for tag in each.tags[:_MAX_TAGS]],
            read_only=each.method in ("GET", "HEAD"),
        )
        for each in document.offered(listed.url or "")
    ]
    set_aside = [
        UnusableOperation(**{name: getattr(each, name)[:_MAX_TEXT_CHARS] for name in UnusableOperation.model_fields})
        for each in document.set_aside(listed.url or "")[:_MAX_SET_ASIDE]
    ]
    return ApiPreview(
        title=document.title,
        version=document.version,
        description=document.description,
        url=listed.url if listed.url == declared.url else mask_url(listed.url or ""),
        auth=auth_required_of_users(listed),
        key_names=[key.name for key in rest_apis.user_keys(listed)],
        declared=declared,
        scopes=list(document.scopes if listed.scopes is None else listed.scopes),
        tags=Counter(tag for each in operations for tag in each.tags),
        operations=operations,
        set_aside=set_aside,
        unmatched_patterns=document.unmatched_patterns,
    )
