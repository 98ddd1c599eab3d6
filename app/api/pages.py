"""The few plain pages that a browser meets while signing in and connecting."""

from html import escape

from fastapi.responses import HTMLResponse

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'; form-action 'none'"
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.55 system-ui, sans-serif }
body { margin: 0; min-height: 100vh; display: grid; place-items: center; background: light-dark(#f6f7f9, #111318) }
main { box-sizing: border-box; width: min(32rem, 100vw - 2rem); padding: 2rem; border-radius: 12px;
  background: light-dark(#fff, #1a1d24); border: 1px solid light-dark(#e2e5ea, #2c313c); overflow-wrap: anywhere }
h1 { margin: 0; font-size: 1.25rem }
a { display: inline-block; margin-top: 1.25rem; padding: .5rem 1rem; border-radius: 8px; background: #4353d8;
  color: #fff; text-decoration: none }
p { margin: .75rem 0 0; color: light-dark(#495060, #aeb5c2) }
"""


def page(title: str, *paragraphs: str, status: int = 200, link: tuple[str, str] | None = None) -> HTMLResponse:
    """All text is escaped. `link` is a button's text and address."""
    body = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)
    if link:
        body += f'<a href="{escape(link[1])}">{escape(link[0])}</a>'
    html = (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style><main><h1>{escape(title)}</h1>{body}</main></html>"
    )
    return HTMLResponse(html, status, {"Content-Security-Policy": _POLICY})
