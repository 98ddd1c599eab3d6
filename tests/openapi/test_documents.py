import pickle
import random
from pathlib import Path

import pytest

from app.catalog.definitions import ListedTools
from app.core import jsontext, schema_checks
from app.core.errors import Invalid
from app.openapi.document import read_document
from app.openapi.models import Api, OAuthFlow, SecurityScheme
from app.openapi.parsing import parse
from app.openapi.requests import build_request
from tests.openapi.helpers import body_of, document, operation, parameter, ref

SHOP = Path(__file__).with_name("shop.yaml").read_text()
SHOP_JSON = jsontext.dumps(parse(SHOP.encode()))
SWAGGER = """
swagger: 2.0
host: api.test
basePath: /v2/
schemes: [http, https]
produces: [text/csv, application/json]
securityDefinitions:
  login: {type: basic}
  oauth: {type: oauth2, flow: accessCode, authorizationUrl: /authorize, tokenUrl: /token, scopes: {read: Read}}
security: [{oauth: [read]}]
parameters:
  tags: {name: tags, in: query, type: array, items: {type: string}}
paths:
  /notes:
    parameters: [{$ref: "#/parameters/tags"}]
    put:
      security: []
      parameters: [{name: note, in: body, required: yes, schema: {$ref: "#/definitions/Note"}}]
    post:
      parameters:
        - {name: tags, in: query, type: array, collectionFormat: multi}
        - {name: ids, in: formData, type: array, collectionFormat: pipes, required: true}
definitions:
  Note: {type: string, x-nullable: true}
"""


@pytest.mark.parametrize(
    "raw",
    [
        SHOP.encode("utf-8-sig"),
        SHOP.replace("\n", "\r\n").encode("utf-16"),
        f"%YAML 1.2\n---\n{SHOP}---\n".encode(),
        SHOP.replace('"200"', "200").encode(),
        SHOP_JSON.encode("utf-8-sig"),
        SHOP_JSON.replace("]}", "],}").encode(),
    ],
    ids=["mark", "windows", "markers", "integer-keys", "json-with-mark", "trailing-commas"],
)
def test_a_document_reads_the_same_however_it_was_saved(raw):
    assert read_document(raw) == read_document(SHOP.encode())


def test_yaml_values_stay_as_they_were_typed():
    text = """
        a: [NO, on, 2024-01-01, 12:30, 007, 1.10, =, .inf, 1.5, -2, True, ~, !!str 3]
        200: &x {b: 1, c: 2}
        d: {c: 3, <<: *x}
        e: "\\uD83D\\uDE00\u2028pasted\x92"
    """
    assert parse(text.encode()) == {
        "a": ["NO", "on", "2024-01-01", "12:30", "007", "1.10", "=", ".inf", 1.5, -2, True, None, "3"],
        "200": {"b": 1, "c": 2},
        "d": {"b": 1, "c": 3},
        "e": "😀 pasted ",
    }


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no `openapi` or `swagger` field"),
        ("<!doctype html>", "a web page"),
        ('{"info": {"_postman_id": "1"}}', "Postman"),
        ('{"swaggerVersion": "1.2"}', "version 1.2. Convert it"),
        ('{"openapi": "3.0.0",\n// note\n"paths": {}}', "not valid JSON.*line 2"),
        ("openapi: 3.0.0\npaths:\n\t/a: {}", "not valid YAML.*line 3. Indent with spaces"),
        ("```yaml\nopenapi: 3.0.0\n```", "Remove the code fence"),
        ("title: caf\xe9", "Save it as UTF-8"),
        ("a: 1\n---\nb: 2", "several YAML documents"),
        ("a: &a [*a]", "alias `\\*a`"),
        pytest.param(ALIAS_BOMB, "aliases expand", id="alias-bomb"),
        pytest.param("a: " + "[" * 300 + "]" * 300, "nests over", id="deep-yaml"),
        pytest.param('{"a":' * 100_000, "nests over", id="deep-json"),
    ],
)
def test_what_is_not_a_document_is_refused_with_the_cause(text, message):
    with pytest.raises(Invalid, match=message):
        read_document(text.encode("latin-1"))


def test_what_is_read_survives_storage_and_another_process():
    api = read_document(SHOP.encode())
    assert Api.from_json(api.to_json()) == pickle.loads(pickle.dumps(api)) == api


def test_swagger_is_converted():
    api = read_document(SWAGGER.encode())
    put, post = api.operations
    assert api.base_urls == ["https://api.test/v2", "http://api.test/v2"]
    flow = OAuthFlow("https://api.test/authorize", "https://api.test/token", scopes=["read"])
    assert api.security_schemes == {
        "login": SecurityScheme("basic"),
        "oauth": SecurityScheme("oauth2", flows={"authorizationCode": flow}),
    }
    assert (put.security, post.security) == ([], [{"oauth": ["read"]}])
    assert (put.input_schema["properties"]["body"], put.input_schema["required"]) == (
        {"type": ["string", "null"]},
        ["body"],
    )
    request = build_request(put, {"tags": ["a", "b"], "body": "hi"})
    assert (request.query, request.body, request.headers["Accept"]) == ("tags=a,b", b'"hi"', "application/json")
    request = build_request(post, {"tags": ["a", "b"], "body": {"ids": [1, 2]}})
    assert (request.query, request.body) == ("tags=a&tags=b", b"ids=1%7C2")


@pytest.mark.parametrize(
    ("servers", "expected"),
    [
        ([], ["https://docs.test"]),
        ([{"url": "../v1/"}, {"url": "//api.test"}], ["https://docs.test/v1", "https://api.test"]),
        (
            [{"url": "https://{r}.api.test:{p}", "variables": {"r": {"enum": ["eu"]}, "p": {"default": 8443}}}],
            ["https://eu.api.test:8443"],
        ),
        ([{"url": "https://{tenant}.api.test"}, {"url": "file:///etc"}, {"url": "https://["}], []),
        ([{"url": "."}, {"url": "#top"}], ["https://docs.test/specs", "https://docs.test/specs/api.json"]),
    ],
)
def test_base_urls_resolve_without_the_secrets_of_the_documents_url(servers, expected):
    source_url = "https://ada:secret@docs.test/specs/api.json?key=secret"
    assert read_document(document({}, servers=servers), source_url=source_url).base_urls == expected


def test_names_do_not_depend_on_order_or_on_what_is_chosen():
    paths = {
        "/a/{id}": {"get": {"operationId": "list", "tags": ["Read only"]}, "put": {}},
        "/b": {"get": {"operationId": "list"}, "post": {"operationId": "issues/create [v2]"}},
    }
    names = {"list_get_a_id", "put_a_id", "list_get_b", "issues/create [v2]"}
    for each in (paths, dict(reversed(paths.items()))):
        assert {found.name for found in read_document(document(each)).operations} == names
    chosen = read_document(document(paths), patterns=["Read*", "*[v2]", "nothing"])
    assert [each.name for each in chosen.operations] == ["list_get_a_id", "issues/create [v2]"]
    assert chosen.unmatched_patterns == ["nothing"]


def test_clashing_arguments_each_reach_their_own_place():
    parameters = [parameter("id", "query"), parameter("id_query", "query"), parameter("body", "query")]
    clashing = operation("/{id}", parameters=parameters, requestBody=body_of({}))
    request = build_request(clashing, {"id": 1, "id_query_query": 2, "id_query": 3, "body_query": 4, "body": 5})
    assert (request.path, request.query, request.body) == ("/1", "id=2&id_query=3&body=4", b"5")


def test_an_operation_that_cannot_be_offered_does_not_spoil_the_rest():
    paths = {
        "/remote": {"post": {"requestBody": body_of({"items": {"$ref": "https://other.test/a.json"}})}},
        "/missing": {"post": {"requestBody": body_of(ref("Gone"))}},
        "/loop": {"get": {"parameters": [ref("Loop")]}},
        "/../admin": {"get": {}},
        "/fine": {"get": {"responses": {"200": {"$ref": "other.yaml"}}}, "trace": {}},
        "/split": {"$ref": "paths/split.yaml"},
    }
    api = read_document(document(paths, {"Loop": ref("Loop")}))
    assert [each.name for each in api.operations] == ["get_fine"]
    causes = ["none is fetched", "not in the document", "back to itself", "`..`", "TRACE", "paths/split.yaml"]
    assert [cause for each, cause in zip(api.set_aside, causes, strict=True) if cause not in each.reason] == []


async def test_the_pin_changes_with_what_is_sent():
    def tool(path="/a", method="post", location="query", explode=True, media_type="application/json", **fields):
        parameters = [parameter("p", location, explode=explode)]
        return operation(
            path, method, operationId="a", parameters=parameters, requestBody=body_of({}, media_type), **fields
        ).tool()

    changed = [
        tool("/b"),
        tool(method="put"),
        tool(location="header"),
        tool(explode=False),
        tool(media_type="text/json"),
    ]
    tools = [tool(), tool(tags=["new"]), *changed, tool(servers=[{"url": "https://other.test"}])]
    first, same, *others = [(await ListedTools.read({"tools": [each]})).digests["a"] for each in tools]
    assert first == same
    assert len({first, *others}) == 7
    assert [tool(method=each)["annotations"]["readOnlyHint"] for each in ("get", "head", "options")] == [
        True,
        True,
        False,
    ]


def test_many_operations_get_smaller_schemas_and_then_a_refusal():
    fields = {f"p{n}": {"description": "x" * 500} for n in range(100)}
    paths = {f"/{n}": {"post": {"tags": ["big"], "requestBody": body_of(ref("Big"))}} for n in range(10)}
    raw = document(paths, {"Big": {"properties": fields}})
    assert len(read_document(raw, max_bytes=200_000).to_json()) < 200_000 < len(read_document(raw).to_json())
    with pytest.raises(Invalid, match=r"over 2,000 bytes.*`operations`"):
        read_document(raw, max_bytes=2000)
    with pytest.raises(Invalid, match=r"10 operations, and the limit is 9.*tags are big"):
        read_document(raw, max_operations=9)


@pytest.mark.parametrize("text", [SHOP, SWAGGER], ids=["openapi", "swagger"])
def test_values_of_the_wrong_type_never_crash_or_break_a_schema(text):
    rng, clean = random.Random(1), jsontext.encode(parse(text.encode()))
    junk = [None, True, -1, 1e300, "", "{", [], [[]], [None], {}, {"a": 1}, {"$ref": "#"}, {"$ref": 1}]
    for _ in range(150):
        damaged = jsontext.loads(clean)
        places = [(holder, key) for holder, key in places_in(damaged) if key not in ("openapi", "swagger")]
        for holder, key in rng.sample(places, 6):
            holder[key] = rng.choice(junk)
        api = read_document(jsontext.encode(damaged))
        assert Api.from_json(api.to_json()) == api
        for each in api.operations:
            assert schema_checks.find_fault(jsontext.encode(each.input_schema), strict=False) is None


def places_in(value):
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(each, dict | list):
            yield from places_in(each)
