"""Who belongs to the network, in which role and group, and at which address."""

import hashlib
from collections.abc import Iterable
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from ipaddress import ip_address
from re import fullmatch
from typing import Annotated

from pydantic import AfterValidator

from trustveil.common.validation import Validated
from trustveil.errors import InvalidInput, NotFound
from trustveil.storage.records import Record

TLS_DOMAIN = "trustveil.internal"
PATIENCE_SECONDS = 4.0
"""How long a member may be silent, by default, before it counts as missing."""
EVERYONE = "*"
"""In a grant of rows: every peer, present or future, that has no grant of its own."""


class Role(StrEnum):
    PEER = "peer"
    SUPERPEER = "superpeer"
    OWNER = "owner"
    DASHBOARD = "dashboard"
    RECIPIENT = "recipient"
    ADMIN = "admin"
    OPERATOR = "operator"
    APPLICATION = "application"
    GATEWAY = "gateway"
    """The HTTP service, which has no rights but those of the token that it passes on."""


class Scope(StrEnum):
    """What an application may do. Each includes those before it."""

    RECOMMEND = "recommend"
    WRITE = "write"
    ADMIN = "admin"

    def includes(self, other: "Scope") -> bool:
        return _SCOPES.index(self) >= _SCOPES.index(other)


_SCOPES = list(Scope)
SERVICE_ROLES = frozenset({Role.PEER, Role.SUPERPEER, Role.OWNER, Role.DASHBOARD})
LOCAL_ROLES = frozenset({Role.OPERATOR, Role.APPLICATION, Role.GATEWAY})
"""Certified by a member's own CA, so that not even the network's CA can read a node's users."""
ROLES_WITHOUT_CATALOGUE = frozenset({Role.OWNER, Role.RECIPIENT})


def check_name(name: str) -> str:
    if not fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", name):
        raise InvalidInput(
            f"{name!r} cannot be a name: use up to 63 letters, digits, '-', '_' and '.', "
            "starting with a letter or digit"
        )
    return name


def split_address(address: str) -> tuple[str, int]:
    """The host, without an IPv6 address's brackets, and the port."""
    match = fullmatch(r"(?:([A-Za-z0-9_.-]+)|\[([0-9A-Fa-f:]+)\]):([0-9]{1,5})", address)
    if not match or int(match[3]) > 65535:
        raise InvalidInput(f"{address!r} is not an address: write HOST:PORT")
    return match[1] or match[2], int(match[3])


def check_address(address: str) -> str:
    """An address that others can dial, as opposed to one that can only be listened on."""
    host, port = split_address(address)
    if host in ("0.0.0.0", "::") or port == 0 or host.lower().rstrip(".").endswith(TLS_DOMAIN):
        raise InvalidInput(f"others cannot dial {address}: give the host and port they will use")
    return address


def is_loopback(address: str) -> bool:
    host, _ = split_address(address)
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def tls_name(name: str) -> str:
    """What callers expect in a service's certificate, wherever the service has moved."""
    return f"{name.lower()}.{TLS_DOMAIN}"


Name = Annotated[str, AfterValidator(check_name)]
Address = Annotated[str, AfterValidator(check_address)]


class Endpoint(Validated):
    """Enough to call a member. A recipient has no address."""

    name: Name
    role: Role
    group: Name | None = None
    address: Address | None = None


class Member(Endpoint):
    agreement_key: str
    """The member's X25519 public key in hexadecimal, from which masks are derived."""
    expires: datetime
    trainer: bool = False


class Roster(Record):
    version: int = 1
    entries: tuple[Member, ...] = ()
    revoked: frozenset[str] = frozenset()
    """Names that are refused for ever, whatever certificate they show."""

    @cached_property
    def by_name(self) -> dict[str, Member]:
        return {member.name: member for member in self.entries}

    def member(self, name: str) -> Member:
        if name not in self.by_name:
            state = "has been revoked" if name in self.revoked else "is not in the roster"
            raise NotFound(f"{name} {state}", "list-members")
        return self.by_name[name]

    def members(self, role: Role, group: str | None = None) -> list[Member]:
        """The members in a role, of one group or of all, in order of name."""
        found = (m for m in self.entries if m.role == role and group in (None, m.group))
        return sorted(found, key=lambda member: member.name)

    @property
    def services(self) -> list[str]:
        return [member.name for member in self.entries if member.role in SERVICE_ROLES]

    @property
    def groups(self) -> list[str]:
        """The groups that have a peer."""
        return sorted({member.group for member in self.members(Role.PEER) if member.group})


def elect(candidates: Iterable[str], key: str) -> list[str]:
    """Rendezvous hashing: an order that everyone works out alike and that differs by key."""
    return sorted(candidates, key=lambda name: hashlib.sha256(f"{name}/{key}".encode()).digest())
