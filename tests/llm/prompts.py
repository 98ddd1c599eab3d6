import base64
import io

from PIL import Image as Pillow

from app.agent.prompt import Prompt, ToolSpec
from app.agent.transcript import ENTRY, Image, Text, ToolEntry, UserEntry

SEARCH = ToolSpec("docs__search", "Searches.", {"type": "object", "properties": {"query": {"type": "string"}}})


def user(text):
    return UserEntry(content=[Text(text=text)])


def result(call, text="Found it.", **fields):
    return ToolEntry(tool_call_id=call.id, name=call.name, content=[Text(text=text)], **fields)


def prompt(*entries, **fields):
    return Prompt("Be brief.", entries or [user("Hello")], **{"tools": [SEARCH]} | fields)


def stored(entry):
    return ENTRY.validate_json(ENTRY.dump_json(entry))


def picture(file_format="PNG", size=(8, 8)):
    Pillow.new("RGB", size, "teal").save(buffer := io.BytesIO(), file_format)
    return Image(media_type=f"image/{file_format.lower()}", data=base64.b64encode(buffer.getvalue()).decode())


def ignore(delta):
    pass
