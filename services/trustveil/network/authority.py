"""The network's CA: it admits, changes and revokes members and signs the catalogue."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from filelock import FileLock
from pydantic import ConfigDict, Field, field_validator

from trustveil.errors import Conflict, InvalidInput
from trustveil.network.catalogue import Catalogue
from trustveil.network.certificates import (
    CERTIFICATE_LIFETIME,
    CLOCK_TOLERANCE,
    Holder,
    Issuer,
    new_key,
    signing_request,
)
from trustveil.network.directory import Directory, seal
from trustveil.network.identity import Identity
from trustveil.network.renewals import RENEWAL_AGE, Renewals, is_due
from trustveil.network.roster import (
    ROLES_WITHOUT_CATALOGUE,
    SERVICE_ROLES,
    Address,
    Member,
    Name,
    Role,
    Roster,
)
from trustveil.storage.atomic import make_private_folder, write_atomic
from trustveil.storage.folder_lock import LOCK_FILE
from trustveil.storage.records import Record

_GROUPED_ROLES = (Role.PEER, Role.SUPERPEER)
_RECIPIENT_LIFETIME = 5 * CERTIFICATE_LIFETIME
"""A recipient learns of renewals only when it connects, which may be once in some years."""


class _Exchanged(Record):
    def save(self, path: Path) -> None:
        """Without the checksum, which a member on 0.1.0 would refuse."""
        write_atomic(path, self.model_dump_json(indent=2, exclude_none=True).encode() + b"\n")


class JoinRequest(_Exchanged):
    """What a newcomer sends to the admin. It holds no secret."""

    name: Name
    role: Role
    address: Address | None = None
    signing_request: str
    agreement_key: str = Field(pattern="^[0-9a-f]{64}$")

    @field_validator("agreement_key")
    @classmethod
    def _agrees_on_a_secret(cls, key: str) -> str:
        """The library refuses the few keys with which every secret would be zero."""
        try:
            X25519PrivateKey.generate().exchange(
                X25519PublicKey.from_public_bytes(bytes.fromhex(key))
            )
        except ValueError:
            raise ValueError("it is not a usable X25519 key") from None
        return key


class _Admission(JoinRequest):
    """A request as the admin keeps it, to renew the member's certificate."""

    fixed_term: bool = False
    """The admin gave its last certificate an end, so nothing renews it unasked."""


class Invite(_Exchanged):
    """The admin's answer. It holds no secret, and is useless without the newcomer's key."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    certificate: str
    network_ca: str
    roster: bytes
    catalogue: bytes


class Authority:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.issuer = Issuer.load(folder / "ca.json")
        self.directory = Directory(folder, self.issuer.certificate)

    @classmethod
    def create(cls, folder: Path, catalogue: Catalogue) -> Self:
        make_private_folder(folder / "requests")
        Issuer.create("Trustveil network CA").save(folder / "ca.json")
        authority = cls(folder)
        authority.directory.accept(*(seal(d, authority.issuer) for d in (Roster(), catalogue)))
        return authority

    def admin_identity(self) -> Identity:
        """A short-lived identity with which to hand documents to running services."""
        key = new_key()
        certificate = self.issuer.issue(
            signing_request(key), "admin", Role.ADMIN, lifetime=CLOCK_TOLERANCE
        )
        return Identity(key=key, certificate=certificate, network_ca=self.issuer.certificate)

    @contextmanager
    def editing(self) -> Iterator[Directory]:
        """Hold off other admins, so that no version is signed twice with different content."""
        with FileLock(self._folder / LOCK_FILE, mode=0o600):
            self.directory = Directory(self._folder, self.issuer.certificate)
            self.directory.verify()
            yield self.directory

    def admit(
        self,
        request: JoinRequest,
        group: str | None = None,
        trainer: bool = False,
        lifetime: timedelta | None = None,
    ) -> Invite:
        """Enrol a newcomer, by default in the smallest group. The first peer may train."""
        if request.role not in (*SERVICE_ROLES, Role.RECIPIENT):
            raise InvalidInput(f"nobody can join in the role {request.role}")
        if (request.role in SERVICE_ROLES) != bool(request.address):
            raise InvalidInput("a service needs an address, and a recipient has none")
        with self.editing() as directory:
            roster = directory.roster
            taken = {name.lower() for name in (*roster.by_name, *roster.revoked, "admin")}
            if request.name.lower() in taken:
                raise Conflict(
                    f"the name {request.name} is taken or was revoked",
                    f"other-name {request.name}",
                )
            if group is None and request.role in _GROUPED_ROLES:
                group = _smallest_group(roster, request.role)
            first_peer = request.role == Role.PEER and not roster.members(Role.PEER)
            certificate = self._certify(request, request.address, lifetime)
            self._enter(
                Member(
                    **request.model_dump(include={"name", "role", "address", "agreement_key"}),
                    group=group,
                    trainer=trainer or first_peer,
                    expires=Holder.of(certificate).expires,
                )
            )
            self._list_certificates({request.name: certificate})
            return self._invite(certificate)

    def renew(self, name: str, lifetime: timedelta | None = None) -> Invite:
        with self.editing():
            return self._invite(self._renew([name], lifetime)[name])

    def due(self, held: Mapping[str, str]) -> list[str]:
        """Whose certificates are half a year old. `held` has those of this folder's members."""
        known = {**held, **self.directory.renewals.certificates}
        old = (m.name for m in self.directory.roster.entries if _is_due(m, known.get(m.name)))
        return [name for name in old if not _Admission.load(self._request_file(name)).fixed_term]

    def renew_due(self, held: Mapping[str, str]) -> list[str]:
        with self.editing():
            return list(self._renew(due)) if (due := self.due(held)) else []

    def change(
        self,
        name: str,
        group: str | None = None,
        address: str | None = None,
        trainer: bool | None = None,
    ) -> Member:
        """Move a member to another group or address, or say whether it may start trainings."""
        given = {"group": group, "address": address, "trainer": trainer}
        with self.editing() as directory:
            fields = directory.roster.member(name).model_dump()
            member = Member(**fields | {k: v for k, v in given.items() if v is not None})
            self._enter(member)
            return member

    def revoke(self, name: str) -> None:
        with self.editing() as directory:
            directory.roster.member(name)
            self._sign_roster(self._others(name), directory.roster.revoked | {name})

    def sign_catalogue(self, catalogue: Catalogue) -> None:
        """Call inside `editing`, with the successor of the catalogue that it gave."""
        self.directory.accept(catalogue=seal(catalogue, self.issuer))

    def _enter(self, member: Member) -> None:
        if member.group and member.role not in _GROUPED_ROLES:
            raise InvalidInput("only peers and super-peers belong to a group")
        if member.trainer and member.role != Role.PEER:
            raise InvalidInput("only a peer can be a trainer")
        others = self._others(member.name)
        for other in others:
            if member.address and other.address == member.address:
                raise Conflict(f"{other.name} already has the address {member.address}")
        self._sign_roster([*others, member], self.directory.roster.revoked)

    def _others(self, name: str) -> list[Member]:
        return [member for member in self.directory.roster.entries if member.name != name]

    def _sign_roster(self, members: list[Member], revoked: frozenset[str]) -> None:
        version = self.directory.roster.version + 1
        entries = tuple(sorted(members, key=lambda member: member.name))
        roster = Roster(version=version, entries=entries, revoked=revoked)
        self.directory.accept(roster=seal(roster, self.issuer))

    def _renew(self, names: list[str], lifetime: timedelta | None = None) -> dict[str, str]:
        roster, certificates = self.directory.roster, {}
        members = dict(roster.by_name)
        for member in map(roster.member, names):
            request = _Admission.load(self._request_file(member.name))
            certificates[member.name] = self._certify(request, member.address, lifetime)
            expires = Holder.of(certificates[member.name]).expires
            members[member.name] = member.model_copy(update={"expires": expires})
        self._sign_roster(list(members.values()), roster.revoked)
        self._list_certificates(certificates)
        return certificates

    def _list_certificates(self, issued: dict[str, str]) -> None:
        held, members = self.directory.renewals, self.directory.roster.by_name
        current = {name: pem for name, pem in held.certificates.items() if name in members}
        renewals = Renewals(version=held.version + 1, certificates=current | issued)
        self.directory.accept(renewals=seal(renewals, self.issuer))

    def _certify(
        self, request: JoinRequest, address: str | None, lifetime: timedelta | None
    ) -> str:
        usual = _RECIPIENT_LIFETIME if request.role == Role.RECIPIENT else CERTIFICATE_LIFETIME
        certificate = self.issuer.issue(
            request.signing_request, request.name, request.role, address, lifetime or usual
        )
        kept = _Admission(**request.model_dump() | {"fixed_term": lifetime is not None})
        Record.save(kept, self._request_file(request.name))
        return certificate

    def _request_file(self, name: str) -> Path:
        return self._folder / "requests" / f"{name}.json"

    def _invite(self, certificate: str) -> Invite:
        gets_catalogue = Holder.of(certificate).role not in ROLES_WITHOUT_CATALOGUE
        return Invite(
            certificate=certificate,
            network_ca=self.issuer.certificate,
            roster=self.directory.sealed(Roster),
            catalogue=self.directory.sealed(Catalogue) if gets_catalogue else b"",
        )


def _is_due(member: Member, certificate: str | None) -> bool:
    if certificate:
        return is_due(certificate)
    # 0.1.0 kept no certificates, so a recipient's access may have been meant to end.
    return member.role in SERVICE_ROLES and member.expires - datetime.now(UTC) < RENEWAL_AGE


def _smallest_group(roster: Roster, role: Role) -> str:
    groups = sorted({member.group for member in roster.entries if member.group}) or ["1"]
    sizes = Counter(member.group for member in roster.members(role))
    return min(groups, key=lambda group: sizes[group])
