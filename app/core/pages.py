"""The pages that the server renders itself, in the host's name, logo and colour."""

import re
from html import escape
from pathlib import Path

from starlette.responses import HTMLResponse

from app.core.branding import color_css, logo_source
from app.core.settings import Settings

_STYLE = Path(__file__).with_name("pages.css").read_text(encoding="utf-8")
_SENTENCE_BREAK = re.compile(r"(?<=[.?!]) (?=[A-Z`])")
_API_REQUEST = re.compile(r"\b(GET|POST|PUT|PATCH|DELETE) /v1/")
_LOGO = (
    '<svg aria-hidden="true" viewBox="0 0 32 32"><rect width="32" height="32" rx="8" fill="#4f52d9"/>'
    '<path d="M16 6.5l7.5 2.8v6.2c0 4.6-3 8.2-7.5 10-4.5-1.8-7.5-5.4-7.5-10V9.3z" fill="#fff"/>'
    '<path d="M12.6 15.8l2.4 2.4 4.4-4.8" fill="none" stroke="#4f52d9" stroke-width="2" stroke-linecap="round"/></svg>'
)


def page(
    settings: Settings, title: str, *paragraphs: str, status: int = 200, link: tuple[str, str] | None = None
) -> HTMLResponse:
    """All text is escaped. `link` is a button's text and address."""
    body = "".join(map(paragraph, paragraphs))
    if link:
        body += f'<footer><a href="{escape(link[1])}">{escape(link[0])}</a></footer>'
    policy = f"{content_security_policy(settings)}; form-action 'none'"
    return HTMLResponse(document(settings, title, body), status, {"Content-Security-Policy": policy})


def content_security_policy(settings: Settings) -> str:
    images = f"; img-src {source}" if (source := logo_source(settings)) else ""
    return f"default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'{images}"


def document(settings: Settings, title: str, html: str) -> str:
    logo = _LOGO if settings.app_name == "Deputize" else ""
    if settings.app_logo_url:
        logo = f'<img src="{escape(settings.app_logo_url)}" alt="">'
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}{color_css(settings.app_color)}</style>"
        f"<main><header>{logo}{escape(settings.app_name)}</header><h1>{escape(title)}</h1>{html}</main></html>"
    )


def paragraph(text: str) -> str:
    """Escapes the text, and shows what is in backticks as code. A sentence that names an API request is left out."""
    text = " ".join(sentence for sentence in _SENTENCE_BREAK.split(text) if not _API_REQUEST.search(sentence))
    pieces = escape(text).split("`")
    return (
        "<p>" + "".join(f"<code>{piece}</code>" if index % 2 else piece for index, piece in enumerate(pieces)) + "</p>"
    )
