import asyncio


async def test_a_team_is_made_once_and_found_by_its_name_or_id(admin, team):
    name = f"{team}/Zoë"
    replies = await asyncio.gather(*(admin.send("POST", "/v1/teams", json={"team": name}) for _ in range(3)))

    made, *refused = sorted(replies, key=lambda reply: reply.status_code)
    assert [(each.status_code, each.json()["code"]) for each in refused] == [(409, "name_taken")] * 2
    made = made.json()
    assert (made["team"], made["members"], made["disabled"], made["erasing"]) == (name, 0, False, False)
    assert await admin.get(f"/v1/teams/{name}") == await admin.get(f"/v1/teams/{made['id']}") == made
    assert await admin.list("/v1/teams", team=name) == [made]
    assert [entry["kind"] for entry in await admin.list("/v1/ledger", team=name)] == ["team.created"]


async def test_bad_input_is_refused(admin, team):
    for body in (
        {},
        {"team": " "},
        {"team": "x" * 257},
        {"team": team, "disabled": True},
        {"team": "team_" + "0" * 30},
        {"team": "acme/model-keys"},
        {"team": "acme/model-keys/openai"},
    ):
        await admin.post("/v1/teams", body, expect=422)
    await admin.get(f"/v1/teams/{team}", expect=404)
    await admin.patch(f"/v1/teams/{team}", {"disabled": True}, expect=404)
    await admin.delete(f"/v1/teams/{team}", expect=404)


async def test_a_teams_admin_reads_their_own_team_and_changes_none(admin, team, member):
    other = await admin.post("/v1/teams", {"team": f"other-{team}"})
    key = admin.with_key((await admin.post("/v1/keys", {"team": team}))["key"])
    await admin.post("/v1/users", {"user": f"boss-{team}", "team": team, "role": "team_admin"})

    for caller in (key, admin.as_user(f"boss-{team}")):
        assert await caller.list("/v1/teams") == [await caller.get(f"/v1/teams/{team}")]
        missing = await caller.get("/v1/teams/nobody", expect=404)
        for name in (other["team"], other["id"]):
            assert (await caller.get(f"/v1/teams/{name}", expect=404))["detail"] == missing["detail"]
    for caller in (key, admin.as_user(f"boss-{team}"), member):
        await caller.post("/v1/teams", {"team": "mine"}, expect=403)
        await caller.patch(f"/v1/teams/{team}", {"disabled": True}, expect=403)
        await caller.delete(f"/v1/teams/{team}", expect=403)
    await member.get(f"/v1/teams/{team}", expect=403)


async def test_an_admin_cannot_shut_themselves_out(team, join):
    browser = await join(role="admin", team=team)

    assert (await browser.patch(f"/v1/teams/{team}", {"disabled": True}, expect=409))["code"] == "own_team"
    assert (await browser.delete(f"/v1/teams/{team}", expect=409))["code"] == "own_team"


async def test_what_names_a_team_or_a_user_that_did_not_exist_says_so(admin, team, vendor):
    def codes(reply):
        return [warning["code"] for warning in reply["warnings"] if warning["code"] != "matches_no_tool"]

    quota = {"metric": "tokens", "limit": 1}
    for expected, period in ((True, "day"), (False, "month")):
        rule = await admin.post("/v1/policies", {"team": f"a-{team}", "server": "*", "tool": period, "effect": "deny"})
        of_team = await admin.post("/v1/quotas", {"level": "team", "team": f"b-{team}", "period": period, **quota})
        of_user = await admin.post("/v1/quotas", {"user": f"user-{team}", "period": period, **quota})
        wanted = [["unknown_team"], ["unknown_team"], ["unknown_user"]] if expected else [[], [], []]
        assert [codes(rule), codes(of_team), codes(of_user)] == wanted

    hook = await admin.post("/v1/webhooks", {"url": vendor.url, "team": team})
    assert codes(hook) == ["unknown_team"]
    assert codes(await admin.patch(f"/v1/webhooks/{hook['id']}", {"team": f"a-{team}"})) == []
    assert codes(await admin.patch(f"/v1/webhooks/{hook['id']}", {"team": f"c-{team}"})) == ["unknown_team"]
    await admin.delete(f"/v1/webhooks/{hook['id']}")
