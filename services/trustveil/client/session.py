"""One identity's connection to the services that accept it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import grpc

from trustveil.client.administration import Administration
from trustveil.client.routing import UserRouter
from trustveil.errors import NotFound, Refused, Unavailable
from trustveil.network.directory import Directory
from trustveil.network.identity import IDENTITY_FILE, Credential, Identity, MemberIdentity
from trustveil.network.membership import Membership
from trustveil.network.roster import Endpoint, Role
from trustveil.transport.channels import ChannelPool, Stub
from trustveil.transport.gossip import sync_with


class Session:
    def __init__(
        self, identity: Identity, services: Iterable[Endpoint], folder: Membership | None = None
    ) -> None:
        self.identity = identity
        self.services = {service.name: service for service in services}
        self.folder = folder
        self.channels = ChannelPool(identity, self._endpoint)

    @classmethod
    def open(cls, path: Path) -> Self:
        """As the operator of a folder, or as whoever a credential file names."""
        folder = None if path.is_file() else Membership(path)
        credential = folder.credential() if folder else Credential.load(path)
        return cls(credential, credential.services, folder)

    def own(self, role: Role) -> list[str]:
        """The services in a role that this session can use."""
        return [name for name, service in self.services.items() if service.role == role]

    def stub(self, name: str, stub_type: Callable[[grpc.Channel], Stub]) -> Stub:
        return self.channels.stub(name, stub_type)

    @cached_property
    def router(self) -> UserRouter:
        return UserRouter(self.own(Role.PEER), self.channels)

    def home_of(self, user: str) -> str:
        """The peer that holds the user or, for a new user, the one that their id hashes to."""
        return self.router.place([user])[0]

    def enrol_recipient(self, name: str) -> None:
        """Where the folder holds the CA, issue a recipient's certificate if there is none."""
        if self.folder and self.folder.holds_authority():
            Administration(self.folder).enrol_recipient(name)

    def as_recipient(self, name: str | None = None) -> "Session":
        """A recipient's session with the network's owners; by default the folder's only one."""
        held = self.require_folder().recipient_names()
        if name is None and len(held) == 1:
            name = held[0]
        if name is None or name not in held:
            raise NotFound(
                f"this folder holds the keys of {', '.join(held) or 'no recipient'}; name one with "
                "--as, or first grant a table to the recipient or let them join"
            )
        home = self.require_folder().recipient_folder(name)
        identity = MemberIdentity.load(home / IDENTITY_FILE)
        directory = Directory(home, identity.network_ca)
        _catch_up(directory, identity)
        return Session(identity, directory.roster.members(Role.OWNER))

    def require_folder(self) -> Membership:
        if self.folder is None:
            raise Refused("this needs the member's folder; a credential file is not enough")
        return self.folder

    def close(self) -> None:
        self.channels.close()

    def _endpoint(self, name: str) -> Endpoint:
        if name not in self.services:
            raise NotFound(f"there is no service {name!r} here, only {', '.join(self.services)}")
        return self.services[name]


def _catch_up(directory: Directory, identity: Identity) -> None:
    """A recipient runs no service, so it learns of new and moved owners when it connects."""
    roster = directory.roster
    channels = ChannelPool(identity, roster.member)
    owners = [member.name for member in roster.members(Role.OWNER)]
    for name in dict.fromkeys([*owners, *roster.services]):
        with suppress(Unavailable, Refused):
            sync_with(name, channels, directory)
            break
    channels.close()
