"""Generated clients send each default that the document gives a request's field, as if the caller had set it."""

import pytest
from fastapi import APIRouter

from app.api.openapi import DescribedApi
from app.core.schemas import Body


@pytest.fixture
async def document(user):
    return await user.get("/openapi.json")


def defaults_in_request_bodies(document):
    """Walks every schema that a body can reach, by any keyword."""
    found, seen = [], set()
    pending = [(path, each.get("requestBody")) for path, item in document["paths"].items() for each in item.values()]
    while pending:
        where, node = pending.pop()
        if isinstance(node, list):
            pending += [(where, item) for item in node]
        elif isinstance(node, dict):
            if "default" in node and not where.endswith(".properties"):
                found.append(where)
            if (name := str(node.get("$ref", "")).rpartition("/")[2]) and name not in seen:
                seen.add(name)
                pending.append((name, document["components"]["schemas"][name]))
            pending += [(f"{where}.{key}", value) for key, value in node.items()]
    return found, seen


async def test_no_request_body_publishes_a_default(document):
    found, seen = defaults_in_request_bodies(document)

    assert {"RunCreate", "AgentUpdate", "CompactionSettings"} <= seen
    assert found == []


async def test_the_description_says_what_leaving_a_field_out_means(document):
    def described(name):
        return document["components"]["schemas"][name]["properties"]["max_parallel_calls"]["description"]

    assert described("AgentCreate").endswith("Default: `4`.")
    assert described("RunCreate").endswith("Default: the saved agent's, or else `4`.")
    assert "Default" not in described("AgentUpdate")


async def test_no_two_schemas_share_a_title(document):
    titles = [schema.get("title", name) for name, schema in document["components"]["schemas"].items()]

    assert sorted(titles) == sorted(set(titles))


class Inner(Body):
    default: bool = True


class Change(Body):
    text: str = ""
    inner: dict[str, list[Inner]] | None = None


def test_a_new_body_is_covered_at_any_depth_and_a_field_may_be_named_default():
    router = APIRouter()

    @router.patch("/things")
    def change(body: Change): ...

    document = DescribedApi([router]).openapi()

    assert defaults_in_request_bodies(document) == ([], {"Change", "Inner"})
    assert "default" in document["components"]["schemas"]["Inner"]["properties"]
