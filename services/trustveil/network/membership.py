"""A member's folder: its own services, recipients and operator, and perhaps the network's CA.

authority/           the network's CA, in the admin's folder only
operator/            the member's own CA and the operator's credential
services/NAME/       one service's config, identity, roster, catalogue and data
recipients/NAME/     one recipient's identity and roster
"""

from datetime import timedelta
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from trustveil.errors import Conflict, InvalidInput, NotFound, Refused
from trustveil.network import certificates
from trustveil.network.authority import Authority, Invite, JoinRequest
from trustveil.network.certificates import Holder, Issuer
from trustveil.network.config import CONFIG_FILE, write_config
from trustveil.network.directory import Directory
from trustveil.network.identity import IDENTITY_FILE, Credential, MemberIdentity
from trustveil.network.roster import SERVICE_ROLES, Endpoint, Role, check_name, split_address
from trustveil.storage.atomic import make_private_folder
from trustveil.storage.records import Record

OPERATOR_FILE = "operator.json"
"""The operator's credential: in operator/, and a copy in the dashboard's folder."""
_PENDING_FILE = "pending.json"
_OPERATOR_LIFETIME = timedelta(days=10 * 365)


class PendingJoin(Record):
    """The keys of a member who is waiting for an invite."""

    key: str
    agreement_key: str


class Membership:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.authority_folder = root / "authority"
        self.operator_folder = root / "operator"
        self.credential_file = self.operator_folder / OPERATOR_FILE

    def service_folder(self, name: str) -> Path:
        return self.root / "services" / check_name(name)

    def recipient_folder(self, name: str) -> Path:
        return self.root / "recipients" / check_name(name)

    def service_names(self) -> list[str]:
        """The services whose keys are here and whose invites have been accepted."""
        return self._joined("services")

    def recipient_names(self) -> list[str]:
        return self._joined("recipients")

    def holds(self, name: str) -> bool:
        return name in (*self.service_names(), *self.recipient_names())

    def holds_authority(self) -> bool:
        return self.authority_folder.is_dir()

    def authority(self) -> Authority:
        if not self.holds_authority():
            raise Refused(f"{self.root} does not hold the network's CA; ask the network's admin")
        return Authority(self.authority_folder)

    def credential(self) -> Credential:
        if not self.credential_file.exists():
            raise NotFound(
                f"{self.root} is not a Trustveil folder; make one with `trustveil init`, or with "
                "`trustveil join request` and `join accept`, and name it with -C"
            )
        return Credential.load(self.credential_file)

    def directory(self) -> Directory:
        """The copy in this folder that has the newest roster."""
        network_ca = self.credential().network_ca
        if self.holds_authority():
            return Directory(self.authority_folder, network_ca)
        copies = (Directory(folder, network_ca) for folder in self._member_folders())
        return max(copies, key=lambda copy: copy.roster.version)

    def request(
        self,
        name: str,
        role: Role,
        address: str | None = None,
        listen: str | None = None,
        settings: dict[str, Any] | None = None,
    ) -> JoinRequest:
        """Make a member's keys, which never leave this folder, and the request for the admin."""
        folder = self._folder_of(name, role)
        if (folder / IDENTITY_FILE).exists():
            raise Conflict(f"{name} has already joined from {self.root}")
        # Asking twice keeps the keys, so that an invite for the first request still fits.
        if (folder / _PENDING_FILE).exists():
            keys = PendingJoin.load(folder / _PENDING_FILE)
        else:
            secret = X25519PrivateKey.generate().private_bytes_raw().hex()
            keys = PendingJoin(key=certificates.new_key(), agreement_key=secret)
        public = X25519PrivateKey.from_private_bytes(bytes.fromhex(keys.agreement_key)).public_key()
        request = JoinRequest(
            name=name,
            role=role,
            address=address,
            signing_request=certificates.signing_request(keys.key),
            agreement_key=public.public_bytes_raw().hex(),
        )
        keys.save(make_private_folder(folder) / _PENDING_FILE)
        if address:
            write_config(folder / CONFIG_FILE, settings, listen=listen or listen_address(address))
        return request

    def accept(self, invite: Invite) -> Holder:
        """Take a first or a renewed certificate. A running service notices it by itself."""
        if not certificates.is_issued_by(invite.certificate, invite.network_ca):
            raise InvalidInput("the invite is damaged: its CA did not issue its certificate")
        if self.credential_file.exists() and self.credential().network_ca != invite.network_ca:
            raise Conflict(f"the invite is from another network than {self.root} belongs to")
        holder = Holder.of(invite.certificate)
        folder = self._folder_of(holder.name, holder.role)
        keys = _keys_in(folder)
        if keys is None or not certificates.certifies(invite.certificate, keys.key):
            raise InvalidInput(f"the invite for {holder.name} answers no request from {self.root}")
        directory = Directory(folder, invite.network_ca)
        directory.accept(invite.roster, invite.catalogue)
        MemberIdentity(
            key=keys.key,
            agreement_key=keys.agreement_key,
            certificate=invite.certificate,
            network_ca=invite.network_ca,
            member_ca=self.member_ca().certificate,
        ).save(folder / IDENTITY_FILE)
        (folder / _PENDING_FILE).unlink(missing_ok=True)
        self.write_operator_credential(directory)
        return holder

    def member_ca(self) -> Issuer:
        path = make_private_folder(self.operator_folder) / "ca.json"
        if not path.exists():
            Issuer.create("Trustveil member CA").save(path)
        return Issuer.load(path)

    def issue_credential(
        self, name: str, role: Role, services: list[Endpoint], network_ca: str, lifetime: timedelta
    ) -> Credential:
        key = certificates.new_key()
        request = certificates.signing_request(key)
        certificate = self.member_ca().issue(request, name, role, lifetime=lifetime)
        return Credential(
            key=key, certificate=certificate, network_ca=network_ca, services=tuple(services)
        )

    def write_operator_credential(self, directory: Directory) -> None:
        """Renew the operator's credential, with this member's services at today's addresses."""
        names = set(self.service_names())
        if self.credential_file.exists():
            names |= {service.name for service in self.credential().services}
        services = [
            Endpoint(**member.model_dump(include=set(Endpoint.model_fields)))
            for member in directory.roster.entries
            if member.name in names
        ]
        credential = self.issue_credential(
            "operator", Role.OPERATOR, services, directory.network_ca, _OPERATOR_LIFETIME
        )
        credential.save(self.credential_file)
        for service in services:
            if service.role == Role.DASHBOARD and self.service_folder(service.name).is_dir():
                credential.save(self.service_folder(service.name) / OPERATOR_FILE)

    def _member_folders(self) -> list[Path]:
        services = map(self.service_folder, self.service_names())
        return [*services, *map(self.recipient_folder, self.recipient_names())]

    def _folder_of(self, name: str, role: Role) -> Path:
        return self.service_folder(name) if role in SERVICE_ROLES else self.recipient_folder(name)

    def _joined(self, kind: str) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob(f"{kind}/*/{IDENTITY_FILE}"))


def listen_address(address: str) -> str:
    """Where to listen so as to be reached at `address`."""
    host, port = split_address(address)
    return address if host in ("localhost", "::1") or host.startswith("127.") else f"[::]:{port}"


def _keys_in(folder: Path) -> PendingJoin | MemberIdentity | None:
    if (folder / IDENTITY_FILE).exists():
        return MemberIdentity.load(folder / IDENTITY_FILE)
    return PendingJoin.load(folder / _PENDING_FILE) if (folder / _PENDING_FILE).exists() else None
