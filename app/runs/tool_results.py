"""What the model is told of a call that has ended."""

from app.agent.results import to_content
from app.agent.transcript import Image, Text, ToolCall, ToolEntry
from app.calls.models import Call
from app.core import jsontext


def entry_for(asked: ToolCall, call: Call | None) -> ToolEntry:
    content: list[Text | Image]
    if call is None:
        content = [Text(text="The run ended before this call was made. It changed nothing.")]
    elif call.result is not None:
        content = to_content(call.result).content
    else:
        content = [Text(text=(call.error or {})["detail"])]
    if call is not None and call.edited and call.attempts:
        ran = f"The person who approved this call changed its arguments to: {jsontext.dumps(call.arguments)}\n"
        content = [Text(text=ran), *content]
    is_error = call is None or call.status != "succeeded"
    return ToolEntry(tool_call_id=asked.id, name=asked.name, content=content, is_error=is_error)
