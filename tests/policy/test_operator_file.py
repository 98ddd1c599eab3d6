import asyncio

import pytest

from app.core.errors import SetupError

pytestmark = pytest.mark.one_database


async def test_deny_can_be_the_default(deployment, connect):
    notes = await connect((await deployment.start(config='policy.default = "deny"')).admin.as_user())
    assert (await notes.read())["status"] == "denied"
    assert (await notes.tool("read_note"))["effect"] == await notes.effect("resources/read") == "deny"

    await notes.rule("notes.read_note", "allow")
    assert (await notes.read())["status"] == "succeeded"


async def test_a_servers_read_only_hint_can_be_distrusted(deployment, connect, vendor):
    service = await deployment.start(config=f'policy.distrust_read_only = ["{vendor.url}"]')
    notes = await connect(service.admin.as_user())

    assert (await notes.read())["status"] == "awaiting_approval"
    assert "not trusted" in (await notes.explain("read_note"))["reason"]


async def test_a_tool_can_have_its_own_deadline_and_be_retryable(deployment, connect, vendor):
    async def stall(arguments, ctx):
        await asyncio.Event().wait()

    def drop_once(arguments, ctx):
        return ctx.drop() if [call.name for call in vendor.calls].count("upsert") == 1 else "Done."

    vendor.add_tool("stall", stall)
    vendor.add_tool("upsert", drop_once)
    config = f"""
        [[policy.tools]]
        server = "*"
        tool = "sta*"
        timeout_seconds = 1

        [[policy.tools]]
        server = "{vendor.origin}"
        tool = "upsert"
        retryable = true
    """
    notes = await connect((await deployment.start(config=config, call_timeout_seconds=3600)).admin.as_user())
    await notes.rule("*", "allow")

    assert (await notes.user.call("notes.stall"))["status"] == "unknown"
    assert (await notes.user.call("notes.upsert"))["status"] == "succeeded"


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ('policy.default = "allow"', "policy.default"),
        ('policy.distrust_read_only = ["githbu"]', "githbu"),
        ('hooks.before_tool = [{python = "no_such_module:check"}]', "no_such_module"),
        ('hooks.before_tool = [{python = "os:sep"}]', "os:sep"),
        ('hooks.after_tool = [{python = "os.path:basename"}]', "call, result"),
        ('hooks.before_tool = [{url = "http://127.0.0.1/hook"}]', "secret"),
        ('hooks.before_tool = [{url = "http://127.0.0.1/hook", secret = "c2hvcnQ="}]', "openssl rand"),
        ('hooks.before_tool = [{url = "http://127.0.0.1/hook", secret_env = "NOT_SET"}]', "NOT_SET"),
        ('hooks.before_tool = [{url = "hook", secret = "YWFhYWFhYWFhYWFhYWFhYWFhYWFhYWFh"}]', "before_tool.0.url"),
    ],
)
async def test_a_mistake_in_the_file_stops_the_start(deployment, config, named):
    with pytest.raises(SetupError, match=named):
        await deployment.start(config=config)
