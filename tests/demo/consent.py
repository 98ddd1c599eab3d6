"""Answers the sample tracker's consent page as a browser would."""

import html
import re

import httpx


def browser():
    # The tracker is plain HTTP on loopback, so skip the cost of loading certificates.
    return httpx.AsyncClient(timeout=60, trust_env=False, verify=False)


def csrf_token(page):
    return html.unescape(re.search(r'name="csrf_token" value="([^"]*)"', page.text)[1])


async def consent(authorize_url, allow=True):
    """Returns the callback URL, unvisited."""
    async with browser() as http:
        page = await http.get(authorize_url)
        if page.status_code == 200:
            answer = {"csrf_token": csrf_token(page), "decision": "allow" if allow else "deny"}
            page = await http.post(authorize_url, data=answer)
    assert page.is_redirect, f"The tracker answered {page.status_code}: {page.text}"
    return page.headers["location"]
