from urllib.parse import quote

import pytest

from tests.runs.features.context.helpers import results_of


class Workspace:
    def __init__(self, user, model, id):
        self.user, self.model, self.id = user, model, id
        self.path = f"/v1/sessions/{id}/files"

    def url(self, path):
        return f"{self.path}/{quote(path, safe='')}"

    async def put(self, path, content, **options):
        return await self.user.request("PUT", self.url(path), content=content, **options)

    async def get(self, path):
        response = await self.user.send("GET", self.url(path))
        return response.raise_for_status().content

    async def use(self, *calls):
        return await results_of(self.user, self.model, *calls, session_id=self.id, workspace=True)


@pytest.fixture
def open_workspace(model):
    async def open_for(user, id=None):
        return Workspace(user, model, id or (await user.post("/v1/sessions"))["id"])

    return open_for


@pytest.fixture
async def files(user, open_workspace):
    return await open_workspace(user)
