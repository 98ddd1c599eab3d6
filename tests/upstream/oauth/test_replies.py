import pytest

from app.upstream.oauth.errors import sanitize_message
from app.upstream.oauth.tokens import normalize_token_reply
from app.upstream.oauth.values import Challenge


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (200, b'\xef\xbb\xbf{"access_token": "a", "scope": ["b", "c"]}', (200, {"access_token": "a", "scope": "b c"})),
        (200, b'{"access_token": "a", "refresh_token": "", "id_token": "b"}', (200, {"access_token": "a"})),
        (200, b'{"access_token": "bot", "authed_user": {"access_token": "user"}}', (200, {"access_token": "bot"})),
        (200, b"error=bad_refresh_token", (400, {"error": "bad_refresh_token"})),
        (200, b'{"ok": false, "error": "bad_client_secret"}', (400, {"error": "invalid_client"})),
        (400, b"Error: invalid_grant", (400, {"error": "invalid_grant"})),
        (403, b'{"error": "invalid_grant"}', (403, {"error": "invalid_grant"})),
        (401, b'{"error": {"code": 401}, "message": "Expired"}', (401, {"error_description": "Expired"})),
        (400, b'{"error": "slow_down"}', (503, {})),
        (200, b"[" * 100_000, (200, {})),
    ],
    ids=range(10),
)
def test_a_token_reply_is_put_in_its_standard_form(status, body, expected):
    assert normalize_token_reply(status, body) == expected


def test_only_the_bearer_challenge_is_read():
    header = 'Basic scope="no", Bearer error=insufficient_scope, scope="a b,c", resource_metadata="https://a/b"'
    assert Challenge.read(header) == Challenge(("a", "b", "c"), "https://a/b", wants_more_scope=True)
    assert Challenge.read(None) == Challenge.read('\x00é"') == Challenge()


def test_secrets_and_control_characters_are_removed_from_a_providers_error():
    said = "bad\x1b secret short, in Basic bWluZTpzaG9ydC1idXQtZW5jb2RlZA=="
    assert sanitize_message(said, ["short"]) == "bad secret [redacted], in Basic [redacted]"
