"""What a member does with its keys: it joins, and issues credentials to its own side."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from trustveil.errors import Conflict, InvalidInput, NotReady, Refused, StorageFault
from trustveil.network import certificates
from trustveil.network.authority import Authority, Invite, JoinRequest
from trustveil.network.certificates import LOCAL_LIFETIME, Holder, Issuer
from trustveil.network.config import CONFIG_FILE, GATEWAY_FILE, write_config, write_http_config
from trustveil.network.directory import Directory
from trustveil.network.identity import IDENTITY_FILE, Credential, GatewayCredential, MemberIdentity
from trustveil.network.member_folder import HTTP, OPERATOR_FILE, PENDING_FILE, RENEWAL, MemberFolder
from trustveil.network.ports import free_address
from trustveil.network.rehearsal import DETACHED
from trustveil.network.roster import (
    SERVICE_ROLES,
    Endpoint,
    Role,
    Scope,
    is_loopback,
    split_address,
)
from trustveil.storage.atomic import make_private_folder
from trustveil.storage.records import Record


class PendingJoin(Record):
    """The keys of a member who is waiting for an invite."""

    key: str
    agreement_key: str


class Membership(MemberFolder):
    def authority(self) -> Authority:
        if not self.holds_authority():
            raise Refused(f"{self.root} does not hold the network's CA; ask the network's admin")
        if self.is_detached():
            raise NotReady(
                f"{self.root} is a restored or copied folder, so it signs nothing", DETACHED
            )
        return Authority(self.authority_folder)

    def directory(self) -> Directory:
        """The CA's own copy or else the newest one here, with a catalogue if there is one."""
        if self.holds_authority():
            newest = Directory(self.authority_folder, self.credential().network_ca)
        else:
            copies = map(self.directory_of, self.member_names())
            newest = max(copies, key=lambda copy: (copy.keeps_catalogue, copy.roster.version))
        newest.verify()
        return newest

    def directory_of(self, name: str) -> Directory:
        identity = self.identity_of(name)
        return Directory(self.member_folder(name), identity.network_ca, identity.holder.role)

    def identity_of(self, name: str) -> MemberIdentity:
        return MemberIdentity.load(self.member_folder(name) / IDENTITY_FILE)

    def certificates(self) -> dict[str, str]:
        """Those with which this folder's members joined. A damaged one is its service's concern."""
        held = {}
        for name in self.member_names():
            with suppress(StorageFault):
                held[name] = self.identity_of(name).certificate
        return held

    def made(self, request: JoinRequest) -> bool:
        """Whether the request's keys are in this folder."""
        keys = _keys_in(self._folder_of(request.name, request.role))
        return keys is not None and certificates.is_request_of(request.signing_request, keys.key)

    def request(
        self,
        name: str,
        role: Role,
        address: str | None = None,
        listen: str | None = None,
        settings: dict[str, Any] | None = None,
    ) -> JoinRequest:
        """Make a member's keys, which never leave this folder, and the request for the admin."""
        if name.lower() in (HTTP, RENEWAL):
            raise InvalidInput(f"{name} is the name of one of Trustveil's own processes")
        folder = self._folder_of(name, role)
        if (folder / IDENTITY_FILE).exists():
            raise Conflict(f"{name} has already joined from {self.root}")
        # Asking twice keeps the keys, so that an invite for the first request still fits.
        if (folder / PENDING_FILE).exists():
            keys = PendingJoin.load(folder / PENDING_FILE)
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
        keys.save(make_private_folder(folder) / PENDING_FILE)
        if address:
            write_config(folder / CONFIG_FILE, settings, listen=listen or listen_address(address))
        return request

    def accept(self, invite: Invite) -> Holder:
        """Take a first or a renewed certificate. A running service notices it by itself."""
        if not certificates.is_issued_by(invite.certificate, invite.network_ca):
            raise InvalidInput("the invite is damaged: its CA did not issue its certificate")
        if self.credential_file.exists() and self.credential().network_ca != invite.network_ca:
            raise Conflict(
                f"the invite is from another network than {self.root} belongs to", "other-network"
            )
        holder = Holder.of(invite.certificate)
        folder = self._folder_of(holder.name, holder.role)
        keys = _keys_in(folder)
        if keys is None or not certificates.certifies(invite.certificate, keys.key):
            raise InvalidInput(f"the invite for {holder.name} answers no request from {self.root}")
        directory = Directory(folder, invite.network_ca, holder.role)
        directory.discard_damaged()
        directory.accept(invite.roster, invite.catalogue)
        MemberIdentity(
            key=keys.key,
            agreement_key=keys.agreement_key,
            certificate=invite.certificate,
            network_ca=invite.network_ca,
            member_ca=self.member_ca().certificate,
        ).save(folder / IDENTITY_FILE)
        (folder / PENDING_FILE).unlink(missing_ok=True)
        self.write_operator_credential(directory)
        return holder

    def member_ca(self) -> Issuer:
        path = make_private_folder(self.operator_folder) / "ca.json"
        # One that was lost is not replaced: the services here trust no other.
        if not path.exists() and not self.credential_file.exists():
            Issuer.create("Trustveil member CA").save(path)
            self.record_location()
        return Issuer.load(path)

    def issue_credential(
        self,
        name: str,
        role: Role,
        services: list[Endpoint],
        network_ca: str,
        lifetime: timedelta = LOCAL_LIFETIME,
        scope: Scope | None = None,
    ) -> Credential:
        key = certificates.new_key()
        request = certificates.signing_request(key)
        certificate = self.member_ca().issue(request, name, role, lifetime=lifetime, scope=scope)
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
            "operator", Role.OPERATOR, services, directory.network_ca
        )
        credential.save(self.credential_file)
        for service in services:
            if service.role == Role.DASHBOARD and self.service_folder(service.name).is_dir():
                credential.save(self.service_folder(service.name) / OPERATOR_FILE)
        self._equip_http_service(credential, directory)

    def renew_own_credentials(self) -> None:
        """Renew the operator's at half its life, and give a folder from 0.1.0 its HTTP service."""
        credential = self.credential()
        is_old = credential.holder.expires - datetime.now(UTC) < LOCAL_LIFETIME / 2
        has_peer = any(service.role == Role.PEER for service in credential.services)
        if is_old or (has_peer and not (self.http_folder / CONFIG_FILE).exists()):
            self.write_operator_credential(self.directory())

    def _equip_http_service(self, operator: Credential, directory: Directory) -> None:
        if peers := [service for service in operator.services if service.role == Role.PEER]:
            issued = self.issue_credential(HTTP, Role.GATEWAY, peers, operator.network_ca)
            gateway = GatewayCredential(**dict(issued), member_ca=self.member_ca().certificate)
            gateway.save(make_private_folder(self.http_folder) / GATEWAY_FILE)
            if not (self.http_folder / CONFIG_FILE).exists():
                taken = {member.address for member in directory.roster.entries}
                write_http_config(self.http_folder / CONFIG_FILE, listen=free_address(taken))

    def _folder_of(self, name: str, role: Role) -> Path:
        return self.service_folder(name) if role in SERVICE_ROLES else self.recipient_folder(name)


def listen_address(address: str) -> str:
    """Where to listen so as to be reached at `address`."""
    return address if is_loopback(address) else f"[::]:{split_address(address)[1]}"


def _keys_in(folder: Path) -> PendingJoin | MemberIdentity | None:
    if (folder / IDENTITY_FILE).exists():
        return MemberIdentity.load(folder / IDENTITY_FILE)
    return PendingJoin.load(folder / PENDING_FILE) if (folder / PENDING_FILE).exists() else None
