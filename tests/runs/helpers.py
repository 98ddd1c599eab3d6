import base64
import io

from PIL import Image

from tests.providers import Call
from tests.support.waiting import until

READ = Call("notes__read_note", {"key": "a"})
WRITE = Call("notes__write_note", {"key": "a", "text": "hello"})


def picture():
    Image.new("RGB", (8, 8), "teal").save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


async def approve_first(user, run):
    await user.approve(run["waiting_on"][0]["approval_id"])
    return await user.settled(run)


async def reaches(user, run, status):
    async def has_reached():
        found = await user.get(f"/v1/runs/{run['id']}")
        return found["status"] == status and found

    return await until(has_reached)


async def transcript(user, run):
    return await user.list(f"/v1/sessions/{run['session_id']}/messages", order="asc", limit=1000)


def said(request):
    return "\n".join(message.text for message in request.messages if message.role == "user")
