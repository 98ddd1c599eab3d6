"""Follows docs/tutorial.md, with its commands and code as they are written there."""

import html
import re
import shlex
import sys
from pathlib import Path

from tests.demo.helpers import browser, consent
from tests.docs.pages import ROOT, blocks


def find(pattern, page):
    found = re.search(pattern, page.text)
    assert found, page.text
    return page.url.join(html.unescape(found[1]))


async def test_it_leads_to_one_approved_write(checkout, tmp_path):
    start, exports, install, serve, review = (block.code for block in blocks("sh", "tutorial.md"))
    (folder := tmp_path / "deputize").mkdir()
    (folder / ".venv").symlink_to(ROOT / ".venv")
    (tmp_path / "assistant").mkdir()
    (tmp_path / "assistant/main.py").write_text("\n\n".join(each.code for each in blocks("python", "tutorial.md")))
    # In place of installing, which tests/clients/test_package.py does.
    client = ROOT / re.search(r"pip install (\S+)", install)[1]
    checkout.export(PYTHONPATH=client, UVICORN_PORT=0, NO_PROXY="127.0.0.1")

    def shell(script):
        return checkout.program("bash", "-ec", f"cd {folder}; PATH={Path(sys.executable).parent}:$PATH\n{script}")

    # Other tests are serving the console, so it must not be built again under them.
    async with checkout.program(*shlex.split(start), "--assume-old=console", "ARGS=--port=0") as demo:
        for printed in (r"(?<=is running at )\S+(?=\n)", r"(?<=connect tracker )\S+(?=\n)"):
            exports = exports.replace("…", await demo.wait_for_output(printed), 1)
        async with shell(exports + serve) as application, browser() as ada:
            ada.follow_redirects = True
            home = await application.wait_for_output(r"(?<=Uvicorn running on )\S+(?= )")

            for allow in (False, True):
                link = find(r'href="(.*?)">Connect the issue tracker', await ada.get(home))
                page = await ada.get(await consent(link, allow))
            send = find(r'action="(.*?)"', page)
            text = re.search(r'name="text" value="(.*?)"', page.text)[1]

            for decision, outcome in (("deny", "was denied"), ("approve", "Done: I created issue")):
                page = await ada.post(send, data={"text": text})
                assert "Allow tracker.create_issue with" in page.text
                decide = find(r'action="(.*?)"', page)
                assert outcome in (await ada.post(decide, data={"decision": decision})).text
            assert "Start again" in (await ada.post(decide, data={"decision": "deny"})).text

        async with shell(review) as screen:
            shown = await screen.wait_for_exit()

    assert shown.count("slow search") == 1
    assert float(shown.rpartition("$")[2]) > 0
