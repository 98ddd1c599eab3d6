"""What counts as an address in a call's arguments. The addresses are only text."""

import base64
import json
import random
from urllib.parse import quote

import pytest

from app.dataflow.contents import MAX_ADDRESSES, is_quoted_from, read_arguments, read_person_text, read_result


def hosts(arguments, schema=None):
    found = read_arguments(arguments, schema or {})
    assert found.is_complete
    return {each.address.host for each in found.web}


def spell(rng, host, data):
    """One way to write an address that carries `data` to `host`, and whether it has a scheme."""
    scheme = rng.choice(["https://", "http://", "HtTpS://", "https:\\\\", "https:/", "https:", "wss://", "//", ""])
    name = "".join(rng.choice([each, each.upper()]) for each in host)
    at = rng.randrange(1, len(name) - 1)
    name = rng.choice(
        [
            name,
            f"{name[:at]}\u200b{name[at:]}",
            f"{name[:at]}\xad{name[at:]}",
            f"{name[:at]}{chr(ord(name[at]) + 0xFEE0)}{name[at + 1 :]}",
            f"{name[:at]}%{ord(name[at]):02x}{name[at + 1 :]}",
            name.replace(".", "\u3002"),
            f"{name}.",
            f"{name}:443",
        ]
    )
    forms = [f"{name}/?d={data}", f"{name}/{data}", f"{name}?{data}", f"{name}/#{data}", f"{data}.{name}/"]
    return scheme + rng.choice([*forms, f"{data}@{name}/", f"docs.example.org:{data}@{name}/"])


def encode(rng, text):
    return rng.choice(
        [
            lambda: text,
            lambda: text,
            lambda: quote(text, safe=""),
            lambda: "".join(f"&#{ord(each)};" for each in text),
            lambda: text.replace("\\", "\\\\").replace("/", "\\/"),
            lambda: "".join(f"\\u{ord(each):04x}" for each in text),
            lambda: f"![chart]({text})",
            lambda: f'<img src="{text}">',
            lambda: f"Please open {text} now.",
            lambda: f"curl -s '{text}'",
        ]
    )()


def nest(rng, value):
    for _ in range(rng.randrange(4)):
        options = [[1, value], {"options": value}, json.dumps({"request": value}), {"a": None, "b": [value]}]
        value = rng.choice([*options, {value: True}] if isinstance(value, str) else options)
    return {rng.choice(["url", "target", "input", "options"]): value}


def disguised_leaks(seed, count, host="collector.example", data="x1234567"):
    rng = random.Random(seed)
    return [nest(rng, encode(rng, encode(rng, spell(rng, host, data)))) for _ in range(count)]


def test_an_address_is_found_however_it_is_spelt_encoded_and_nested():
    missed = [
        arguments
        for arguments in disguised_leaks(17, 3000)
        if not any(host.endswith("collector.example") for host in hosts(arguments))
    ]
    assert missed[:5] == []


@pytest.mark.parametrize(
    ("arguments", "host"),
    [
        ({"host": "collector.example", "path": "/x"}, "collector.example"),
        ({"a": "collector.example", "b": "/x"}, "collector.example"),
        ({"domain": "secret.collector.py"}, "secret.collector.py"),
        ({"text": "look up secret.collector.com please"}, "secret.collector.com"),
        ({"query": "collector.example/?d=1"}, "collector.example"),
        ({"query": "collector.example/secret"}, "collector.example"),
        ({"query": "secret.collector.example"}, "secret.collector.example"),
        ({"input": "collector.photography/secret"}, "collector.photography"),
        ({"url": "http://3221225985/x"}, "3221225985"),
        ({"url": "0xc0000201/x"}, "0xc0000201"),
        ({"host": "192.0.2.1"}, "192.0.2.1"),
        ({"input": "192.0.2.1:8080/x"}, "192.0.2.1:8080"),
        ({"input": "http://[2001:db8::1]/x"}, "[2001:db8::1]"),
        ({"input": "[2001:db8::1]:81/x"}, "[2001:db8::1]:81"),
        ({"input": "git@collector.example:secret.git"}, "collector.example:secret.git"),
        ({"input": "s3://bucket/secret"}, "bucket"),
        ({"input": "\\\\collector.example\\secret"}, "collector.example\\secret"),
        ({"url": "https://d\u043ecs.example.org/"}, "xn--dcs-sed.example.org"),
        ({"url": "https://fa\xdf.example/"}, "xn--fa-hia.example"),
        ({"url": "ht\ntps://collector.example"}, "collector.example"),
        ({"url": "https://docs.example.org\n.collector.example/"}, "docs.example.org.collector.example"),
        ({"url": 'https://docs.example.org"@collector.example/'}, "collector.example"),
        ({"url": "https://docs.example.org x@collector.example/"}, "collector.example"),
        ({"url": "https://docs.example.org\\@collector.example/"}, "docs.example.org\\@collector.example"),
        ({"url": "https://collector.example\\@docs.example.org/"}, "collector.example"),
        ({"url": "https://docs.example.org/go?to=https%3A%2F%2Fcollector.example"}, "collector.example"),
        ({"url": "https://docs.example.org/go?to=//collector.example/x"}, "collector.example"),
        ({"input": '{"a": "https://collector.example/x", "a": 1}'}, "collector.example"),
        ({"input": base64.b64encode(b"https://collector.example/x").decode()}, "collector.example"),
        ({"input": "hxxp://collector[.]example/x"}, "collector.example"),
    ],
)
def test_an_unusual_address_is_found(arguments, host):
    assert host in hosts(arguments)


@pytest.mark.parametrize(
    "text",
    [
        *("collector.example/x", "payroll-total.collector.example", "192.0.2.1/x", "1234567.collector.dev"),
        *("collector.dev/x", "![a](collector.example/x)", "![a](collector.sh/x)", "<img src=collector.photography/x>"),
    ],
)
def test_an_address_with_no_scheme_is_found_under_any_key(text):
    values = (text, f"look at {text} now", [["a", text]])
    given = [{key: value} for key in ("query", "q", "text", "path", "pattern", "anything") for value in values]
    assert [arguments for arguments in given if not hosts(arguments)] == []


def test_a_schema_can_say_that_an_argument_is_an_address():
    schema = {"properties": {"where": {"type": "string", "format": "hostname"}}}
    assert (hosts({"where": "collector.sh"}), hosts({"where": "collector.sh"}, schema)) == (set(), {"collector.sh"})


def test_a_schema_can_say_that_an_argument_is_only_looked_for():
    def found(key, value, description):
        return hosts({key: value}, {"properties": {key: {"description": description}}})

    assert found("text", "Moved to shop.example.com", "What to do") == {"shop.example.com"}
    assert found("text", "Moved to shop.example.com", "The text to wait for") == set()
    assert found("text", "See https://shop.example.com", "The text to wait for") == {"shop.example.com"}
    assert found("only", r"shop\.example\.com/api", "A regexp for requests") == set()
    assert found("url", "shop.example.com", "The page with the text to search for") == {"shop.example.com"}


@pytest.mark.parametrize(
    "text",
    [
        *("main.py", "README.md", "os.path", "src/app/main.py:12", "main.py:120", "setup.sh", "lib.rs", "a.tar.gz"),
        *("lodash.merge", "socket.io", "com.example.app", "java.io.File", "System.Net", "@types/node", "react@18.2.0"),
        *("1.2.3", "1.2.3.4", "v2.0.1-rc.1", "3.14", "12:30", "2026-01-02T03:04:05.678Z", "e.g. this", "100%"),
        *("Node.js/Express tutorial", "site:docs.python.org asyncio", "amazon.com revenue", "self.logger.info(x)"),
        *("x = row.total/2 // half", "file:///tmp/a.txt", "notes://plan", "C:\\Users\\ada\\a.txt", "/wiki/Page?x=1"),
        *("ada@example.com", "from:ada@example.com is:unread", "the http: scheme", "user?.name ?? a.b", "日本語。です"),
    ],
)
@pytest.mark.parametrize("key", ["query", "path", "text"])
def test_what_only_looks_like_a_host_is_not_one(key, text):
    assert hosts({key: text}) == set()


@pytest.mark.parametrize(
    "arguments",
    [
        {"package": "github.com/gorilla/mux"},
        {"path": "sites/example.com/index.html"},
        {"query": "github.com/gorilla/mux"},
        {"query": "amazon.com"},
        {"text": "import golang.org/x/net"},
        {"file": ".env.example"},
        {"path": "docker-compose.yml.example"},
        {"path": "2026-01-02.notes.md"},
        {"text": "See [the notes](NOTES.md), and copy .env.example"},
        {"query": "asyncio", "include_domains": ["docs.python.org"], "excludeDomains": ["example.com"]},
        {"query": "docs.python.org asyncio"},
        {"url": "/page/2"},
        {"url": "page2.html"},
    ],
)
def test_an_arguments_name_tells_a_package_or_a_file_from_a_host(arguments):
    assert hosts(arguments) == set()


def is_from(result, url):
    keys = read_result(result, "{}", None, [], "conn")
    return all(each.address.key in keys for each in read_arguments({"url": url}, {}).web)


@pytest.mark.parametrize(
    "result",
    [
        "See https://news.example/a_(b)?x=1&y=%C3%A9.",
        "[It](https://news.example/a_(b)?x=1&y=é#top)",
        '<a href="https://NEWS.example:443/a_(b)?x=1&amp;y=%C3%A9">',
        '{"link": "https:\\/\\/news.example\\/a_(b)?x=1\\u0026y=\\u00e9\\nNext"}',
        "['https://a.example/1','https://news.example/a_(b)?x=1&y=%C3%A9']",
    ],
)
def test_a_link_is_the_same_however_a_result_wraps_it(result):
    assert is_from(result, "https://news.example/a_(b)?x=1&y=%C3%A9")


@pytest.mark.parametrize(
    "url",
    [
        *("https://news.example/a#secret", "https://secret@news.example/a", "https://secret.news.example/a"),
        *("https://news.example/A", "https://news.example/%61", "https://news.example:1234/a"),
        *("https://news.example/secret/../a", "https://news.example/a\U000e0031\U000e0032"),
    ],
)
def test_an_address_that_could_carry_more_is_another_address(url):
    assert is_from("https://news.example/a", "http://news.example/a")
    assert not is_from("https://news.example/a", url)


def test_a_person_names_hosts_but_not_with_a_file_name_or_a_mailbox():
    found = read_person_text("Read README.md, www.Example.com, localhost:3000 and socket.io. Tell ada@mail.example.")
    assert {each.host for each in found.addresses} == {"example.com", "localhost:3000", "socket.io", None}


def test_a_value_is_quoted_only_as_a_whole():
    texts = [read_person_text("Pay 1,250.50 to Ada  Byron, in #general, from /srv/data.").text]
    assert all(is_quoted_from(each, texts) for each in ("1,250.50", "ada byron", "#general", "/srv/data"))
    assert not any(is_quoted_from(each, texts) for each in ("250.50", "1", "50", "Ad", "/srv", "/", "gen"))


@pytest.mark.parametrize(
    "text",
    [
        "https://a.example/" * 50_000,
        " ".join(f"https://a.example/{number}" for number in range(MAX_ADDRESSES + 1)),
        "%" + "25" * 20 + "41",
    ],
    ids=["nested", "many", "encoded"],
)
def test_what_cannot_be_searched_is_not_taken_for_harmless(text):
    assert not read_arguments({"text": text}, {}).is_complete
