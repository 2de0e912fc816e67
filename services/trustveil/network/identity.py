"""What a party shows and trusts in a TLS handshake. Each is one file, so it changes atomically."""

from functools import cached_property

from pydantic import Field

from trustveil.network.certificates import Holder
from trustveil.network.roster import Endpoint
from trustveil.storage.records import Record

IDENTITY_FILE = "identity.json"


class Identity(Record):
    key: str = Field(repr=False)
    certificate: str
    network_ca: str

    @cached_property
    def holder(self) -> Holder:
        return Holder.of(self.certificate)


class MemberIdentity(Identity):
    """A service's or a recipient's."""

    agreement_key: str = Field(repr=False)
    member_ca: str
    """Issues the certificates of this member's operator and applications."""


class Credential(Identity):
    """An operator's or an application's, with the member's services that accept it."""

    services: tuple[Endpoint, ...]
