import pytest

from app.connections import flows
from app.core.errors import Invalid
from app.core.settings import Settings

HOSTED = Settings(public_url="https://deputize.example/a", return_urls=["https://app.example/done"])


@pytest.mark.parametrize(
    "url", ["https://app.example/done", "https://APP.example/done?next=/a#b", "https://deputize.example/a/b"]
)
def test_a_listed_page_or_one_of_ours_is_allowed_with_any_query(url):
    assert flows.check_return_url(HOSTED, url) == url


@pytest.mark.parametrize(
    ("settings", "url"),
    [
        (HOSTED, "http://app.example/done"),
        (HOSTED, "https://app.example/done/../elsewhere"),
        (HOSTED, "https://app.example.evil.example/done"),
        (HOSTED, "https://app.example:8443/done"),
        (HOSTED, "https://evil.example\\@app.example/done"),
        (HOSTED, "http://localhost:3000/"),
        (HOSTED, "https://deputize.example/ab"),
        (HOSTED, "https://deputize.example/a/%2e%2e/b"),
        (Settings(), "http://evil.example\\@localhost/"),
        (Settings(), "javascript://localhost/%0aalert(1)"),
        (Settings(), "http://localhost:port/"),
        (Settings(), "/done"),
    ],
)
def test_any_other_is_refused(settings, url):
    with pytest.raises(Invalid, match="DEPUTIZE_RETURN_URLS"):
        flows.check_return_url(settings, url)
