"""Each member's latest certificate, which spreads like the roster and so reaches every machine.

A renewal keeps the member's key, so a certificate is no secret and nobody has to ask for one.
"""

from datetime import UTC, datetime, timedelta

from pydantic import Field

from trustveil.network.certificates import CERTIFICATE_LIFETIME, certifies, validity
from trustveil.network.identity import MemberIdentity
from trustveil.storage.records import Record

RENEWAL_AGE = timedelta(days=183)


class Renewals(Record):
    version: int = 1
    certificates: dict[str, str] = Field(default_factory=dict)

    def applied_to(self, identity: MemberIdentity) -> MemberIdentity:
        """The identity with the later of its own certificate and the one listed here."""
        listed = self.certificates.get(identity.holder.name, identity.certificate)
        if listed == identity.certificate or not certifies(listed, identity.key):
            return identity
        if validity(identity.certificate).starts <= validity(listed).starts <= datetime.now(UTC):
            return MemberIdentity(**identity.model_dump() | {"certificate": listed})
        return identity


def is_due(certificate: str) -> bool:
    """A certificate for less than a year was meant to end, even if 0.1.0 signed it."""
    starts, ends = validity(certificate)
    # One that starts in the future was signed while the admin's clock was wrong.
    is_fresh = timedelta() <= datetime.now(UTC) - starts < RENEWAL_AGE
    return ends - starts >= CERTIFICATE_LIFETIME and not is_fresh
