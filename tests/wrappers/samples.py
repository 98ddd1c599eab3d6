"""Tools whose types `typed_program.txt` pins down."""

from app.wrappers.definitions import ToolDefinition
from app.wrappers.shapes import Case, Shape
from tests.wrappers.modules import INTEGER, STRING, record

NODE = record(["name"], name=STRING, children={"type": "array", "items": {"$ref": "#/$defs/Node"}})
TOOLS = [
    ToolDefinition(
        "create-issue",
        "Creates an issue.",
        record(
            ["title"],
            title=STRING,
            state={"enum": ["open", "closed"]},
            assignee={"type": ["string", "null"]},
            tree={"$ref": "#/$defs/Node"},
            mail=record(["from"], **{"from": STRING}),
        )
        | {"$defs": {"Node": NODE}},
        record(["id"], id=INTEGER, url=STRING),
    ),
    ToolDefinition("search", "", record(kind={"enum": ["user", "team", "tag"], "default": "user"}, text=STRING)),
    ToolDefinition("fetch", "", record(["full"], full={"type": "boolean"})),
    ToolDefinition("count", "", record(), record(["result"], result=INTEGER)),
]
SHAPES = {
    "search": Shape(
        by="kind",
        many_blocks=True,
        json_in_text=[["*", "profile"]],
        cases=[
            Case(when="user", returns={"type": "array", "items": record(["email"], email=STRING)}),
            Case(when="team", returns={"type": "array", "items": record(["size"], size=INTEGER)}),
        ],
    ),
    "fetch": Shape(
        by="full", cases=[Case(when=True, returns=record(["a"], a=STRING)), Case(when=False, returns=STRING)]
    ),
    "count": Shape(unwrap=["result"]),
}
