async def test_a_team_key_is_the_admin_of_its_team_and_its_new_users_join_it(admin, user):
    team = f"team-{user.name}"
    key = admin.with_key((await admin.post("/v1/keys", {"team": team}))["key"])

    me = await key.get("/v1/me")
    assert (me["role"], me["team"], me["user"]) == ("team_admin", team, None)
    assert (await key.as_user().get("/v1/me"))["team"] == team
    assert (await key.as_user(team="another").get("/v1/me", expect=403))["code"] == "other_team"
    await user.get("/v1/me")
    assert (await key.as_user(user.name).get("/v1/me", expect=409))["code"] == "name_taken"
