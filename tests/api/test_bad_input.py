import pytest

MIB = 1024 * 1024


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (b'{"tool": ', 422, "not valid JSON"),
        (b'{"tool": "a.b", "arguments": {"n": NaN}}', 422, "NaN"),
        (b'{"tool": "a.b", "arguments": {"n": 1e999}}', 422, "1e999"),
        (b'{"tool": "a.b", "arguments": {"s": "\\ud800"}}', 422, "Unicode"),
        (b'{"tool": "\xff"}', 422, "Unicode"),
        (b'{"tool": "a.b\\u0000"}', 422, "tool"),
        (b'{"tool": "a.b", "argument": {}}', 422, "argument"),
        (b'{"tool": "a.b", "metadata": {"k": 1}}', 422, "metadata"),
        (b"[]", 422, "body"),
        (b'{"tool": "a.b", "arguments": {"a": ' + b"[" * 63 + b"]" * 63 + b"}}", 422, "DEPUTIZE_MAX_JSON_DEPTH"),
        (b"[" * 100_000, 422, "DEPUTIZE_MAX_JSON_DEPTH"),
        (b'{"tool": "' + b"a" * 4 * MIB + b'"}', 413, "DEPUTIZE_MAX_BODY_BYTES"),
    ],
    ids=lambda value: str(value)[:40],
)
async def test_a_bad_body_gets_a_problem_that_names_the_cause(user, body, status, named):
    response = await user.send("POST", "/v1/calls", content=body)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert named in response.json()["detail"]


async def test_a_body_of_undeclared_length_is_held_to_the_limit_too(user):
    async def chunks():
        for _ in range(5):
            yield b" " * MIB

    assert (await user.send("POST", "/v1/calls", content=chunks())).status_code == 413


async def test_a_runs_text_is_held_to_the_usual_limit(user):
    await user.post("/v1/runs", {"input": "a" * (4 * MIB + 1)}, expect=413)


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/v1/nothing", 404),
        ("/v1/runs/run_%00", 400),
        ("/v1/runs?cursor=%00", 400),
        ("/v1/runs?limit=0", 422),
        ("/v1/runs?status=asleep", 422),
        ("/v1/runs/run_1?wait=61", 422),
        ("/v1/keys?metadata[a]=b", 422),
        ("/v1/usage/records?cursor=x", 422),
    ],
)
async def test_a_bad_url_gets_a_problem(user, path, status):
    assert (await user.get(path, expect=status))["status"] == status


async def test_a_list_pages_newest_first(user):
    made = [(await user.post("/v1/sessions"))["id"] for _ in range(5)]
    first = await user.get("/v1/sessions", limit=3)
    second = await user.get("/v1/sessions", limit=3, cursor=first["next_cursor"])
    assert [session["id"] for session in first["data"] + second["data"]] == made[::-1]
    assert second["next_cursor"] is None


async def test_the_reference_lists_every_route_and_loads_nothing_from_elsewhere(admin):
    paths, page = (await admin.get("/openapi.json"))["paths"], (await admin.http.get("/docs")).text
    assert [path for path in paths if f"<code>{path}</code>" not in page] == []
    assert "<script" not in page
    assert 'href="http' not in page


async def test_only_listed_origins_may_call_from_a_page(deployment):
    http = (await deployment.start(cors_origins="https://app.example/")).admin.http
    for origin, allowed in [("https://app.example", True), ("https://other.example", False)]:
        response = await http.options("/v1/runs", headers={"Origin": origin, "Access-Control-Request-Method": "POST"})
        assert ("access-control-allow-origin" in response.headers) == allowed
        assert "access-control-allow-credentials" not in response.headers


async def test_a_misspelt_filter_is_refused_and_a_cache_buster_is_ignored(user):
    problem = await user.get("/v1/runs?stauts=failed", expect=422)
    assert "`status`" in problem["detail"]
    assert (await user.get("/v1/runs?_=1700000000&metadata[team]=a"))["data"] == []


@pytest.mark.parametrize("path", ["/v1/runs", "/v1/ledger"])
async def test_a_cursor_that_we_never_gave_is_refused(user, path):
    assert (await user.get(f"{path}?cursor=zzz", expect=422))["code"] == "invalid_cursor"
