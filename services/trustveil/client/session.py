"""One identity's connection to the services that accept it."""

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import grpc

from trustveil.client.routing import UserRouter
from trustveil.errors import NotFound, Refused, Unavailable
from trustveil.network.identity import Credential, Identity
from trustveil.network.member_folder import MemberFolder
from trustveil.network.rehearsal import Rehearsal
from trustveil.network.roster import Endpoint, Role
from trustveil.transport.channels import ChannelPool, Stub

if TYPE_CHECKING:
    from trustveil.network.membership import Membership


class Session:
    """What needs keys or the catalogue is imported on first use, so that one call starts fast."""

    def __init__(
        self,
        identity: Identity,
        services: Iterable[Endpoint],
        root: Path | None = None,
        rehearsal: Rehearsal | None = None,
    ) -> None:
        self.identity = identity
        self._root = root
        self._live_services = {service.name: service for service in services}
        self.channels = ChannelPool(identity, self._endpoint)
        self._rehearsal = rehearsal

    @classmethod
    def open(cls, path: Path) -> Self:
        """As the operator of a folder, or as whoever a credential file names."""
        if path.is_file():
            credential = Credential.from_json(path.read_bytes(), path)
            return cls(credential, credential.services, None, Rehearsal.find(path.parent))
        folder = MemberFolder(path)
        credential = folder.credential()
        return cls(credential, credential.services, path, folder.rehearsal())

    @property
    def rehearsal(self) -> Rehearsal | None:
        """Where a detached folder's services run. That changes as it is started and confirmed."""
        if self._rehearsal and self._root:
            self._rehearsal = MemberFolder(self._root).rehearsal()
        return self._rehearsal

    @property
    def services(self) -> dict[str, Endpoint]:
        rehearsal, live = self.rehearsal, self._live_services
        return {name: rehearsal.moved(s) for name, s in live.items()} if rehearsal else live

    def end_rehearsal(self) -> None:
        """Call the real addresses from now on, although the folder is detached."""
        self._rehearsal = None

    @cached_property
    def folder(self) -> "Membership | None":
        if self._root is None:
            return None
        from trustveil.network.membership import Membership

        return Membership(self._root)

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
        from trustveil.client.administration import Administration

        if self.folder and self.folder.holds_authority():
            Administration(self.folder).enrol_recipient(name)

    def as_recipient(self, name: str | None = None) -> "Session":
        """A recipient's session with the network's owners; by default the folder's only one."""
        from trustveil.transport.gossip import sync_with

        folder = self.require_folder()
        held = folder.recipient_names()
        if name is None and len(held) == 1:
            name = held[0]
        if name is None or name not in held:
            raise NotFound(
                f"this folder holds the keys of {', '.join(held) or 'no recipient'}",
                "name-recipient",
            )
        directory = folder.directory_of(name)
        directory.verify()

        def connect(services: Iterable[Endpoint]) -> Session:
            identity = directory.renewals.applied_to(folder.identity_of(name))
            return Session(identity, services, rehearsal=self.rehearsal)

        # A recipient runs no service, so it learns of owners and renewals when it connects.
        roster = directory.roster
        owners = [member.name for member in roster.members(Role.OWNER)]
        with closing(connect(roster.entries)) as anyone:
            for service in dict.fromkeys([*owners, *roster.services]):
                with suppress(Unavailable, Refused, NotFound):
                    sync_with(service, anyone.channels, directory)
                    break
        return connect(directory.roster.members(Role.OWNER))

    def require_folder(self) -> "Membership":
        if self.folder is None:
            raise Refused("this needs the member's folder; a credential file is not enough")
        return self.folder

    def close(self) -> None:
        self.channels.close()

    def _endpoint(self, name: str) -> Endpoint:
        rehearsal, live = self.rehearsal, self._live_services
        if name not in live:
            raise NotFound(f"there is no service {name!r} here, only {', '.join(live)}")
        return rehearsal.locate(live[name]) if rehearsal else live[name]
