"""Local stand-ins for the places where the clouds' SDKs get short-lived credentials."""

import json
import time
from functools import cache
from urllib.parse import parse_qs

from joserfc import jwt
from joserfc.jwk import RSAKey
from starlette.requests import Request
from starlette.responses import JSONResponse

TOKEN = "ya29.a-short-lived-token-for-tests"
AWS_KEY_ID, AWS_SECRET = "AKIAFAKEFAKEFAKE0000", "fake/secret+for-tests-only"


@cache
def _private_key():
    return RSAKey.generate_key(2048)


def service_account(token_uri, **fields):
    own = {"type": "service_account", "project_id": "acme-project", "client_email": "agent@acme-project.example"}
    return json.dumps(
        own | {"private_key": _private_key().as_pem(private=True).decode(), "token_uri": token_uri} | fields
    )


class TokenServer:
    """Google's token endpoints at /google and /sts, Azure's managed identity at /azure, and a task's role at /aws."""

    def __init__(self):
        self.requests, self.status, self.expires_in = [], 200, 3600

    async def __call__(self, scope, receive, send):
        self.requests.append(path := scope["path"])
        if path == "/google":
            [assertion] = parse_qs((await Request(scope, receive).body()).decode())["assertion"]
            assert jwt.decode(assertion, _private_key()).claims["scope"].endswith("/cloud-platform")
            reply = {"access_token": TOKEN, "expires_in": self.expires_in}
        elif path == "/sts":
            reply = {"access_token": TOKEN, "expires_in": self.expires_in}
        elif path == "/azure":
            assert "cognitiveservices" in scope["query_string"].decode()
            reply = {"access_token": TOKEN, "expires_on": int(time.time()) + self.expires_in, "token_type": "Bearer"}
        else:
            role = {"AccessKeyId": AWS_KEY_ID, "SecretAccessKey": AWS_SECRET, "Token": "a-session-token"}
            reply = role | {"Expiration": "2099-01-01T00:00:00Z"}
        await JSONResponse(reply if self.status == 200 else {"error": "invalid_grant"}, self.status)(
            scope, receive, send
        )
