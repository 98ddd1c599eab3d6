"""For any tools, the generated code compiles, is formatted and typed, and sends exactly the arguments it is given."""

import ast
import builtins
import inspect
import json
import shlex
from pathlib import Path
from typing import Any, Literal, get_type_hints

import pytest

from app.wrappers import names
from app.wrappers.codegen import generate
from app.wrappers.definitions import ToolDefinition
from app.wrappers.drift import read_fingerprints
from app.wrappers.embedded.results import decode
from app.wrappers.shapes import Shape
from app.wrappers.stubs import stubs
from tests.interop.servers import EVERYTHING_STDIO, playwright_command
from tests.wrappers.helpers import (
    INTEGER,
    STRING,
    RecordingCaller,
    deputize,
    load_module,
    module_of,
    object_schema,
    run_program,
    text_result,
)
from tests.wrappers.random_tools import RandomTools
from tests.wrappers.samples import SHAPES, TOOLS

IMAGE = {"type": "image", "data": "AA==", "mimeType": "image/png"}

SEEDS = range(25)


async def test_an_omitted_argument_is_not_sent_and_none_is_sent_as_null():
    module, caller = (
        module_of(ToolDefinition("edit", "", object_schema(due={"type": ["string", "null"], "default": "x"}))),
        RecordingCaller(),
    )
    await module.edit(caller)
    await module.edit(caller, due=None)
    assert [arguments for *_, arguments in caller.calls] == [{}, {"due": None}]


async def test_awkward_names_are_sent_as_the_server_gave_them():
    schema = object_schema(**dict.fromkeys(["from", "caller", "page-size", "2fa", "pageSize", "SERVER"], STRING))
    module, caller = module_of(ToolDefinition("import", "", schema)), RecordingCaller()
    await module.import_(caller, from_="a", caller_="b", page_size="c", arg_2fa="d", pageSize="e", SERVER_="f")
    sent = {"from": "a", "caller": "b", "page-size": "c", "2fa": "d", "pageSize": "e", "SERVER": "f"}
    assert caller.calls == [("notes", "import", sent)]


async def test_tools_that_differ_in_punctuation_each_get_a_function():
    module, caller = module_of(*map(ToolDefinition, ["get-user", "get_user", "get.user"])), RecordingCaller()
    functions = sorted(name for name in vars(module) if name.startswith("get_user"))
    for name in functions:
        await getattr(module, name)(caller)
    called = dict(zip(functions, (tool for _, tool, _ in caller.calls), strict=True))
    assert called["get_user"] == "get_user"
    assert sorted(called.values()) == ["get-user", "get.user", "get_user"]


def test_a_description_stays_in_its_docstring():
    description = 'Ends """ here \\ and \0 \u202e\n"""\nraise SystemExit'
    assert inspect.getdoc(module_of(ToolDefinition("tool", description)).tool) == description


def test_a_top_level_any_of_gives_the_parameters_of_every_branch():
    options = [
        object_schema(["id", "page"], id=STRING, page=STRING),
        object_schema(["id", "url"], id=INTEGER, url=STRING),
    ]
    function = module_of(ToolDefinition("fetch", "", {"anyOf": options})).fetch
    parameters = inspect.signature(function).parameters
    assert [name for name, each in parameters.items() if each.default is each.empty] == ["caller", "id"]
    assert list(parameters) == ["caller", "id", "page", "url"]
    assert get_type_hints(function)["id"] == str | int


def test_all_of_joins_keys_and_tagged_unions_are_named_by_tag():
    cat = {"allOf": [{"$ref": "#/definitions/pet"}, object_schema(["kind"], kind={"const": "cat"})]}
    schema = object_schema(pet={"oneOf": [cat, STRING]}) | {"definitions": {"pet": object_schema(["age"], age=INTEGER)}}
    declared = module_of(ToolDefinition("adopt", "", schema)).AdoptPetCat
    assert get_type_hints(declared) == {"age": int, "kind": Literal["cat"]}
    assert declared.__required_keys__ == {"age", "kind"}


def test_very_deep_or_exponential_schemas_give_a_small_module():
    deep = STRING
    for _ in range(300):
        deep = {"type": "array", "items": deep}
    doubling = {
        f"{kind}{level}": {kind: [{"$ref": f"#/$defs/{kind}{level + 1}"}] * 4}
        for level in range(60)
        for kind in ("allOf", "anyOf")
    }
    schema = object_schema(deep=deep, a={"$ref": "#/$defs/allOf0"}, b={"$ref": "#/$defs/anyOf0"}, me={"$ref": "#"})
    source = generate("notes", [ToolDefinition("tool", "", schema | {"$defs": doubling})])
    assert len(source) < 40_000
    assert inspect.iscoroutinefunction(load_module(source).tool)


def test_a_reference_to_another_document_is_any():
    function = module_of(ToolDefinition("tool", "", object_schema(["a"], a={"$ref": "other.json"}))).tool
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
def test_the_service_and_generated_modules_decode_results_alike(result, value):
    assert decode(result) == module_of().decode(result) == value


def test_stubs_are_compact():
    schema = object_schema(["from"], **{"from": STRING | {"description": "Sender."}, "limit": INTEGER})
    (stub,) = stubs(
        [ToolDefinition("mail__list-all", "Lists mail.", schema, object_schema(["n"], n=INTEGER))]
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


def python_calls(cases):
    """Yields each tool's function name, and its arguments under their Python names."""
    functions = names.function_names([tool.name for tool, _ in cases], names.RESERVED_GLOBALS)
    for tool, arguments in cases:
        python_names = names.parameter_names(tool.input_schema["properties"], names.RESERVED_PARAMETERS)
        yield functions[tool.name], {python_names.get(key, key): value for key, value in arguments.items()}


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_generated_function_sends_exactly_the_arguments_given(seed):
    cases = RandomTools(seed).tools(12)
    tools = [tool for tool, _ in cases]
    source = generate("notes", tools)
    module, caller = load_module(source), RecordingCaller()

    for function, keywords in python_calls(cases):
        await getattr(module, function)(caller, **keywords)

    assert caller.calls == [("notes", tool.name, arguments) for tool, arguments in cases]
    assert json.dumps([call[2] for call in caller.calls], sort_keys=True) == json.dumps(
        [arguments for _, arguments in cases], sort_keys=True
    )
    assert set(read_fingerprints(source)) == {tool.name for tool in tools}


@pytest.mark.parametrize("seed", SEEDS[:5])
def test_output_does_not_depend_on_the_order_of_tools_or_keys(seed):
    tools = [tool for tool, _ in RandomTools(seed).tools(12)]
    shuffled = [ToolDefinition.of(json.loads(json.dumps(vars(tool), sort_keys=True))) for tool in reversed(tools)]
    assert generate("notes", shuffled) == generate("notes", tools)


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_stubs_compile_and_map_parameters_to_the_servers_names(seed):
    cases = RandomTools(seed).tools(12)
    generated_stubs = stubs([tool for tool, _ in cases])
    module, by_tool = (
        load_module(generated_stubs.text),
        {stub.tool: stub for stub in generated_stubs.functions.values()},
    )

    for tool, arguments in cases:
        stub = by_tool[tool.name]
        python_names = {original: name for name, original in stub.parameters.items()}
        keywords = {python_names.get(key, key): value for key, value in arguments.items()}
        inspect.signature(getattr(module, stub.name)).bind(**keywords)
        assert stub.arguments(keywords) == arguments


@pytest.mark.parametrize(
    "large",
    [
        {"properties": {f"p{n}": True for n in range(500)}},
        {"properties": {"inner": {"properties": {f"p{n}": True for n in range(500)}}}},
        {"enum": [f"v{n}" for n in range(500)]},
    ],
    ids=["keys", "nested keys", "choices"],
)
def test_many_references_to_a_large_schema_give_bounded_output(large):
    properties = {f"a{n}": {"$ref": "#/$defs/Wide", "required": []} for n in range(500)}
    schema = {"type": "object", "properties": properties, "$defs": {"Wide": large}}
    source = generate("notes", [ToolDefinition.of({"name": "wide", "inputSchema": schema})])
    assert "a499" in source
    assert len(source) < 2_000_000  # Fully expanded, it would have 250,000 entries.


def test_every_global_that_the_module_uses_is_reserved():
    source = generate("notes", [ToolDefinition("only")], {"only": Shape(many_blocks=True)})
    read = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)} & set(dir(builtins))
    public = {name for name in vars(load_module(source)) if not name.startswith("_")}
    assert (read | public) - names.RESERVED_GLOBALS == {"only"}


async def test_output_is_formatted_and_passes_strict_mypy(tmp_path):
    """One test for every module, since mypy is slow to start."""
    generated = tmp_path / "generated"
    generated.mkdir()
    for name, command in {"everything": EVERYTHING_STDIO, "browser": playwright_command(tmp_path / "pages")}.items():
        status, output = await deputize(
            "codegen", name, "--stdio", shlex.join(command), "--out", generated / f"{name}.py"
        )
        assert status == 0, output
    (generated / "sample.py").write_text(generate("sample", TOOLS, SHAPES))
    (generated / "empty.py").write_text(generate("empty", []))
    run_program("ruff", "check", "--isolated", "--no-cache", generated, cwd=tmp_path)

    cases = RandomTools("typed").tools(150)
    (generated / "random_module.py").write_text(generate("notes", [tool for tool, _ in cases]), encoding="utf-8")
    for width in (88, 120):
        run_program(
            "ruff", "format", "--isolated", "--no-cache", "--diff", f"--line-length={width}", ".", cwd=generated
        )

    calls = [
        f"    await random_module.{function}(caller, {', '.join(argument_source(*each) for each in keywords.items())})"
        for function, keywords in python_calls(cases)
    ]
    program = ["import random_module", "async def use(caller: random_module.Caller) -> None:", *calls]
    (generated / "valid_calls.py").write_text("\n".join(program), encoding="utf-8")
    (generated / "program.py").write_text(Path(__file__).with_name("typed_program.txt").read_text())
    run_program("mypy", "--strict", "--config-file=", "--cache-dir=/dev/null", ".", cwd=generated)


def argument_source(name, value):
    return f"{name}={value!r}" if name.isidentifier() else f"unnamed={value!r}"
