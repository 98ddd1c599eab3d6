"""Generates arguments from a tool's input schema alone, as a model must."""

import base64

from app.core import jsontext, schema_checks

CHARACTERS = "abcXYZ019 &=+%#?/;,|\"'[]{}é名😀"
FORMATS = {
    "date": "2024-02-29",
    "date-time": "2024-02-29T12:00:00Z",
    "time": "12:00:00Z",
    "uuid": "0b9c7e6a-5d1f-4c3b-8a2e-7f6d5c4b3a29",
    "email": "ada@example.com",
    "uri": "https://example.com/a?b=c",
    "byte": "aGk=",
}


def valid_arguments(rng, schema, count):
    """Up to `count` sets. The generator ignores some keywords, so the service's own check has the last word."""
    text = jsontext.encode(schema)
    tries = (_value(rng, schema, schema, "", 0) for _ in range(20 * count))
    valid = (each for each in tries if schema_checks.fits(text, jsontext.encode(each)))
    return [each for each, _ in zip(valid, range(count), strict=False)]


def _value(rng, root, schema, name, depth):
    if "$ref" in schema:
        schema = schema_checks.resolve(root, schema["$ref"])
    if "anyOf" in schema and depth < 12:
        rest = {key: value for key, value in schema.items() if key != "anyOf"}
        return _value(rng, root, rest | rng.choice(schema["anyOf"]), name, depth + 1)
    if "enum" in schema:
        return rng.choice(schema["enum"])
    types = schema.get("type", "object" if "properties" in schema else "string")
    match types if isinstance(types, str) else rng.choice(types):
        case "object" if depth < 12:
            return _object(rng, root, schema, depth + 1)
        case "array" if depth < 12:
            length = schema.get("minItems", 1) + rng.randrange(3 if depth < 3 else 1)
            return [_value(rng, root, schema["items"], name, depth + 1) for _ in range(length)]
        case "string":
            return _string(rng, schema, name)
        case "integer":
            return int(schema.get("minimum", schema.get("exclusiveMinimum", -2))) + rng.randrange(-1, 6)
        case "number":
            return schema.get("minimum", -2) + rng.randrange(20) / 4
        case "boolean":
            return rng.random() < 0.5
    return None


def _object(rng, root, schema, depth):
    properties = dict(schema.get("properties", {}))
    if isinstance(schema.get("additionalProperties"), dict):
        properties["extra"] = schema["additionalProperties"]
    chosen = [name for name in properties if name in schema.get("required", ()) or rng.random() < 0.7 / depth**0.5]
    return {name: _value(rng, root, properties[name], name, depth) for name in chosen}


def _string(rng, schema, name):
    if name == "base64":
        return base64.b64encode(rng.randbytes(20)).decode()
    if name == "content_type":
        return "image/png"
    if "pattern" in schema and "examples" in schema:
        return schema["examples"][0]
    return FORMATS.get(schema.get("format")) or "".join(rng.choices(CHARACTERS, k=rng.randint(1, 10)))
