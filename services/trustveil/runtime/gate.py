"""Decides whether a caller may make a call: who they are, in which role, and how often."""

import threading
import time
from collections.abc import Set
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from trustveil.errors import LimitExceeded, Refused
from trustveil.network.certificates import Holder, is_issued_by
from trustveil.network.config import ServiceConfig
from trustveil.network.directory import Directory
from trustveil.network.identity import MemberIdentity
from trustveil.network.roster import LOCAL_ROLES, Role
from trustveil.storage.records import Record


class RevokedCredentials(Record):
    serials: frozenset[str] = frozenset()


@dataclass
class _Allowance:
    """A token bucket, and the number of calls under way."""

    tokens: float
    refilled: float
    open_calls: int = 0


class Gate:
    def __init__(self, config: ServiceConfig, identity: MemberIdentity, directory: Directory):
        self._config = config
        self._identity = identity
        self._directory = directory
        self._lock = threading.Lock()
        self._allowances: dict[tuple[Role, str], _Allowance] = {}
        self._revoked_file: Path = config.data / "revoked-credentials.json"
        self._revoked = RevokedCredentials()
        if self._revoked_file.exists():
            self._revoked = RevokedCredentials.load(self._revoked_file)

    def identify(self, certificate: bytes) -> Holder:
        return _holder(certificate, self._identity.network_ca, self._identity.member_ca)

    def enter(self, caller: Holder, roles: Set[Role]) -> None:
        """Admit one call, which `leave` must end. TLS checks expiry only when connecting."""
        if caller.expires.timestamp() < time.time():
            raise Refused(f"the certificate of {caller.name} has expired; renew it")
        if self._is_revoked(caller):
            raise Refused(f"{caller.name} has been revoked")
        if caller.role not in roles:
            raise Refused(f"this call is for {', '.join(sorted(roles))}, not for {caller.role}")
        rate, now = self._config.calls_per_second, time.monotonic()
        burst = max(rate, 1)
        with self._lock:
            left = self._allowances.setdefault((caller.role, caller.name), _Allowance(burst, now))
            left.tokens = min(burst, left.tokens + max(now - left.refilled, 0) * rate)
            left.refilled = now
            if left.tokens < 1:
                raise LimitExceeded(f"more than {rate:g} calls a second; slow down or batch them")
            if left.open_calls >= self._config.calls_at_once:
                raise LimitExceeded(f"more than {left.open_calls} calls at once; batch them")
            left.tokens -= 1
            left.open_calls += 1

    def leave(self, caller: Holder) -> None:
        with self._lock:
            self._allowances[caller.role, caller.name].open_calls -= 1

    def revoke_credentials(self, serials: Set[str]) -> None:
        with self._lock:
            revoked = RevokedCredentials(serials=self._revoked.serials.union(serials))
            revoked.save(self._revoked_file)
            self._revoked = revoked

    def _is_revoked(self, caller: Holder) -> bool:
        if caller.role in LOCAL_ROLES:
            return caller.serial in self._revoked.serials
        return caller.name in self._directory.roster.revoked


@lru_cache(maxsize=1024)
def _holder(certificate: bytes, network_ca: str, member_ca: str) -> Holder:
    """TLS accepts either CA; each may vouch for its own roles only."""
    try:
        holder = Holder.of(certificate.decode())
    except (ValueError, IndexError):
        raise Refused("the certificate names no role") from None
    issuer = member_ca if holder.role in LOCAL_ROLES else network_ca
    if not is_issued_by(certificate.decode(), issuer):
        raise Refused(f"the certificate's issuer may not grant the role {holder.role}")
    return holder
