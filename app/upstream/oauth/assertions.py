"""Signed JWTs that stand in for a client's secret (RFC 7523)."""

import secrets
import time
import warnings

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from joserfc import jwt
from joserfc.jwk import ECKey, OKPKey, RSAKey

from app.core.config.servers import OAuthOptions
from app.upstream.oauth.errors import Unusable

_CURVES = {"secp256r1": "ES256", "secp384r1": "ES384", "secp521r1": "ES512"}
_LIFETIME = 120


def sign(options: OAuthOptions, audience: str) -> str:
    # A key that passed through an environment variable often has its line breaks escaped.
    pem = (options.private_key or "").replace("\\n", "\n").strip().encode()
    key, algorithms = _load(pem)
    algorithm = options.signing_algorithm or algorithms[0]
    if algorithm not in algorithms:
        detail = f"This private_key cannot sign with that signing_algorithm. Use {' or '.join(algorithms)}."
        raise Unusable("invalid_private_key", detail, setting="signing_algorithm")
    issued = int(time.time())
    header = {"alg": algorithm} | ({"kid": options.key_id} if options.key_id else {})
    claims = {"iss": options.client_id, "sub": options.client_id, "aud": audience, "jti": secrets.token_urlsafe(16)}
    with warnings.catch_warnings(action="ignore"):  # EdDSA has a newer name, which few providers know.
        return jwt.encode(header, claims | {"iat": issued, "exp": issued + _LIFETIME}, key, algorithms=[algorithm])


def _load(pem: bytes) -> tuple[RSAKey | ECKey | OKPKey, tuple[str, ...]]:
    try:
        key = load_pem_private_key(pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if isinstance(key, rsa.RSAPrivateKey) and key.key_size >= 2048:
        return RSAKey(key, pem), ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
    if isinstance(key, ec.EllipticCurvePrivateKey) and key.curve.name in _CURVES:
        return ECKey(key, pem), (_CURVES[key.curve.name],)
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return OKPKey(key, pem), ("EdDSA", "Ed25519")
    raise Unusable(
        "invalid_private_key",
        "The private_key cannot be used. Give an unencrypted key in PEM: RSA of 2,048 bits or more, EC or Ed25519.",
        setting="private_key",
    )
