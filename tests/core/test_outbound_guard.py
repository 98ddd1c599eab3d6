"""The guard's decisions, with nothing sent anywhere."""

from ipaddress import ip_address

import pytest

from app.core.outbound import Blocked, Outbound
from app.core.outbound.guard import AddressGuard, Destination, is_public

PRIVATE = """0.0.0.0 10.1.2.3 100.64.0.1 100.100.100.200 127.0.0.1 168.63.129.16 169.254.169.254 172.31.255.255
192.0.0.192 192.168.1.1 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fec0::1 fd00:ec2::254 ff02::1
::ffff:10.0.0.1 ::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::808:808 2002:7f00:1:: 2001::1 2001:db8::1"""
PUBLIC = "8.8.8.8 100.128.0.1 172.32.0.1 2606:4700::1111 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::"


@pytest.mark.parametrize("address", PRIVATE.split())
def test_private_addresses_are_not_public_however_they_are_wrapped(address):
    assert not is_public(ip_address(address))


@pytest.mark.parametrize("address", PUBLIC.split())
def test_public_addresses_are_public(address):
    assert is_public(ip_address(address))


@pytest.mark.parametrize(
    "url",
    [
        *(f"https://{host}/" for host in ("127.1", "2130706433", "0x7f000001", "0177.0.0.1", "127.0.0.1.", "0")),
        *("https://[::ffff:127.0.0.1]/", "https://[fe80::1%25eth0]/", "wss://10.0.0.1/", "https://%31%32%37.0.0.1/"),
        *("http://example.com/", "ws://example.com/", "http://8.8.8.8/", "file:///etc/hosts", "javascript:alert(1)"),
        *("", "example.com/mcp", "https://", "https://a b/", "https://example.com:99999/", "https://[::1/"),
    ],
)
def test_a_url_that_is_not_public_https_is_refused_with_the_setting_named(url):
    with pytest.raises(Blocked, match="DEPUTIZE_ALLOW_HOSTS") as refusal:
        Outbound([]).check_url(url)
    assert (refusal.value.status, refusal.value.code) == (422, "address_not_allowed")


def test_a_password_in_a_url_is_refused_and_not_repeated():
    with pytest.raises(Blocked, match="as a header") as refusal:
        Outbound([]).check_url("https://me:hunter2@example.com/")
    assert "hunter2" not in refusal.value.detail


@pytest.mark.parametrize(
    ("entry", "allowed", "refused"),
    [
        (" MCP.Internal ", "http://mcp.internal.:81/", "http://x.mcp.internal/"),
        ("mcp.internal:8080", "ws://mcp.internal:8080/", "http://mcp.internal/"),
        ("127.0.0.1", "http://127.0.0.1:9/", "http://example.com/"),
        ("127.0.0.1:8000", "http://127.0.0.1:8000/", "https://127.0.0.1:8001/"),
        ("10.0.0.0/8", "http://10.9.9.9/", "https://192.168.0.1/"),
        ("::1", "http://[::1]:5/", "http://127.0.0.1/"),
        ("[::1]:5", "http://[::1]:5/", "http://[::1]:6/"),
        ("bücher.example", "http://bücher.example/", "http://bucher.example/"),
    ],
)
def test_an_entry_allows_what_it_names_and_no_more(entry, allowed, refused):
    outbound = Outbound([entry])
    outbound.check_url(allowed)
    with pytest.raises(Blocked):
        outbound.check_url(refused)


@pytest.mark.parametrize("entry", ["", "*", "http://host", "host/path", "10.0.0.0/33", "host:0", "a b", "10.0.0.256"])
def test_a_bad_entry_is_named(entry):
    with pytest.raises(ValueError, match="DEPUTIZE_ALLOW_HOSTS"):
        Outbound([entry])


def test_one_private_answer_refuses_the_name():
    guard, destination = AddressGuard([]), Destination.of("https://example.com")
    guard.check_answers(destination, [ip_address("8.8.8.8")])
    with pytest.raises(Blocked, match="private"):
        guard.check_answers(destination, [ip_address("8.8.8.8"), ip_address("10.0.0.1")])


def test_plain_http_needs_every_answer_in_an_allowed_range():
    guard, destination = AddressGuard(["10.0.0.0/8"]), Destination.of("http://tools.corp")
    guard.check_answers(destination, [ip_address("10.0.0.1")])
    with pytest.raises(Blocked, match="not encrypted"):
        guard.check_answers(destination, [ip_address("10.0.0.1"), ip_address("8.8.8.8")])
