"""Sample data for one team, with a person in each role and something wrong of each kind. All of it is made up."""

from starlette.responses import Response

from tests.providers import Call, Fail, Say
from tests.support.waiting import until
from tests.usage.helpers import set_quota
from tests.usage.test_reached import spend

TEAM = "support"
PEOPLE = {
    "team_admin": ("user-3001", "Tessa Lindqvist"),
    "approver": ("user-3002", "Amir Haddad"),
    "auditor": ("user-3003", "Odile Fournier"),
    "member": ("user-3004", "Mia Okafor"),
}
NOTE = {"key": "refund-4471", "text": "Refunded 180 dollars to the customer."}


async def populate(sample):
    """Returns each role's client, and the paths of the member's pages by name."""
    admin = sample.service.admin
    for role, (user, name) in PEOPLE.items():
        await admin.post("/v1/users", {"user": user, "display_name": name, "team": TEAM, "role": role})
    people = {role: admin.as_user(user) for role, (user, _) in PEOPLE.items()}
    boss, member = people["team_admin"], people["member"]
    second_person = {"level": "team", "server": "*", "tool": "write_note", "effect": "ask", "approver": "team"}
    await boss.post("/v1/policies", second_person | {"team": TEAM})
    pages = await _agents(boss, member) | await _work(sample, people["approver"], member)
    return people, pages | await _troubles(sample, boss, member)


async def _agents(boss, member):
    shared = await boss.post("/v1/agents", {"name": "refunds", "instructions": "Follow the policy.", "shared": True})
    own = await member.post("/v1/agents", {"name": "replies", "instructions": "Answer politely.", "memory": True})
    await member.patch("/v1/agents/replies", {"instructions": "Answer politely, and briefly.", "draft": True})
    return {"team-agent": f"/agents/{shared['id']}", "members-agent": f"/agents/{own['id']}"}


async def _work(sample, approver, member):
    connection = await member.connect(sample.notes.url)
    await member.post("/v1/keys", {"name": "Laptop"})
    await member.allow("notes.publish_note")
    sample.model.script(Call("remember", {"text": "Signs off as Mia."}), Call("notes__write_note", NOTE), Say("Noted."))
    done = await member.run("Note the refund for order 4471.", agent="replies")
    decided = await approver.approve(done["waiting_on"][0]["approval_id"])
    await member.finished(done)
    sample.model.script(Call("notes__write_note", NOTE | {"key": "refund-4502"}))
    waiting = await member.run("Note the refund for order 4502.")
    pending = waiting["waiting_on"][0]["approval_id"]
    return {
        "members-connection": f"/connections/{connection['id']}",
        "members-session": f"/sessions/{waiting['session_id']}",
        "timeline": f"/runs/{done['id']}/timeline",
        "call": f"/calls/{decided['call_id']}",
        "decided-approval": f"/approvals/details/{decided['id']}",
        "team-approval": f"/approvals/details/{pending}",
        "users-team-approval": f"/approvals/{pending}",
    }


async def _troubles(sample, boss, member):
    await boss.post("/v1/servers", {"name": "wiki", "url": sample.notes.url})
    blocked = await member.post("/v1/connections", {"name": "wiki", "server": "wiki"})
    await boss.delete("/v1/servers/wiki?force=true")
    sample.notes.fail_next(Response(status_code=500))
    await member.call("notes.publish_note")
    nightly = {"name": "Nightly replies", "agent": "replies", "input": "Go through the queue.", "cron": "0 2 29 2 *"}
    schedule = await member.post("/v1/schedules", nightly)
    sample.model.script(Fail(400))
    await member.settled(await member.post(f"/v1/schedules/{schedule['id']}/run"))
    await spend(member, 60_000)
    await set_quota(boss, "tokens", 50_000, user=member.name)
    await until(lambda: boss.list("/v1/quotas/reached"))
    return {"blocked-connection": f"/connections/{blocked['id']}"}
