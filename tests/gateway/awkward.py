"""Tools as real servers list them, each of a kind that has made a client drop a whole list or a result."""

READ_ONLY = {"readOnlyHint": True}


def holding(value, **keywords):
    return {"type": "object", "properties": {"value": value}, **keywords}


SCHEMAS = {
    "true_property": holding(True),
    "false_property": {"type": "object", "properties": {"never": False}},
    "null_property": holding(None),
    "type_as_property": holding("string"),
    "null_properties": {"type": "object", "properties": None, "required": None},
    "list_as_properties": {"type": "object", "properties": []},
    "required_as_text": holding({"type": "string"}, required="value"),
    "required_twice": holding({"type": "string"}, required=["value", "value", 7]),
    "required_on_property": holding({"type": "string", "required": True}),
    "no_type": {"properties": {"value": {"type": "string"}}},
    "nullable_root": {"type": ["object", "null"]},
    "python_types": {"type": "dict", "properties": {"value": {"type": "str"}, "other": {"type": "any"}}},
    "upper_case_types": {"type": "OBJECT", "properties": {"value": {"type": "STRING"}}},
    "nullable_alone": holding({"nullable": True}),
    "array_without_items": holding({"type": ["array", "string"]}),
    "tuple": holding({"items": [{"type": "string"}], "additionalItems": False}),
    "empty_enum": {"type": "object", "properties": {"other": {"enum": []}}},
    "empty_any_of": holding({"anyOf": []}),
    "draft_4": holding(
        {"minimum": 0, "exclusiveMinimum": True}, id="a", **{"$schema": "http://json-schema.org/schema#"}
    ),
    "draft_7": holding({"type": "string"}, **{"$schema": "http://json-schema.org/draft-07/schema#"}),
    "text_bounds": holding({"maxLength": "10", "minimum": None, "description": None, "examples": "a"}),
    "dangling_reference": holding({"$ref": "#/$defs/ScreenInstance"}),
    "remote_reference": holding({"$ref": "urn:example:elsewhere"}),
    "endless_reference": {
        "type": "object",
        "properties": {"other": {"$ref": "#/$defs/a"}},
        "$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"$ref": "#/$defs/a"}},
    },
    "long_chain": {
        "type": "object",
        "properties": {"other": {"$ref": "#/$defs/0"}},
        "$defs": {str(n): holding({"$ref": f"#/$defs/{(n + 1) % 900}"}) for n in range(900)},
    },
    "odd_property": {"type": "object", "properties": {"value": {}, "$filter[id]": {"type": "integer"}}},
    "recursive": {"type": "object", "properties": {"child": {"$ref": "#"}}},
    "generic_reference": holding({"$ref": "#/$defs/Page<A B>"}, **{"$defs": {"Page<A B>": {"type": "string"}}}),
    "root_reference": {"$ref": "#/$defs/a", "$defs": {"a": holding({"type": "string"})}},
    "root_alternatives": {
        "oneOf": [holding({}, required=["value"]), {"properties": {"filter[id]": {}}, "required": ["filter[id]"]}]
    },
    "shared_id_1": {"$id": "urn:example:result", "type": "object", "properties": {"other": {"$id": "urn:example:a"}}},
    "shared_id_2": {"$id": "urn:example:result", "type": "object", "properties": {"more": {"$id": "urn:example:a"}}},
    "async": holding({"formatMinimum": "a"}, **{"$async": True}),
    "bad_header_mark": holding({"type": "string", "x-mcp-header": "no spaces"}),
    **{
        f"pattern_{index}": holding({"type": "string", "pattern": pattern})
        for index, pattern in enumerate(
            (
                r"(?i)^a\Z",
                r"(?P<name>a)",
                r"^a|\_\-\:",
                r"^[\w-.]+$",
                r"^a|{b}",
                r"\p{L}",
                r"a++",
                r"a{,3}",
                r"(?=(a))*",
            )
        )
    },
}
RESULT = {
    "content": [
        {"type": "text", "text": "Done.", "annotations": None, "_meta": None},
        "Bare text.",
        {"text": "No type.", "annotations": {"priority": 5, "audience": "user", "lastModified": "2026-01-01"}},
        {"type": "json", "json": {"a": 1}},
        {"type": "image", "data": "data:image/png;base64,AAAA"},
        {"type": "resource_link", "uri": "note://a", "size": "12"},
        {"type": "resource", "resource": {"uri": "note://a", "mimeType": None}},
    ],
    "structuredContent": {"value": "a"},
    "isError": None,
}


def add_awkward_tools(vendor):
    """Each schema is both the input's and the output's, and `{"value": "a"}` fits what it was meant to say."""
    for name, schema in SCHEMAS.items():
        vendor.add_tool(name, lambda *_: RESULT, input_schema=schema, output_schema=schema, annotations=READ_ONLY)
    vendor.add_tool("odd_fields", lambda *_: RESULT, annotations=READ_ONLY | {"title": None, "openWorldHint": "false"})
    vendor.tools["odd_fields"] |= {
        "icons": [{"src": "data:,", "sizes": "48x48", "theme": "any"}, {"url": "a"}],
        "_meta": [],
        "title": None,
    }
    vendor.resources["note://a"] = {"uri": "note://a", "description": None, "annotations": {"priority": "high"}}
    vendor.prompts["greet"] = {
        "name": "greet",
        "arguments": [{"name": "who", "required": "yes"}, "what"],
        "icons": None,
    }
