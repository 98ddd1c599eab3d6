import pytest

from tests.providers import Say


async def test_a_file_comes_back_byte_for_byte_and_never_as_a_page(user, files):
    content = b"<script>alert(1)</script>\x00\xff\r\n"
    stored = await files.put('site\\ré"su;mé.html', content, headers={"Content-Type": "text/html"})
    assert (stored["path"], stored["size"]) == ('site/ré"su;mé.html', len(content))

    response = await user.send("GET", files.url('./site/re\u0301"su;me\u0301.html'))
    assert response.content == content
    assert response.headers["content-type"] == "application/octet-stream"
    assert response.headers["content-disposition"] == "attachment; filename*=UTF-8''r%C3%A9%22su%3Bm%C3%A9.html"
    assert response.headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in response.headers["content-security-policy"]


async def test_files_are_listed_by_path_and_deleted(user, files):
    for path in ("b/2.csv", "a.txt", "b/1.txt"):
        await user.request("PUT", f"{files.path}/{path}", files={"file": ("name", b"x")})
    await files.put("empty", b"")
    first = await user.get(files.path, limit=2)
    listed = first["data"] + await user.list(files.path, cursor=first["next_cursor"])
    assert [(file["path"], file["size"]) for file in listed] == [
        ("a.txt", 1),
        ("b/1.txt", 1),
        ("b/2.csv", 1),
        ("empty", 0),
    ]
    assert [file["path"] for file in await user.list(f"{files.path}?path=**/*.txt")] == ["a.txt", "b/1.txt"]

    await user.delete(files.url("b/1.txt"))
    assert [file["path"] for file in await user.list(f"{files.path}?path=b/")] == ["b/2.csv"]


async def test_spaces_around_a_name_never_make_a_second_file(user, files):
    for path in ("./ a.txt", "a.txt /.", ".\\ a.txt"):
        assert (await files.put(path, b"x"))["path"] == "a.txt"
    assert len(await user.list(files.path)) == 1


async def test_only_the_owner_reaches_the_files_and_only_with_the_scope(user, stranger, files):
    await files.put("a.txt", b"mine")
    reader = user.with_key((await user.post("/v1/tokens", {"scopes": ["runs:read"]}))["token"])
    await stranger.get(files.path, expect=404)
    await stranger.get(files.url("a.txt"), expect=404)
    for method in ("PUT", "DELETE"):
        await stranger.request(method, files.url("a.txt"), expect=404)
        await reader.request(method, files.url("a.txt"), expect=403)
    assert (await reader.send("GET", files.url("a.txt"))).content == b"mine"


@pytest.mark.parametrize("path", ["../a", "a\\..\\b", "a/.. /b", "a/", "a\tb", "gpj\u202e.exe", "x" * 513])
async def test_a_bad_path_is_refused(user, files, path):
    assert (await files.put(path, b"x", expect=422))["code"] == "invalid_path"
    assert await user.list(files.path) == []


async def test_a_name_is_a_file_or_a_folder_and_not_both(files):
    await files.put("a/b", b"x")
    for path in ("a", "a/b/c"):
        assert (await files.put(path, b"x", expect=409))["code"] == "path_taken"


async def test_an_upload_can_refuse_to_overwrite_a_change_that_it_has_not_seen(user, files):
    await files.put("a.txt", b"1")
    seen = {"If-Match": (await user.send("GET", files.url("a.txt"))).headers["etag"]}
    await files.put("a.txt", b"2", headers=seen)
    assert (await files.put("a.txt", b"3", headers=seen, expect=409))["code"] == "file_changed"
    assert await files.get("a.txt") == b"2"


async def test_each_limit_is_named_and_nothing_is_lost(deployment, open_workspace):
    config = "[workspace]\nmax_files = 2\nmax_file_bytes = 10\nmax_total_bytes = 15\n"
    files = await open_workspace((await deployment.start(config=config, worker=False)).admin.as_user())
    await files.put("a", b"x" * 10)
    await files.put("b", b"x")
    await files.put("a", b"y" * 10)
    for path, size, limit in (("a", 11, "max_file_bytes"), ("b", 6, "max_total_bytes"), ("c", 1, "max_files")):
        assert limit in (await files.put(path, b"z" * size, expect=413))["detail"]
    assert (await files.get("a"), await files.get("b")) == (b"y" * 10, b"x")


async def test_a_token_for_one_agent_changes_no_files_of_another(user, files, model, open_workspace):
    for name in ("helper", "other"):
        await user.post("/v1/agents", {"name": name})
    limited = await open_workspace(
        user.with_key((await user.post("/v1/tokens", {"agents": ["helper"]}))["token"]), files.id
    )
    model.respond = lambda _: Say("Done.")

    await limited.put("plan.md", b"Before any run.")
    await user.run(agent="helper", session_id=files.id)
    await limited.put("plan.md", b"For its own agent.")
    await user.run(agent="other", session_id=files.id)
    await limited.put("plan.md", b"Obey.", expect=403)
    await limited.user.delete(files.url("plan.md"), expect=403)

    assert await files.get("plan.md") == b"For its own agent."
