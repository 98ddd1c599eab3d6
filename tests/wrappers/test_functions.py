import inspect
from typing import Any, Literal, get_type_hints

import pytest

from app.wrappers.decoding import decode
from app.wrappers.definitions import ToolDefinition
from app.wrappers.module import generate
from app.wrappers.stubs import stubs
from tests.wrappers.modules import INTEGER, STRING, Recorder, load, module_of, record, text_result

IMAGE = {"type": "image", "data": "AA==", "mimeType": "image/png"}


async def test_leaving_out_differs_from_none():
    module, caller = (
        module_of(ToolDefinition("edit", "", record(due={"type": ["string", "null"], "default": "x"}))),
        Recorder(),
    )
    await module.edit(caller)
    await module.edit(caller, due=None)
    assert [arguments for *_, arguments in caller.calls] == [{}, {"due": None}]


async def test_awkward_names_are_sent_as_the_server_gave_them():
    schema = record(**dict.fromkeys(["from", "caller", "page-size", "2fa", "pageSize", "SERVER"], STRING))
    module, caller = module_of(ToolDefinition("import", "", schema)), Recorder()
    await module.import_(caller, from_="a", caller_="b", page_size="c", arg_2fa="d", pageSize="e", SERVER_="f")
    sent = {"from": "a", "caller": "b", "page-size": "c", "2fa": "d", "pageSize": "e", "SERVER": "f"}
    assert caller.calls == [("notes", "import", sent)]


async def test_tools_that_differ_in_punctuation_each_get_a_function():
    module, caller = module_of(*map(ToolDefinition, ["get-user", "get_user", "get.user"])), Recorder()
    functions = sorted(name for name in vars(module) if name.startswith("get_user"))
    for name in functions:
        await getattr(module, name)(caller)
    called = dict(zip(functions, (tool for _, tool, _ in caller.calls), strict=True))
    assert called["get_user"] == "get_user"
    assert sorted(called.values()) == ["get-user", "get.user", "get_user"]


def test_a_description_stays_in_its_docstring():
    description = 'Ends """ here \\ and \0 \u202e\n"""\nraise SystemExit'
    assert inspect.getdoc(module_of(ToolDefinition("tool", description)).tool) == description


def test_alternatives_at_the_root_offer_every_argument():
    options = [record(["id", "page"], id=STRING, page=STRING), record(["id", "url"], id=INTEGER, url=STRING)]
    function = module_of(ToolDefinition("fetch", "", {"anyOf": options})).fetch
    parameters = inspect.signature(function).parameters
    assert [name for name, each in parameters.items() if each.default is each.empty] == ["caller", "id"]
    assert list(parameters) == ["caller", "id", "page", "url"]
    assert get_type_hints(function)["id"] == str | int


def test_all_of_joins_keys_and_tagged_unions_are_named_by_tag():
    cat = {"allOf": [{"$ref": "#/definitions/pet"}, record(["kind"], kind={"const": "cat"})]}
    schema = record(pet={"oneOf": [cat, STRING]}) | {"definitions": {"pet": record(["age"], age=INTEGER)}}
    declared = module_of(ToolDefinition("adopt", "", schema)).AdoptPetCat
    assert get_type_hints(declared) == {"age": int, "kind": Literal["cat"]}
    assert declared.__required_keys__ == {"age", "kind"}


def test_schemas_that_are_very_deep_or_multiply_still_give_a_small_module():
    deep = STRING
    for _ in range(300):
        deep = {"type": "array", "items": deep}
    doubling = {
        f"{kind}{level}": {kind: [{"$ref": f"#/$defs/{kind}{level + 1}"}] * 4}
        for level in range(60)
        for kind in ("allOf", "anyOf")
    }
    schema = record(deep=deep, a={"$ref": "#/$defs/allOf0"}, b={"$ref": "#/$defs/anyOf0"}, me={"$ref": "#"})
    source = generate("notes", [ToolDefinition("tool", "", schema | {"$defs": doubling})])
    assert len(source) < 40_000
    assert inspect.iscoroutinefunction(load(source).tool)


def test_a_reference_to_another_document_is_any():
    function = module_of(ToolDefinition("tool", "", record(["a"], a={"$ref": "other.json"}))).tool
    assert get_type_hints(function)["a"] is Any


@pytest.mark.parametrize(
    ("result", "value"),
    [
        (text_result("ignored") | {"structuredContent": {}}, {}),
        (text_result('{"a": 1}'), {"a": 1}),
        (text_result("42"), "42"),
        (text_result("[not JSON"), "[not JSON"),
        (text_result("[" * 100_000), "[" * 100_000),
        (text_result("a", "[1]"), ["a", [1]]),
        ({"content": [IMAGE]}, IMAGE),
        ({"content": []}, None),
        ({}, None),
    ],
    ids=range(9),
)
def test_decoding(result, value):
    assert decode(result) == module_of().decode(result) == value


def test_stubs_are_compact():
    schema = record(["from"], **{"from": STRING | {"description": "Sender."}, "limit": INTEGER})
    (stub,) = stubs(
        [ToolDefinition("mail__list-all", "Lists mail.", schema, record(["n"], n=INTEGER))]
    ).functions.values()
    assert stub.text.split("\n") == [
        "class MailListAllResult(TypedDict):",
        "    n: int",
        "async def mail__list_all(*, from_: str, limit: int = ...) -> MailListAllResult:",
        '    """Lists mail.',
        "",
        "    Args:",
        "        from_: Sender.",
        '    """',
        "    ...",
    ]
    assert (stub.tool, stub.parameters) == ("mail__list-all", {"from_": "from", "limit": "limit"})
