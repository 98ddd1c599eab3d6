import io
from urllib.parse import unquote

import pytest
from werkzeug.test import EnvironBuilder

from app.core.errors import Invalid
from app.openapi.document import read_document
from app.openapi.requests import build_request
from tests.openapi.helpers import body_of, document, operation, parameter

VALUES = ("a b", ["x", "y,z"], {"w": 1.0, "on": True})


@pytest.mark.parametrize(
    ("location", "style", "explode", "expected"),
    [
        ("path", "simple", False, ["a%20b", "x,y%2Cz", "w,1,on,true"]),
        ("path", "simple", True, ["a%20b", "x,y%2Cz", "w=1,on=true"]),
        ("path", "label", False, [".a%20b", ".x,y%2Cz", ".w,1,on,true"]),
        ("path", "label", True, [".a%20b", ".x.y%2Cz", ".w=1.on=true"]),
        ("path", "matrix", False, [";p=a%20b", ";p=x,y%2Cz", ";p=w,1,on,true"]),
        ("path", "matrix", True, [";p=a%20b", ";p=x;p=y%2Cz", ";w=1;on=true"]),
        ("query", "form", False, ["p=a%20b", "p=x,y%2Cz", "p=w,1,on,true"]),
        ("query", "form", True, ["p=a%20b", "p=x&p=y%2Cz", "w=1&on=true"]),
        ("query", "spaceDelimited", False, ["p=a%20b", "p=x%20y%2Cz", "p=w%201%20on%20true"]),
        ("query", "pipeDelimited", False, ["p=a%20b", "p=x%7Cy%2Cz", "p=w%7C1%7Con%7Ctrue"]),
        ("query", "deepObject", True, ["p=a%20b", "p%5B0%5D=x&p%5B1%5D=y%2Cz", "p%5Bw%5D=1&p%5Bon%5D=true"]),
        ("header", "simple", False, ["a b", "x,y,z", "w,1,on,true"]),
        ("header", "simple", True, ["a b", "x,y,z", "w=1,on=true"]),
        ("cookie", "form", False, ["p=a%20b", "p=x,y%2Cz", "p=w,1,on,true"]),
        ("cookie", "form", True, ["p=a%20b", "p=x; p=y%2Cz", "w=1; on=true"]),
    ],
)
def test_styles(location, style, explode, expected):
    path = "/{p}" if location == "path" else "/"
    styled = operation(path, parameters=[parameter("p", location, style=style, explode=explode)])
    requests = [build_request(styled, {"p": value}) for value in VALUES]
    assert ["".join([each.path[1:], each.query, *each.headers.values()]) for each in requests] == expected


def test_a_query_joins_the_paths_own_and_leaves_out_nulls():
    parameters = [parameter("next", "query", allowReserved=True), parameter("page", "query")]
    request = build_request(
        operation("/é/{id}?acl#2", parameters=parameters), {"id": 7, "next": "/a?b&c#", "page": None}
    )
    assert request.url("https://api.test/v1/?v=2") == "https://api.test/v1/%C3%A9/7?v=2&acl&next=/a?b%26c%23"


def test_a_form_nests_as_stripes_does():
    form = body_of({}, "application/x-www-form-urlencoded", encoding={"items": {"style": "deepObject"}})
    body = {"items": [{"price": "p1", "tags": ["a"]}], "note": "", "gone": None, "address": {"city": "Oslo"}}
    request = build_request(operation(requestBody=form), {"body": body})
    assert unquote(request.body) == 'items[0][price]=p1&items[0][tags][0]=a&note=&address={"city":"Oslo"}'


def test_a_server_reads_multipart_files_and_fields():
    fields = {"scans": {"type": "array", "items": {"format": "binary"}}, "file": {"type": "string"}, "meta": {}}
    form = body_of({"properties": fields}, "multipart/form-data", encoding={"scans": {"contentType": "image/*"}})
    scans = [
        {"filename": "a.png", "base64": "AP8="},
        {"filename": 'b"\r\nX: 1', "content_type": "text/csv", "text": "é"},
    ]
    request = build_request(operation(requestBody=form), {"body": {"scans": scans, "file": "hi", "meta": {"n": 1}}})
    received = EnvironBuilder(
        method="POST", headers=request.headers, input_stream=io.BytesIO(request.body)
    ).get_request()
    with received:
        assert [
            (name, each.filename, each.mimetype, each.read()) for name, each in received.files.items(multi=True)
        ] == [
            ("scans", "a.png", "image/png", b"\x00\xff"),
            ("scans", 'b"%0D%0AX: 1', "text/csv", "é".encode()),
            ("file", "file", "application/octet-stream", b"hi"),
        ]
        assert received.form.to_dict() == {"meta": '{"n":1}'}


@pytest.mark.parametrize(
    ("media_type", "schema", "value", "sent_as", "content"),
    [
        ("*/*", {"type": "object"}, {"a": None}, "application/json", b'{"a":null}'),
        ("*/*", {"format": "binary"}, {"base64": "AP8="}, "application/octet-stream", b"\x00\xff"),
        ("application/vnd.api+json", {}, "text", "application/vnd.api+json", b'"text"'),
        ("application/xml", {"type": "object"}, "<a/>", "application/xml", b"<a/>"),
    ],
)
def test_other_bodies(media_type, schema, value, sent_as, content):
    request = build_request(operation(requestBody=body_of(schema, media_type)), {"body": value})
    assert (request.headers, request.body) == ({"Content-Type": sent_as}, content)


@pytest.fixture(scope="module")
def delete_item():
    parameters = [
        *(parameter(name, "header") for name in ("X-Trace", "Authorization", "host", "X_Key", "X-Tenant-Key")),
        parameter("X-HTTP-Method-Override", "header"),
        *(parameter(name, "query") for name in ("filter", "owner", "token")),
        parameter("prefs", "cookie"),
    ]
    paths = {
        "/items/{id}": {"delete": {"operationId": "deleteItem", "parameters": parameters}},
        "/items/all": {"delete": {}},
        "/items/{item}/keys": {"delete": {}},
        "/items/recent": {"get": {}},
    }
    places = {"X-Key": "header", "token": "query", "sid": "cookie"}
    schemes = {name: {"type": "apiKey", "in": place, "name": name} for name, place in places.items()}
    raw = document(paths, components={"securitySchemes": schemes})
    return read_document(raw, patterns=["deleteItem"], credential_names=["x-tenant-key"]).operations[0]


def test_credentials_and_routing_headers_are_not_arguments(delete_item):
    assert list(delete_item.input_schema["properties"]) == ["id", "X-Trace", "filter", "owner", "prefs"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(({"id": value}, "is part of the path") for value in ("", None, [], ".", "..", "/", "a/../b", "..\\a", "..;")),
        *(({"id": value}, "another operation, DELETE /items/") for value in ("all", "ALL/", "./all", "7/keys")),
        ({"Authorization": "Bearer x"}, "is not an argument"),
        ({"X-Trace": "a\r\nHost: b"}, "one line of ASCII"),
        ({"filter": {"TOKEN": "x"}}, "cannot set the query parameter `TOKEN`"),
        ({"filter": {"token[]": "x"}}, "cannot set the query parameter"),
        ({"filter": {"owner": "x"}}, "cannot set the query parameter `owner`"),
        ({"filter": {"_method": "PUT"}}, "cannot set the query parameter `_method`"),
        ({"prefs": {"sid": "x"}}, "cannot set the cookie parameter `sid`"),
    ],
)
def test_arguments_that_reach_too_far_are_refused(delete_item, arguments, message):
    with pytest.raises(Invalid, match=message):
        build_request(delete_item, {"id": "7"} | arguments)


@pytest.mark.parametrize("value", ["recent", "a/b", "//other.test", "@other.test", "a?b#c", "%2e%2e", "v1..v2", "..."])
def test_a_value_stays_in_its_segment(delete_item, value):
    request = build_request(delete_item, {"id": value, "prefs": "a; sid=x"})
    assert [unquote(each) for each in request.path.split("/")] == ["", "items", value]
    assert not set(request.path) & set("?#@")
    assert request.headers == {"Cookie": "prefs=a%3B%20sid%3Dx"}


def test_a_header_that_became_a_credential_later_is_refused(delete_item):
    with pytest.raises(Invalid, match="the connection sets"):
        build_request(delete_item, {"id": "7", "X-Trace": "x"}, credential_names=["x-trace"])


@pytest.mark.parametrize("placeholder", ["{+name}", "{name+}"])
def test_a_value_keeps_its_slashes_where_the_path_says_so(placeholder):
    paths = {
        f"/v1/{placeholder}": {"get": {"parameters": [parameter("name", "path")]}},
        "/v1/{+name}:access": {"get": {}},
        "/v1/{+parent}/keys": {"get": {}},
    }
    get, access, _ = read_document(document(paths)).operations

    assert build_request(get, {"name": "projects/a b/topics/%2F?"}).path == "/v1/projects/a%20b/topics/%252F%3F"
    assert build_request(access, {"name": "projects/7"}).path == "/v1/projects/7:access"
    for name in ("a/../../b", "a/..", "a/./b", "/a", "a//b", "a/", "a/..\\b"):
        with pytest.raises(Invalid, match="is part of the path"):
            build_request(get, {"name": name})
    for name in ("projects/7/keys", "projects/7:access"):
        with pytest.raises(Invalid, match="another operation"):
            build_request(get, {"name": name})
