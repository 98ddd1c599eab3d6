"""Whatever a server lists, the output compiles, is formatted and typed, and sends exactly what it is given."""

import ast
import builtins
import inspect
import json
import shlex
from pathlib import Path

import pytest

from app.wrappers import fingerprints, names
from app.wrappers.definitions import ToolDefinition
from app.wrappers.module import generate
from app.wrappers.shapes import Shape
from app.wrappers.stubs import stubs
from tests.interop.servers import EVERYTHING_STDIO, playwright_command
from tests.wrappers.inventing import Inventor
from tests.wrappers.modules import Recorder, deputize, load, run_tool
from tests.wrappers.samples import SHAPES, TOOLS

SEEDS = range(25)


def spelt_calls(invented):
    """Each tool's function, and its arguments under their Python names."""
    functions = names.functions([tool.name for tool, _ in invented], names.MODULE_WORDS)
    for tool, arguments in invented:
        known = names.parameters(tool.input_schema["properties"], names.PARAMETER_WORDS)
        yield functions[tool.name], {known.get(key, key): value for key, value in arguments.items()}


@pytest.mark.parametrize("seed", SEEDS)
async def test_sends_exactly_the_arguments_given(seed):
    invented = Inventor(seed).tools(12)
    tools = [tool for tool, _ in invented]
    source = generate("notes", tools)
    module, caller = load(source), Recorder()

    for function, keywords in spelt_calls(invented):
        await getattr(module, function)(caller, **keywords)

    assert caller.calls == [("notes", tool.name, arguments) for tool, arguments in invented]
    assert json.dumps([call[2] for call in caller.calls], sort_keys=True) == json.dumps(
        [arguments for _, arguments in invented], sort_keys=True
    )
    assert set(fingerprints.read(source)) == {tool.name for tool in tools}


@pytest.mark.parametrize("seed", SEEDS[:5])
def test_order_of_tools_and_keys_changes_nothing(seed):
    tools = [tool for tool, _ in Inventor(seed).tools(12)]
    shuffled = [ToolDefinition.of(json.loads(json.dumps(vars(tool), sort_keys=True))) for tool in reversed(tools)]
    assert generate("notes", shuffled) == generate("notes", tools)


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_stubs_compile_and_map_back(seed):
    invented = Inventor(seed).tools(12)
    made = stubs([tool for tool, _ in invented])
    module, by_tool = load(made.text), {stub.tool: stub for stub in made.functions.values()}

    for tool, arguments in invented:
        stub = by_tool[tool.name]
        python_names = {original: name for name, original in stub.parameters.items()}
        keywords = {python_names.get(key, key): value for key, value in arguments.items()}
        inspect.signature(getattr(module, stub.name)).bind(**keywords)
        assert stub.arguments(keywords) == arguments


@pytest.mark.parametrize(
    "wide",
    [
        {"properties": {f"p{n}": True for n in range(500)}},
        {"properties": {"inner": {"properties": {f"p{n}": True for n in range(500)}}}},
        {"enum": [f"v{n}" for n in range(500)]},
    ],
    ids=["keys", "nested keys", "choices"],
)
def test_many_references_to_a_wide_part_do_not_multiply(wide):
    properties = {f"a{n}": {"$ref": "#/$defs/Wide", "required": []} for n in range(500)}
    schema = {"type": "object", "properties": properties, "$defs": {"Wide": wide}}
    source = generate("notes", [ToolDefinition.of({"name": "wide", "inputSchema": schema})])
    assert "a499" in source
    assert len(source) < 2_000_000  # In full it is 250,000 entries.


def test_no_tool_can_displace_what_the_module_itself_uses():
    source = generate("notes", [ToolDefinition("only")], {"only": Shape(many_blocks=True)})
    read = {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)} & set(dir(builtins))
    public = {name for name in vars(load(source)) if not name.startswith("_")}
    assert (read | public) - names.MODULE_WORDS == {"only"}


async def test_output_is_formatted_and_passes_strict_mypy(tmp_path):
    """One test for every module, since mypy is slow to start."""
    generated = tmp_path / "generated"
    generated.mkdir()
    for name, command in {"everything": EVERYTHING_STDIO, "browser": playwright_command(tmp_path / "pages")}.items():
        status, said = await deputize(
            "codegen", name, "--stdio", shlex.join(command), "--out", generated / f"{name}.py"
        )
        assert status == 0, said
    (generated / "sample.py").write_text(generate("sample", TOOLS, SHAPES))
    (generated / "empty.py").write_text(generate("empty", []))
    run_tool("ruff", "check", "--isolated", "--no-cache", generated, cwd=tmp_path)

    invented = Inventor("typed").tools(150)
    (generated / "invented.py").write_text(generate("notes", [tool for tool, _ in invented]), encoding="utf-8")
    for width in (88, 120):
        run_tool("ruff", "format", "--isolated", "--no-cache", "--diff", f"--line-length={width}", ".", cwd=generated)

    calls = [
        f"    await invented.{function}(caller, {', '.join(spelt_argument(*each) for each in keywords.items())})"
        for function, keywords in spelt_calls(invented)
    ]
    program = ["import invented", "async def use(caller: invented.Caller) -> None:", *calls]
    (generated / "valid_calls.py").write_text("\n".join(program), encoding="utf-8")
    (generated / "program.py").write_text(Path(__file__).with_name("typed_program.txt").read_text())
    run_tool("mypy", "--strict", "--config-file=", "--cache-dir=/dev/null", ".", cwd=generated)


def spelt_argument(name, value):
    return f"{name}={value!r}" if name.isidentifier() else f"unnamed={value!r}"
