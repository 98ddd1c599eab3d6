"""Sample tools and shapes. `typed_program.txt` asserts the types that are generated for them."""

from app.wrappers.definitions import ToolDefinition
from app.wrappers.shapes import Shape, ShapeCase
from tests.wrappers.helpers import INTEGER, STRING, object_schema

NODE = object_schema(["name"], name=STRING, children={"type": "array", "items": {"$ref": "#/$defs/Node"}})
TOOLS = [
    ToolDefinition(
        "create-issue",
        "Creates an issue.",
        object_schema(
            ["title"],
            title=STRING,
            state={"enum": ["open", "closed"]},
            assignee={"type": ["string", "null"]},
            tree={"$ref": "#/$defs/Node"},
            mail=object_schema(["from"], **{"from": STRING}),
        )
        | {"$defs": {"Node": NODE}},
        object_schema(["id"], id=INTEGER, url=STRING),
    ),
    ToolDefinition("search", "", object_schema(kind={"enum": ["user", "team", "tag"], "default": "user"}, text=STRING)),
    ToolDefinition("fetch", "", object_schema(["full"], full={"type": "boolean"})),
    ToolDefinition("count", "", object_schema(), object_schema(["result"], result=INTEGER)),
]
SHAPES = {
    "search": Shape(
        by="kind",
        many_blocks=True,
        json_in_text=[["*", "profile"]],
        cases=[
            ShapeCase(when="user", returns={"type": "array", "items": object_schema(["email"], email=STRING)}),
            ShapeCase(when="team", returns={"type": "array", "items": object_schema(["size"], size=INTEGER)}),
        ],
    ),
    "fetch": Shape(
        by="full",
        cases=[ShapeCase(when=True, returns=object_schema(["a"], a=STRING)), ShapeCase(when=False, returns=STRING)],
    ),
    "count": Shape(unwrap=["result"]),
}
