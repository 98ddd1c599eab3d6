from pydantic import Field

from app.core.shapes import Body

SEARCH_TOOLS = "search_tools"


class ToolSearchFields(Body):
    tool_search: bool | None = Field(
        default=None,
        description="The model loads tools' definitions as it needs them. Default: when there are too many to send.",
    )
