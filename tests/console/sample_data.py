"""A deployment with something on every page. Its people, servers and model replies are all made up."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

from app.demo.tracker.application import create_tracker_app
from tests.console import sample_admin_data
from tests.demo.helpers import consent
from tests.gateway.helpers import OAuthClient
from tests.providers import MODELS, Call, ModelServer, Say, Usage
from tests.support.deployment import new_deployment
from tests.support.http import bind_loopback, serving, url_of
from tests.vendor import Vendor
from tests.vendor.oauth import OAuth
from tests.vendor.oauth_flow import query_of, visit

SUMMARY = """These two matter most:

| Issue | Area | What to do |
|---|---|---|
| Search is slow on large projects | Search | Add an index on `issues.title` |
| Export drops the last row | Export | Fix the paging |

I suggest starting with **search**, since it affects every project."""


@dataclass
class SampleDeployment:
    service: object
    model: ModelServer
    tracker_url: str
    notes: Vendor
    calendar: Vendor


@asynccontextmanager
async def start_deployment(folder):
    listener = bind_loopback()
    url = url_of(listener)
    servers = f'[servers.tracker]\ntitle = "Sample Tracker"\ndescription = "Issues and comments."\nurl = "{url}/mcp"\n'
    staff = f'[sign_in.openid.staff]\ntitle = "Staff login"\nissuer = "{url}"\nclient_id = "deputize"\n'
    async with (
        serving(create_tracker_app(url, folder), listener, lifespan="on"),
        ModelServer() as model,
        Vendor() as notes,
        Vendor(auth=OAuth()) as calendar,
        new_deployment(folder, model.environ | {"DEPUTIZE_DEFAULT_MODEL": MODELS["anthropic"]}) as deployment,
    ):
        service = await deployment.start(config=servers + staff)
        service.services.demo.sample_server_url = f"{url}/mcp"
        yield SampleDeployment(service, model, f"{url}/mcp", notes, calendar)


async def populate(sample, user):
    """Returns the paths of the pages that it made, by name."""
    connection = await _connect(sample, user)
    await _other_users_runs(sample)
    await _unfinished_calls(sample, user)
    pages = await sample_admin_data.populate(sample, user)
    nested = await _nested_run(sample, user)
    run = await _conversation(sample, user)
    client = OAuthClient(sample.service)
    await client.register()
    return pages | {
        "consent": client.authorize_url(),
        "failed-consent": "/oauth/authorize?client_id=gone",
        "nested-session": f"/sessions/{nested['session_id']}",
        "connection": f"/connections/{connection['id']}",
        "session": f"/sessions/{run['session_id']}",
        "approval": f"/approvals/details/{run['waiting_on'][0]['approval_id']}",
        "users-approval": f"/approvals/{run['waiting_on'][0]['approval_id']}",
    }


async def signed_out_pages(sample):
    """The paths of the pages that need no sign-in, by name."""
    invitation = await sample.service.admin.post("/v1/invitations", {"email": "new@example.com", "team": "support"})
    return {
        "sign-in": "/sign-in",
        "invitation": invitation["url"],
        "used-invitation": "/invitations/used",
        "used-link": "/login?token=used",
        "failed-sign-in": "/openid/gone",
        "failed-connection": "/oauth/callback/gone?state=used&code=used",
    }


async def _connect(sample, user):
    await user.connect(sample.calendar.url, "calendar")
    await user.connect(sample.notes.url)
    made = await user.post(
        "/v1/connections", {"name": "tracker", "server": "tracker", "return_url": sample.service.url}
    )
    returned = await visit(await consent(made["authorize_url"]))
    ticket = query_of(returned.headers["location"])["ticket"]
    return await user.post(f"/v1/connections/{made['id']}/complete", {"ticket": ticket})


async def _other_users_runs(sample):
    for name, team, model in (("user-1042", "support", "openai"), ("user-2203", "sales", "openai-chat")):
        other = sample.service.admin.as_user(name, team)
        await other.connect(sample.notes.url)
        sample.model.script(Call("notes__read_note", {"key": "plan"}), Say("There is no plan yet.", usage=(5200, 310)))
        await other.run("What is the plan for this week?", model=MODELS[model])


async def _unfinished_calls(sample, user):
    async def drop_connection(arguments, ctx):
        await ctx.drop()

    async def ask(arguments, ctx):
        schema = {"type": "object", "properties": {"folder": {"type": "string", "enum": ["Team", "Private"]}}}
        return str(await ctx.elicit("Which folder should it go in?", schema | {"required": ["folder"]}))

    sample.notes.add_tool("publish_note", drop_connection, description="Publish a note.")
    sample.notes.add_tool("file_note", ask, description="File a note.")
    [notes] = await user.list("/v1/connections", name="notes", user=user.name)
    await user.get(f"/v1/connections/{notes['id']}/tools", refresh=True)
    for tool in ("notes.publish_note", "notes.file_note"):
        call = await user.call(tool)
        await user.approve(call["approval_id"])
        await user.settled(call)
    await user.call("notes.write_note", {"key": "standup", "text": "Search work starts on Monday."})


async def _nested_run(sample, user):
    program = "for key in ('plan', 'standup'):\n    print(await notes__read_note(key=key))"
    sample.model.script(
        Call("run_code", {"code": program}),
        Call("delegate", {"task": "Say which issue is oldest."}),
        Say("The export issue is the oldest."),
        Say("There is no plan yet, and the export issue has waited longest."),
        Say("The user asked for the state of the work. There is no plan, and the export issue is the oldest."),
    )
    run = await user.run("Where do we stand?", connections=["notes"], code_mode=True, spawn_agents=True)
    await user.settled(await user.post(f"/v1/sessions/{run['session_id']}/compact", {"keep_tokens": 0}))
    return run


async def _conversation(sample, user):
    thinking = "I should read the open issues before I say anything about them."
    issue = {"title": "Add an index for search", "body": "Search scans every issue.\nAn index on the title fixes it."}
    sample.model.script(
        Call("tracker__list_issues", {"state": "open"}, thinking=thinking, usage=Usage(420, 64, 0, 2100)),
        Say(SUMMARY, usage=Usage(310, 128, 2100)),
        [Say("I'll open an issue for the index.", usage=Usage(160, 92, 2500)), Call("tracker__create_issue", issue)],
    )
    session = await user.post("/v1/sessions", {"title": "Triage the open issues"})
    await user.run("Which open issues should we fix first?", session_id=session["id"], connections=["tracker"])
    return await user.run("File an issue for the search fix.", session_id=session["id"], connections=["tracker"])
