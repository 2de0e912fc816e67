"""What a party shows and trusts in a TLS handshake. Each is one file, so it changes atomically."""

from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import Field

from trustveil.network.roster import Endpoint
from trustveil.storage.records import Record

if TYPE_CHECKING:
    from trustveil.network.certificates import Holder

IDENTITY_FILE = "identity.json"


class Identity(Record):
    key: str = Field(repr=False)
    certificate: str
    network_ca: str

    @cached_property
    def holder(self) -> "Holder":
        from trustveil.network.certificates import Holder  # Most clients never need X.509.

        return Holder.of(self.certificate)


class MemberIdentity(Identity):
    """A service's or a recipient's."""

    agreement_key: str = Field(repr=False)
    member_ca: str
    """Issues the certificates of this member's operator and applications."""


class Credential(Identity):
    """An operator's or an application's, with the member's services that accept it."""

    services: tuple[Endpoint, ...]
    url: str | None = None
    """With `token`, what an application needs to call over HTTP instead."""
    token: str | None = Field(None, repr=False)


class GatewayCredential(Credential):
    """The HTTP service's. It checks tokens against the member's CA before it passes them on."""

    member_ca: str
