import pytest

from app.catalog.definitions import ListedTools
from app.core import jsontext, schema_checks
from app.openapi.document import SCHEMA_BYTES
from tests.openapi.helpers import body_of, operation, ref

STRING = {"type": "string"}


def tool_schema(schema, **schemas):
    converted = operation(requestBody=body_of(schema), schemas=schemas).input_schema
    assert schema_checks.find_fault(jsontext.encode(converted), strict=False) is None
    assert schema_checks.CompiledSchema(jsontext.encode(converted)).draft == "2020-12"
    return converted


def fits(schema, body):
    return schema_checks.fits(jsontext.encode(schema), jsontext.encode({"body": body}))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (
            {"type": "string", "nullable": True, "enum": ["a", 1]},
            {"type": ["string", "null"], "enum": ["a", "1", None]},
        ),
        (
            {"minimum": "1", "exclusiveMinimum": True, "exclusiveMaximum": 9},
            {"exclusiveMinimum": 1, "exclusiveMaximum": 9},
        ),
        (
            {"allOf": [{"type": "number", "maximum": 9}, {"type": "integer", "maximum": 5}]},
            {"type": "integer", "maximum": 5},
        ),
        ({"nullable": True, "oneOf": [STRING]}, {"anyOf": [STRING, {"type": "null"}]}),
        ({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}),
        ({"type": "array", "enum": ["a"]}, {"type": "array", "items": {}}),
        ({"items": [STRING], "const": ["a"]}, {"prefixItems": [STRING], "enum": [["a"]]}),
        ({"type": "Text", "required": True, "pattern": "(", "maxLength": -1, "$id": "x", "xml": {}}, {}),
        ({"properties": {"$ref": STRING, "nullable": STRING}}, {"properties": {"$ref": STRING, "nullable": STRING}}),
    ],
)
def test_keywords(given, expected):
    assert tool_schema(given)["properties"]["body"] == expected


def test_a_read_only_property_is_neither_offered_nor_required():
    record = {"properties": {"id": ref("Id"), "name": STRING}}
    merged = tool_schema({"allOf": [ref("Record"), {"required": ["id", "name"]}]}, Record=record, Id={"readOnly": True})
    assert merged["properties"]["body"] == {"required": ["name"], "properties": {"name": STRING}}


def test_a_circular_schema_checks_every_level():
    node = {"properties": {"name": STRING, "children": {"type": "array", "items": ref("Node")}}}
    schema = tool_schema(ref("Node"), Node=node)
    assert list(schema["$defs"]) == ["Node"]
    assert fits(schema, {"children": [{"children": [{"name": "a"}]}]})
    assert not fits(schema, {"children": [{"children": [{"name": 1}]}]})


def test_subtypes_that_include_their_parent_are_told_apart_by_its_discriminator():
    mapping = {"cat": ref("Cat")["$ref"], "dog": "Dog"}
    pet = {"oneOf": [ref("Cat"), ref("Dog")], "discriminator": {"propertyName": "kind", "mapping": mapping}}
    cat, dog = ({"allOf": [ref("Pet"), {"required": [key]}]} for key in ("lives", "breed"))
    schema = tool_schema(ref("Pet"), Pet=pet, Cat=cat, Dog=dog)
    assert fits(schema, {"kind": "cat", "lives": 9})
    assert not fits(schema, {"kind": "dog", "lives": 9})


def test_schemas_that_are_defined_only_by_each_other_allow_anything():
    schema = tool_schema(
        ref("A"), A={"anyOf": [ref("B")]}, B={"anyOf": [{"allOf": [ref("C")]}]}, C={"anyOf": [ref("A")]}
    )
    assert fits(schema, 1)


@pytest.mark.parametrize("width", [1, 30])
async def test_a_huge_graph_is_cut_to_a_tool_that_the_catalog_takes(width):
    schemas = {
        f"S{n}": {
            "type": "object",
            "properties": {f"p{k}": ref(f"S{(n * width + k + 1) % 3000}") for k in range(width)},
        }
        for n in range(3000)
    }
    schema = tool_schema(ref("S0"), **schemas)
    assert len(jsontext.encode(schema)) <= SCHEMA_BYTES[0]
    assert not fits(schema, {"p0": {"p0": "text"}})
    assert (await ListedTools.read({"tools": [{"name": "a", "inputSchema": schema}]})).set_aside == []


def test_nested_descriptions_go_before_the_structure_does():
    fields = {f"p{n}": {"properties": {"q": {"description": "x" * 900, "enum": ["a"]}}} for n in range(100)}
    assert not fits(tool_schema({"properties": fields}), {"p99": {"q": "b"}})
