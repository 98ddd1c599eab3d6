"""Which egress proxy the variables choose for a URL."""

import pytest

from app.core.errors import SetupError
from app.core.outbound import Proxies
from app.core.outbound.guard import Destination


def chosen(url, **environ):
    proxy = Proxies.read(environ).choose(Destination.of(url))
    return proxy and proxy.address


@pytest.mark.parametrize(
    ("url", "environ", "address"),
    [
        ("https://a.test", {"HTTPS_PROXY": "p.test:3128"}, "http://p.test:3128"),
        ("wss://a.test", {"https_proxy": " HTTP://p.test/\r", "HTTPS_PROXY": "q.test"}, "http://p.test:80"),
        ("https://a.test", {"https_proxy": "", "ALL_PROXY": "socks5h://[::1]"}, "socks5://[::1]:1080"),
        ("ws://a.test", {"HTTP_PROXY": "https://p.test", "all_proxy": "q.test"}, "https://p.test:443"),
        ("http://a.test", {"HTTPS_PROXY": "p.test"}, None),
        ("https://a.test", {"HTTP_PROXY": "p.test"}, None),
        ("http://localhost:1", {"ALL_PROXY": "p.test"}, None),
        ("http://127.0.0.2:1", {"ALL_PROXY": "p.test"}, None),
    ],
)
def test_the_variable_for_the_scheme_is_used(url, environ, address):
    assert chosen(url, **environ) == address


@pytest.mark.parametrize(
    ("host", "matching", "other"),
    [
        (
            "mcp.a.test",
            ["*", "a.test", ".A.test", "*.a.test", "x.test, mcp.a.test:443"],
            ["cp.a.test", "a.test:80", "["],
        ),
        ("a.test", [".a.test", "x.test a.test.", "https://a.test"], ["mcp.a.test", ".", "10.0.0.0/8"]),
        ("10.1.2.3", ["10.0.0.0/8", "10.1.2.3", "10.1.2.3:443"], ["10.1.2.4", "2.3", "fd00::/8"]),
        ("[fd00::1]", ["fd00::/8", "fd00::1", "[fd00::1]:443"], ["fd00::2"]),
    ],
)
def test_no_proxy_names_the_exceptions(host, matching, other):
    entries = matching + other
    assert [each for each in entries if not chosen(f"https://{host}", ALL_PROXY="p.test", no_proxy=each)] == matching


@pytest.mark.parametrize("password", ["p%40s%2Fs%23:w", "p@s/s#:w"])
def test_a_password_is_read_escaped_or_not_and_never_shown(password):
    proxies = Proxies.read({"HTTPS_PROXY": f"http://CORP%5Cada:{password}@p.test:8080"})
    assert (proxies.https.username, proxies.https.password) == ("CORP\\ada", "p@s/s#:w")
    assert "ada" not in repr(proxies)


@pytest.mark.parametrize("url", ["ftp://ada:s3cret@p.test", "http://ada:s3cret", "http://ada:s3cret@", "a s3cret"])
def test_a_bad_value_is_named_and_not_quoted(url):
    with pytest.raises(SetupError, match="ALL_PROXY must be like") as failure:
        Proxies.read({"ALL_PROXY": url})
    assert "s3cret" not in str(failure.value)
