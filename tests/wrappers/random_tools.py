"""Generates random tools with awkward names and schemas, each with valid arguments."""

import keyword
import random

from app.wrappers.definitions import ToolDefinition
from app.wrappers.names import RESERVED_GLOBALS

AWKWARD_NAMES = sorted(
    {
        *keyword.kwlist,
        *keyword.softkwlist,
        *RESERVED_GLOBALS,
        "caller",
        "result",
        "result_",
        "extra",
        "self",
        "arguments",
    }
    | {"a-b", "a_b", "a.b", "a b", "A-B", "from_", "list_", "_id", "__class__", "__debug__", "__getattr__", "_", ""}
    | {
        "9lives",
        "$filter",
        "名前",
        "\ufb01le",
        "file",
        "e\u0301",
        "type",
        "tuple",
        "set",
        "keys",
        "Node",
        "x" * 70,
        "y" * 95,
    }
)
AWKWARD_TEXT = [
    *('"', "'", '"""', "'''", "\\", "\\N{", "\\x", "{", "}", "{0}", "%s", "#", "\n", "\n\n", "\r", "\t", "\0", "\f"),
    *("\u2028", "\u202e", "\x85", "\xa0", "\U0001f600", "界", " ", "    ", ":", "word ", "some longer words " * 3),
    *("\n# mypy: bad-option\n", "# type: x", "# fmt: off", "\n# deputize: {}\n", '"""; raise SystemExit; """'),
]
SCALARS = {"string": "text", "integer": 7, "number": 1.5, "boolean": False, "null": None}
MALFORMED_SCHEMAS = [
    True,
    {},
    {"type": 5},
    {"type": "file"},
    {"$ref": "#/nowhere"},
    {"$ref": "other.json#/a"},
    {"anyOf": 3},
    [],
]


class RandomTools:
    """Its schema methods each return a schema and a value that is valid for it."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def text(self):
        return "".join(self.random.choices(AWKWARD_TEXT, k=self.random.randint(0, 6)))

    def name(self):
        return self.random.choice(AWKWARD_NAMES) if self.random.random() < 0.8 else self.text()

    def tools(self, count):
        """`(tool, arguments)` pairs, under distinct names."""
        return [self.tool(name) for name in dict.fromkeys(self.name() for _ in range(count))]

    def tool(self, name):
        self.definitions, self.references = {}, []
        schema, arguments = self.object(0)
        result_schema = self.value(1)[0] if self.random.random() < 0.5 else None
        definitions = {"$defs": self.definitions}
        output = result_schema | definitions if isinstance(result_schema, dict) else None
        return ToolDefinition(name, self.text(), schema | definitions, output), arguments

    def object(self, depth):
        fields = {self.name(): self.value(depth + 1) for _ in range(self.random.randint(0, 4))}
        required = [key for key in fields if self.random.random() < 0.4]
        value = {key: sample for key, (_, sample) in fields.items() if key in required or self.random.random() < 0.6}
        properties = {key: schema for key, (schema, _) in fields.items()}
        schema = {"type": "object", "properties": properties, "required": required, "description": self.text()}
        if self.random.random() < 0.15:
            return schema | {"additionalProperties": True}, value | {"not named": 1}
        return schema, value

    def value(self, depth):
        leaves = [self.scalar, self.scalar, self.enum, self.malformed]
        nested = [self.object, self.object, self.array, self.mapping, self.union, self.reference, self.recursion]
        schema, sample = self.random.choice(leaves + nested * (depth < 4))(depth)
        if isinstance(schema, dict) and self.random.random() < 0.4:
            schema = schema | {"description": self.text()}
        return schema, sample

    def scalar(self, depth):
        kinds = self.random.sample(list(SCALARS), self.random.choice([1, 1, 2, 3]))
        return {"type": kinds[0] if len(kinds) == 1 else kinds}, SCALARS[self.random.choice(kinds)]

    def enum(self, depth):
        values = [self.random.choice([self.name(), self.name(), -1, 1, True, None, 2.5]) for _ in range(5)]
        values = values[: self.random.randint(1, 5)]
        return ({"enum": values} if len(values) > 1 else {"const": values[0]}), self.random.choice(values)

    def malformed(self, depth):
        return self.random.choice(MALFORMED_SCHEMAS), "anything"

    def array(self, depth):
        schema, sample = self.value(depth + 1)
        return {"type": "array", "items": schema}, [sample]

    def mapping(self, depth):
        schema, sample = self.value(depth + 1)
        return {"type": "object", "additionalProperties": schema}, {"key": sample}

    def union(self, depth):
        options = [self.value(depth + 1) for _ in range(self.random.randint(1, 3))]
        return {self.random.choice(["anyOf", "oneOf"]): [each for each, _ in options]}, self.random.choice(options)[1]

    def reference(self, depth):
        if not self.references or self.random.random() < 0.5:
            schema, sample = self.value(depth + 1)
            self.references.append((self.define(lambda _: schema), sample))
        reference, sample = self.random.choice(self.references)
        return self.random.choice([reference, {"allOf": [reference]}]), sample

    def recursion(self, depth):
        leaf, sample = self.value(depth + 1)
        key = self.name()
        build, nested = self.random.choice(
            [
                (lambda itself: {"anyOf": [leaf, {"type": "array", "items": itself}]}, [sample]),
                (lambda itself: {"anyOf": [leaf, itself]}, sample),
                (
                    lambda itself: {"type": "object", "properties": {key: {"anyOf": [itself, leaf]}}},
                    {key: {key: sample}},
                ),
                (lambda itself: {"anyOf": [leaf, {"properties": {key: itself}, "required": [key]}]}, {key: sample}),
            ]
        )
        return self.define(build), nested

    def define(self, build):
        name = f"node{len(self.definitions)}"
        self.definitions[name] = build({"$ref": f"#/$defs/{name}"})
        return {"$ref": f"#/$defs/{name}"}
