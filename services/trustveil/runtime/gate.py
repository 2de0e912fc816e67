"""Decides whether a caller may make a call: who they are, in which role, and how often."""

import threading
import time
from collections.abc import Set
from functools import lru_cache
from pathlib import Path

from trustveil.errors import Refused
from trustveil.network.certificates import Holder, is_issued_by
from trustveil.network.config import ServiceConfig
from trustveil.network.directory import Directory
from trustveil.network.identity import MemberIdentity
from trustveil.network.roster import LOCAL_ROLES, Role, Scope
from trustveil.network.tokens import NEW_CREDENTIAL, token_holder
from trustveil.runtime.rate_limit import RateLimit
from trustveil.storage.records import Record


class RevokedCredentials(Record):
    serials: frozenset[str] = frozenset()


class Gate:
    def __init__(self, config: ServiceConfig, identity: MemberIdentity, directory: Directory):
        self._identity = identity
        self._directory = directory
        self._lock = threading.Lock()
        self._limit = RateLimit(config.calls_per_second, config.calls_at_once)
        self._revoked_file: Path = config.data / "revoked-credentials.json"
        self._revoked = RevokedCredentials()
        # The trace tells a list that was lost, which must stop the service, from one never made.
        self._trace = self._revoked_file.with_suffix(".trace")
        if self._revoked_file.exists() or self._trace.exists():
            self._revoked = RevokedCredentials.load(self._revoked_file)
            self._trace.touch(mode=0o600)

    def identify(self, certificate: bytes, token: str | None = None) -> Holder:
        """The holder of the certificate or, if that is the HTTP service, of the token."""
        holder = _holder(certificate, self._identity.network_ca, self._identity.member_ca)
        if token and holder.role == Role.GATEWAY:
            self._require_current(holder)
            return token_holder(token, self._identity.member_ca)
        return holder

    def enter(self, caller: Holder, roles: Set[Role], scope: Scope = Scope.ADMIN) -> None:
        """Admit one call, which `leave` must end."""
        self._require_current(caller)
        if caller.role not in roles:
            raise Refused(f"this call is for {', '.join(sorted(roles))}, not for {caller.role}")
        require_scope(caller, scope)
        self._limit.enter((caller.role, caller.name))

    def leave(self, caller: Holder) -> None:
        self._limit.leave((caller.role, caller.name))

    @property
    def revoked_credentials(self) -> list[str]:
        return sorted(self._revoked.serials)

    def revoke_credentials(self, serials: Set[str]) -> None:
        with self._lock:
            revoked = RevokedCredentials(serials=self._revoked.serials.union(serials))
            if revoked != self._revoked:
                revoked.save(self._revoked_file)
                self._trace.touch(mode=0o600)
            self._revoked = revoked

    def _require_current(self, caller: Holder) -> None:
        require_unexpired(caller)
        if caller.role in LOCAL_ROLES:
            if caller.serial in self._revoked.serials:
                raise Refused(f"the credential {caller.name} has been revoked", NEW_CREDENTIAL)
        elif caller.name in self._directory.roster.revoked:
            raise Refused(f"{caller.name} has been revoked")


def require_unexpired(caller: Holder) -> None:
    """TLS checks expiry only when connecting, and knows nothing of tokens."""
    if caller.expires.timestamp() < time.time():
        when = f"{caller.expires:%Y-%m-%d %H:%M} UTC"
        if caller.role in LOCAL_ROLES:
            raise Refused(f"the credential {caller.name} expired at {when}", NEW_CREDENTIAL)
        raise Refused(
            f"the certificate of {caller.name} expired at {when}", f"renew-member {caller.name}"
        )


def require_scope(caller: Holder, scope: Scope) -> None:
    if not caller.may(scope):
        raise Refused(
            f"this call needs the scope {scope}, and {caller.name} has only {caller.scope}",
            f"wider-scope {scope}",
        )


@lru_cache(maxsize=1024)
def _holder(certificate: bytes, network_ca: str, member_ca: str) -> Holder:
    """TLS accepts either CA; each may vouch for its own roles only."""
    try:
        holder = Holder.of(certificate.decode())
    except ValueError:
        raise Refused("the certificate names no role") from None
    issuer = member_ca if holder.role in LOCAL_ROLES else network_ca
    if not is_issued_by(certificate.decode(), issuer):
        raise Refused(f"the certificate's issuer may not grant the role {holder.role}")
    return holder
