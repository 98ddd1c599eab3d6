"""The tracker's HTML pages. All text that a client supplied is escaped here."""

import base64
import hashlib
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from urllib.parse import urlsplit

from starlette.responses import HTMLResponse

from app.demo.tracker.oauth import SCOPES

_MAX_NAME_CHARS = 80

_STYLE = files(__package__).joinpath("pages.css").read_text(encoding="utf-8")
_STYLE_DIGEST = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    # No form-action: browsers apply it to every redirect after the form, the client's own included.
    "Content-Security-Policy": (
        f"default-src 'none'; style-src 'sha256-{_STYLE_DIGEST}'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    # Under no-referrer, browsers would send the consent form with a null Origin.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _page(title: str, content: str, status: int = 200) -> HTMLResponse:
    document = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} · Sample Tracker</title>
<style>{_STYLE}</style>
</head>
<body>
<header><span class="mark" aria-hidden="true">#</span>Sample Tracker</header>
<main>{content}</main>
<footer>Part of the Deputize demo. It has no sign-in, and its issues are made up.</footer>
</body>
</html>"""
    return HTMLResponse(document, status, _HEADERS)


def consent(client_name: str, scopes: Sequence[str], redirect_uri: str, csrf_token: str) -> HTMLResponse:
    name = client_name if len(client_name) <= _MAX_NAME_CHARS else client_name[:_MAX_NAME_CHARS] + "…"
    destination = urlsplit(redirect_uri).netloc.rpartition("@")[2]
    items = "".join(f"<li><span>{SCOPES[scope]}</span><code>{scope}</code></li>" for scope in scopes)
    return _page(
        "Allow access?",
        f"""
<h1><bdi>{escape(name)}</bdi> wants to use your tracker</h1>
<p>If you allow it, it can:</p>
<ul>{items}</ul>
<form method="post">
<input type="hidden" name="csrf_token" value="{escape(csrf_token)}">
<button name="decision" value="deny">Deny</button>
<button name="decision" value="allow" class="primary">Allow</button>
</form>
<p class="note">The application chose its own name. Either answer takes you to <b>{escape(destination)}</b>.</p>
""",
    )


def error(status: int, reason: str) -> HTMLResponse:
    return _page(
        "Cannot continue",
        f"""
<h1>This request cannot continue</h1>
<p>{escape(reason)}</p>
<p>Nothing was shared. Go back to the application and connect again.</p>
""",
        status,
    )


def home(mcp_url: str) -> HTMLResponse:
    return _page(
        "Welcome",
        f"""
<h1>An issue tracker for agents</h1>
<p>This is an MCP server protected by OAuth. Connect it from a terminal:</p>
<pre>deputize connect tracker {escape(mcp_url)}</pre>
""",
    )
