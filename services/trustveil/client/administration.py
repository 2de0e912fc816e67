"""The admin's verbs: each signs a new roster or catalogue and hands it to running services."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

from trustveil.arrays.rows import Scale
from trustveil.errors import Conflict, TrustveilError
from trustveil.network.authority import Authority, Invite, JoinRequest
from trustveil.network.catalogue import Catalogue
from trustveil.network.certificates import CERTIFICATE_LIFETIME
from trustveil.network.config import CONFIG_FILE, write_config
from trustveil.network.membership import Membership, listen_address
from trustveil.network.roster import Member, Role
from trustveil.transport.channels import ChannelPool
from trustveil.transport.concurrency import fan_out
from trustveil.transport.gossip import sync_with


class Administration:
    def __init__(self, folder: Membership) -> None:
        self._folder = folder
        self._authority = folder.authority()
        self.unreached: list[str] = []
        """Services that missed the last change. They get it from the others on their return."""

    def add_member(
        self,
        request: JoinRequest,
        group: str | None = None,
        trainer: bool = False,
        lifetime: timedelta = CERTIFICATE_LIFETIME,
    ) -> Invite:
        with self._changing() as authority:
            invite = authority.admit(request, group, trainer, lifetime)
        self.unreached = [name for name in self.unreached if name != request.name]
        return invite

    def renew(self, name: str, lifetime: timedelta = CERTIFICATE_LIFETIME) -> Invite:
        """A member whose keys are in this folder gets the new certificate at once."""
        with self._changing() as authority:
            invite = authority.renew(name, lifetime)
            if self._folder.holds(name):
                self._folder.accept(invite)
        return invite

    def change(
        self,
        name: str,
        group: str | None = None,
        address: str | None = None,
        trainer: bool | None = None,
    ) -> Member:
        with self._changing() as authority:
            member = authority.change(name, group, address, trainer)
            if address and self._folder.holds(name):
                config = self._folder.service_folder(name) / CONFIG_FILE
                write_config(config, listen=listen_address(address))
                self._folder.accept(authority.renew(name))
        return member

    def revoke(self, name: str) -> None:
        with self._changing() as authority:
            authority.revoke(name)
            self._folder.write_operator_credential(authority.directory)

    def enrol_recipient(self, name: str) -> None:
        roster = self._authority.directory.roster
        for other in roster.by_name:
            if other != name and other.lower() == name.lower():
                raise Conflict(f"{other} is a member already; write the name that way")
        if name not in roster.by_name and name not in roster.revoked:
            self._folder.accept(self.add_member(self._folder.request(name, Role.RECIPIENT)))
        elif (role := roster.member(name).role) != Role.RECIPIENT:
            raise Conflict(f"{name} has the role {role}; give the recipient another name")

    def add_items(
        self,
        items: Sequence[str],
        titles: Sequence[str] | None = None,
        popularity: Sequence[float | None] | None = None,
        scale: Scale | None = None,
    ) -> Catalogue:
        with self._changing() as authority, authority.editing() as directory:
            authority.sign_catalogue(directory.catalogue.extended(items, titles, popularity, scale))
        return authority.directory.catalogue

    @contextmanager
    def _changing(self) -> Iterator[Authority]:
        # Before as well as after: a CA restored from a backup may be behind its own network.
        self._sync()
        yield self._authority
        self._sync()

    def _sync(self) -> None:
        with self._authority.editing() as directory:
            roster = directory.roster
            channels = ChannelPool(self._authority.admin_identity(), roster.member)
            _, self.unreached = fan_out(
                roster.services, lambda name: sync_with(name, channels, directory), TrustveilError
            )
            channels.close()
