"""The consent page. All that a client or a user wrote is escaped."""

from collections.abc import Sequence
from html import escape
from urllib.parse import urlsplit

from starlette.responses import HTMLResponse

from app.connections.models import Connection
from app.core.pages import document, paragraph
from app.gateway.oauth.clients import OAuthClient

_HEADERS = {
    # No form-action: browsers apply it to the redirect back to the client too.
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    # Under no-referrer, browsers would send the form with a null Origin.
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def problem(status: int, why: str) -> HTMLResponse:
    advice = "Nothing was shared. Go back to your MCP client, remove this server, and add it again."
    return _page("This sign-in cannot go on", paragraph(why) + paragraph(advice), status)


def consent(
    client: OAuthClient, redirect_uri: str, user: str, connections: Sequence[Connection], *, later: bool, proof: str
) -> HTMLResponse:
    choices = [_choice("connection", each.id, each.name, each.server, checked=True) for each in connections]
    if later:
        choices.append(_choice("later", "yes", "Connections that I add later", "", checked=not connections))
    named_by = f"That name comes from <strong>{escape(client.publisher)}</strong>." if client.publisher else ""
    content = f"""
<p>It will call them as <strong>{escape(user)}</strong>, under your rules. It cannot approve its own calls, and it never
sees your credentials. You can revoke it at any time.</p>
<form method="post"><input type="hidden" name="proof" value="{escape(proof)}">
<fieldset><legend>It may use</legend>{"".join(choices)}</fieldset>
<p>{named_by or "The client chose that name itself."}
Access goes to <strong>{escape(_destination(redirect_uri))}</strong>.
Allow it only if you have just added this server there.</p>
<footer><button name="decision" value="deny">Deny</button><button name="decision" value="allow">Allow</button></footer>
</form>"""
    return _page(f"Let {client.name} use your tools?", content)


def _choice(name: str, value: str, label: str, hint: str, *, checked: bool) -> str:
    box = f'<input type="checkbox" name="{name}" value="{escape(value)}"{" checked" if checked else ""}>'
    return f"<label>{box}<span>{escape(label)}<small>{escape(hint) if hint != label else ''}</small></span></label>"


def _destination(redirect_uri: str) -> str:
    parts = urlsplit(redirect_uri)
    if parts.scheme == "https":
        return parts.netloc
    return f"an application on this computer ({parts.netloc if parts.scheme == 'http' else parts.scheme + ':'})"


def _page(title: str, content: str, status: int = 200) -> HTMLResponse:
    return HTMLResponse(document(title, content), status, _HEADERS)
