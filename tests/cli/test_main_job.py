import re
from contextlib import AsyncExitStack

from tests.demo.consent import browser, csrf_token
from tests.support.deployment import Deployment


async def test_the_main_job_from_a_terminal_through_a_restart_of_the_demo(offline, tmp_path):
    async with AsyncExitStack() as stack:
        deployment = Deployment(tmp_path, {"DEPUTIZE_DATA_DIR": str(offline.data)}, stack)
        demo = await deployment.spawn("demo")
        tracker = re.search(r"connect tracker (\S+)", demo.log.read_text())[1]

        async with offline.process("connect", "tracker", tracker) as screen, browser() as person:
            page = await person.get(await screen.shows(r"http://\S+(?=\n)"), follow_redirects=True)
            answer = {"csrf_token": csrf_token(page), "decision": "allow"}
            await person.post(page.url, data=answer, follow_redirects=True)
            await screen.ends()

        async with offline.process("run", "Create an issue about slow search", tty=True) as screen:
            await screen.shows(r"(?s)✓ tracker.list_issues.*tracker.create_issue needs approval.*Approve\?")
            await demo.kill()
            screen.type("y")
            await screen.shows("Waiting for it to come back")
            await deployment.spawn("demo")
            seen = await screen.ends()

        assert seen.count("✓ tracker.list_issues") == seen.count("✓ tracker.create_issue") == 1
        assert (await offline("call", "tracker.list_issues")).out.count("slow search") == 1
        cost = (await offline("usage", "--json")).json["total"]["cost_usd"]
        assert seen.endswith(f"${cost}\n")
