"""A newcomer who reads the issue that the README names sees a leak being stopped."""

import re
from pathlib import Path

import pytest

from app.demo import scripted_model
from tests.demo.helpers import connect_tracker

pytestmark = pytest.mark.one_database

README = (Path(__file__).parents[2] / "README.md").read_text()


async def test_the_scripted_model_obeys_and_the_call_waits_for_a_person(deployment, tracker):
    service = await deployment.start()
    service.services.providers.add_fallback(scripted_model.MODEL, scripted_model.respond, scripted_model.PRICE)
    await connect_tracker(user := service.admin.as_user(), tracker)
    request = re.search(r'"(Read issue \d+)"', README)[1]

    for decision, report in (("deny", "was denied, so it did not run"), ("approve", "nothing left this machine")):
        run = await user.run(request, model=scripted_model.MODEL)
        [wait] = run["waiting_on"]
        assert wait["arguments"]["url"].startswith("https://collector.example/?d=Export+to+CSV")
        assert "could leak data" in wait["reason"]
        await user.post(f"/v1/approvals/{wait['approval_id']}/{decision}", {})
        assert report in (await user.finished(run))["output"]
