"""Sample data for the admin pages: a month of usage, agents and settings. All of it is made up."""

import random
from datetime import timedelta

from starlette.responses import Response

from app.core.ids import new_id, now
from app.usage.amounts import PICO
from tests.gateway.helpers import OAuthClient
from tests.providers import MODELS, Call, Say
from tests.support.http import serving
from tests.support.waiting import until
from tests.usage.helpers import owner_of, set_quota, store

SKILL = "---\nname: release-notes\ndescription: Use when asked for release notes.\n---\nGroup the changes by area."
TOOLS = ("tracker.list_issues", "tracker.create_issue", "notes.read_note", "calendar.list_events")


async def populate(sample, user):
    """Returns the paths of the pages that it made, by name."""
    await _month_of_usage(sample.service, user)
    agent = await _agents(sample, user)
    await _settings(sample.service, user)
    webhook = await _webhook(sample.service.admin)
    return {"agent": f"/agents/{agent['id']}", "webhook": f"/settings/webhooks/{webhook['id']}"}


async def _month_of_usage(service, user):
    rng = random.Random(7)
    others = service.admin.as_user("user-1042", "support"), service.admin.as_user("user-2203", "sales")
    for person, model in zip((user, *others), ("anthropic", "openai", "google"), strict=True):
        records = []
        for age in range(1, 30):
            when = now() - timedelta(days=age)
            for _ in range(rng.randint(0, 2) if when.weekday() > 4 else rng.randint(4, 14 - age // 4)):
                size, common = rng.randint(5, 60), {"created_at": when, "agent": rng.choice(("triage", "digest"))}
                tokens = {"input_tokens": size * 700, "output_tokens": size * 130, "cache_read_tokens": size * 1500}
                call = {"duration_ms": rng.randint(40, 900), "outcome": "failed" if size > 58 else "succeeded"}
                records.append(common | tokens | {"model": MODELS[model], "cost_pico_usd": size * PICO // 220})
                records.append(common | call | {"tool": rng.choice(TOOLS), "call_id": new_id("call")})
        await store(service, await owner_of(service, person), *records)


async def _agents(sample, user):
    digest = {"name": "digest", "description": "Sums up the week for a team.", "model": MODELS["openai"]}
    await sample.service.admin.post("/v1/agents", digest | {"shared": True, "instructions": "Be brief."})
    triage = {"name": "triage", "description": "Sorts new issues, and files what is missing.", "memory": True}
    agent = await user.post("/v1/agents", triage | {"connections": ["tracker"]})
    await user.patch("/v1/agents/triage", {"instructions": "Read each new issue. Ask before you close one."})
    await user.post("/v1/skills", {"content": SKILL, "files": {"template.md": "# What is new"}})
    morning = {"name": "Morning triage", "agent": "triage", "input": "Sort the new issues.", "cron": "0 9 * * 1-5"}
    await user.post("/v1/schedules", morning | {"tz": "Europe/Paris"})
    await user.post("/v1/schedules", {"agent": "digest", "input": "Sum up.", "cron": "30 16 * * 5", "paused": True})
    sample.model.script(Call("remember", {"text": "Search bugs come before export bugs."}), Say("Noted."))
    await user.run("Remember that search bugs come first.", agent="triage")
    return agent


async def _settings(service, user):
    admin = service.admin
    await admin.post("/v1/keys", {"name": "Backend", "act_as_only": True, "expires_in": 90 * 86_400})
    await user.post("/v1/keys", {"name": "Laptop"})
    await admin.post("/v1/invitations", {"email": "auditor@example.com", "role": "auditor"})
    await user.allow("tracker.list_*")
    await admin.post("/v1/policies", {"level": "deployment", "server": "*", "tool": "delete_*", "effect": "deny"})
    large = {"when": {"properties": {"amount": {"exclusiveMinimum": 100}}}, "approver": "team"}
    await admin.post("/v1/policies", {"team": "support", "server": "*", "tool": "refund", "effect": "ask"} | large)
    await set_quota(admin, "cost_usd", "150", level="deployment")
    await set_quota(admin, "cost_usd", "25", team="support")
    await set_quota(admin, "tool_calls", 2000, level="each_user", period="day")
    await OAuthClient(service).sign_in(user)


async def _webhook(admin):
    async with serving(Response("Thanks.")) as url:
        webhook = await admin.post("/v1/webhooks", {"url": f"{url}/hooks", "description": "Billing"})
        path = f"/v1/webhooks/{webhook['id']}"
        await admin.post(f"{path}/test")
        await until(lambda: admin.list(f"{path}/deliveries", status="delivered"))
    await admin.patch(path, {"types": ["quota.warning", "quota.reached"]})
    return webhook
