from app.core import jsontext
from app.openapi.document import read_document


def document(paths, schemas=None, **fields):
    base = {"openapi": "3.0.3", "info": {"title": "Shop"}, "paths": paths, "components": {"schemas": schemas or {}}}
    return jsontext.encode(base | fields)


def operation(path="/items", method="post", schemas=None, **fields):
    """The only operation of a document."""
    api = read_document(document({path: {method: fields}}, schemas))
    assert api.set_aside == []
    return api.operations[0]


def body_of(schema, media_type="application/json", **media):
    return {"required": True, "content": {media_type: {"schema": schema, **media}}}


def parameter(name, location, schema=None, **fields):
    return {"name": name, "in": location, "schema": schema or {}, **fields}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}
