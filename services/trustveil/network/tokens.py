"""Bearer tokens for HTTP: a credential's name, scope and serial, signed by the member's own CA.

Services check the signature, so no token is stored anywhere. Revoking the credential's serial
revokes its certificate and its token together.
"""

import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from datetime import UTC, datetime
from functools import lru_cache

from trustveil.errors import Refused
from trustveil.network.certificates import Holder, Issuer, is_signed_by
from trustveil.network.roster import Role, Scope

NEW_CREDENTIAL = "new-credential"
"""The remedy of every refusal that is about who the caller is, not about what they may do."""
_PREFIX = "tv1"


def issue_token(holder: Holder, member_ca: Issuer) -> str:
    claims = [holder.name, holder.scope, holder.serial, int(holder.expires.timestamp())]
    signed = f"{_PREFIX}.{_encode(json.dumps(claims, separators=(',', ':')).encode())}"
    return f"{signed}.{_encode(member_ca.sign(signed.encode()))}"


@lru_cache(maxsize=1024)
def token_holder(token: str, member_ca: str) -> Holder:
    """Whom a genuine token names, whether or not it has expired or been revoked."""
    signed, _, signature = token.rpartition(".")
    prefix, _, claims = signed.partition(".")
    try:
        if prefix == _PREFIX and is_signed_by(signed.encode(), _decode(signature), member_ca):
            name, scope, serial, expires = json.loads(_decode(claims))
            ends = datetime.fromtimestamp(expires, UTC)
            return Holder(name, Role.APPLICATION, serial, ends, Scope(scope))
    except ValueError:
        pass
    raise Refused("the token is incomplete, or was not issued by this member", NEW_CREDENTIAL)


def _encode(content: bytes) -> str:
    return urlsafe_b64encode(content).decode().rstrip("=")


def _decode(text: str) -> bytes:
    content = urlsafe_b64decode(text + "==")
    if _encode(content) != text:  # The decoder passes over stray characters and unused bits.
        raise ValueError("not canonical")
    return content
