"""HTML for the pages that the server renders itself, styled like the console's sign-in page."""

from html import escape
from pathlib import Path

_STYLE = Path(__file__).with_name("pages.css").read_text(encoding="utf-8")
_LOGO = (
    '<svg aria-hidden="true" viewBox="0 0 32 32"><rect width="32" height="32" rx="8" fill="#4f52d9"/>'
    '<path d="M16 6.5l7.5 2.8v6.2c0 4.6-3 8.2-7.5 10-4.5-1.8-7.5-5.4-7.5-10V9.3z" fill="#fff"/>'
    '<path d="M12.6 15.8l2.4 2.4 4.4-4.8" fill="none" stroke="#4f52d9" stroke-width="2" stroke-linecap="round"/></svg>'
)


def document(title: str, html: str) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style>"
        f"<main>{_LOGO}<h1>{escape(title)}</h1>{html}</main></html>"
    )


def paragraph(text: str) -> str:
    """Escapes the text, and shows what is in backticks as code."""
    pieces = escape(text).split("`")
    return (
        "<p>" + "".join(f"<code>{piece}</code>" if index % 2 else piece for index, piece in enumerate(pieces)) + "</p>"
    )
