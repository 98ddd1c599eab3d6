"""Tells media types apart."""

import re

JSON = "application/json"
FORM = "application/x-www-form-urlencoded"
BYTES = "application/octet-stream"

_VALID = re.compile(r"[\w.+*!#$&^-]+/[\w.+*!#$&^-]+(?: *;[ -~]*)?", re.ASCII)
_JSON = re.compile(r"[^/]+/(?:.*\+)?(?:x-)?json|application/x-amz-json-[\d.]+")
_TEXT = re.compile(r"^text/|xml$|yaml|json|graphql|sql|urlencoded|javascript|jwt")


def essence(media_type: str) -> str:
    """Without its parameters, and in lower case."""
    return media_type.partition(";")[0].strip().lower()


def is_valid(media_type: str) -> bool:
    return len(media_type) <= 200 and _VALID.fullmatch(media_type) is not None


def is_json(media_type: str) -> bool:
    return _JSON.fullmatch(essence(media_type)[:200]) is not None


def is_text(media_type: str) -> bool:
    return _TEXT.search(essence(media_type)) is not None


def first_concrete(listed: str) -> str | None:
    """Of a list such as `image/*, image/png`, the first that can be sent."""
    return next((each for each in map(str.strip, listed.split(",")) if is_valid(each) and "*" not in each), None)
