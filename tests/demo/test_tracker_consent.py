import pytest

from tests.demo.consent import browser, csrf_token


async def test_the_page_names_the_client_and_scopes_as_text_and_refuses_framing(tracker):
    client_id = await tracker.new_client(client_name="<script>alert(1)</script> & Co")
    page = await tracker.http.get(tracker.authorize_url(client_id, scope="issues:read"))

    assert "&lt;script&gt;alert(1)&lt;/script&gt; &amp; Co" in page.text
    assert "<script" not in page.text
    assert "issues:read" in page.text
    assert "issues:write" not in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]


async def test_both_answers_carry_the_state_and_the_issuer(tracker):
    client_id = await tracker.new_client()
    allowed = await tracker.callback(client_id)
    denied = await tracker.callback(client_id, allow=False)

    assert allowed["code"]
    assert denied["error"] == "access_denied"
    assert "code" not in denied
    for callback in (allowed, denied):
        assert (callback["state"], callback["iss"]) == ("xyz", tracker.url)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"code_challenge": None, "code_challenge_method": None}, "invalid_request"),
        ({"code_challenge_method": "plain"}, "invalid_request"),
        ({"code_challenge_method": None}, "invalid_request"),
        ({"resource": "https://other.example/mcp"}, "invalid_target"),
        ({"scope": "admin"}, "invalid_scope"),
        ({"response_type": "token"}, "unsupported_response_type"),
    ],
)
async def test_a_bad_request_goes_back_to_the_client(tracker, changes, error):
    callback = await tracker.callback(await tracker.new_client(), **changes)
    assert (callback["error"], callback["iss"]) == (error, tracker.url)


async def test_an_unknown_client_or_redirect_uri_is_never_redirected_to(tracker):
    client_id = await tracker.new_client()
    for url in (tracker.authorize_url("nobody"), tracker.authorize_url(client_id, redirect_uri="https://a.example/")):
        page = await tracker.http.get(url)
        assert page.status_code == 400
        assert "connect again" in page.text


async def test_an_answer_from_anywhere_but_the_page_is_refused(tracker):
    url = tracker.authorize_url(await tracker.new_client())
    async with browser() as visitor, browser() as stranger:
        answer = {"decision": "allow", "csrf_token": csrf_token(await visitor.get(url))}

        assert (await stranger.post(url, data=answer)).status_code == 403
        assert (await stranger.post(url, data={"decision": "allow"})).status_code == 403
        assert (await visitor.post(url, data=answer | {"csrf_token": "é"})).status_code == 403
        assert (await visitor.post(url, data=answer, headers={"Origin": "http://127.0.0.1:1"})).status_code == 403
        assert (await visitor.post(url, data=answer, headers={"Origin": tracker.url})).is_redirect


async def test_the_page_is_not_served_under_another_host_name(tracker):
    url = tracker.authorize_url(await tracker.new_client())
    assert (await tracker.http.get(url, headers={"Host": "other.example"})).status_code == 400
