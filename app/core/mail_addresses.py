"""Reads mail addresses, and the URL of a mail server."""

import re
from dataclasses import dataclass, field
from ipaddress import ip_address
from typing import Literal
from urllib.parse import unquote, urlsplit

_PART = r"""[^@\s<>()\[\],;:\\".]+"""
_ADDRESS = re.compile(rf"{_PART}(\.{_PART})*@[\w-]+(\.[\w-]+)*")
_NAMED = re.compile(r'"?(?P<name>[^<>]*?)"?\s*<(?P<address>[^<>]*)>')
_MAX_ADDRESS = 254


def check_address(text: str) -> str:
    """One bare address, which can name no second recipient. `=?` would start an encoded word in a header."""
    if len(text) > _MAX_ADDRESS or not (text.isprintable() and _ADDRESS.fullmatch(text)) or "=?" in text:
        raise ValueError("must be one mail address with no name around it, such as ada@example.com")
    return text


@dataclass(frozen=True)
class MailSender:
    name: str
    address: str

    @classmethod
    def parse(cls, text: str) -> "MailSender":
        named = _NAMED.fullmatch(text)
        try:
            return cls(named["name"], check_address(named["address"])) if named else cls("", check_address(text))
        except ValueError:
            raise ValueError("must be like agents@example.com, or Acme <agents@example.com>") from None


@dataclass(frozen=True)
class SmtpServer:
    host: str
    port: int
    tls: Literal["implicit", "starttls", "if_offered", "off"]
    username: str | None
    password: str | None = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> "SmtpServer":
        """No error quotes the URL, which holds the password."""
        shape = "must be like smtp://USER:PASSWORD@HOST:587 or smtps://…; percent-encode any / ? # [ ] in a password"
        try:
            parts = urlsplit(url)
            host, port = parts.hostname, parts.port
        except ValueError:
            raise ValueError(shape) from None
        if parts.scheme not in ("smtp", "smtps") or not host or parts.path.strip("/") or parts.fragment:
            raise ValueError(shape)
        if parts.query and (parts.scheme, parts.query) != ("smtp", "tls=off"):
            raise ValueError("takes one option, smtp://…?tls=off; percent-encode any ? in a password")
        if bool(parts.username) != bool(parts.password):
            raise ValueError("needs both a user and a password, or neither")
        login = [unquote(each) if each else None for each in (parts.username, parts.password)]
        if parts.scheme == "smtps":
            return cls(host, port or 465, "implicit", *login)
        if parts.query:
            return cls(host, port or 587, "off", *login)
        return cls(host, port or 587, "if_offered" if _is_loopback(host) else "starttls", *login)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
