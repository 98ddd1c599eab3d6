"""The plain HTML pages that are shown during sign-in and while connecting a server."""

from html import escape

from fastapi.responses import HTMLResponse

from app.core.pages import document, paragraph

_CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; form-action 'none'"


def page(title: str, *paragraphs: str, status: int = 200, link: tuple[str, str] | None = None) -> HTMLResponse:
    """All text is escaped. `link` is a button's text and address."""
    body = "".join(map(paragraph, paragraphs))
    if link:
        body += f'<footer><a href="{escape(link[1])}">{escape(link[0])}</a></footer>'
    return HTMLResponse(document(title, body), status, {"Content-Security-Policy": _CONTENT_SECURITY_POLICY})
