"""The admin's verbs: each signs a new document and hands it to the running services."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from functools import cached_property

from trustveil.arrays.rows import Scale
from trustveil.errors import Conflict, NotReady, StorageFault, Unavailable
from trustveil.network.authority import Authority, Invite, JoinRequest
from trustveil.network.catalogue import Catalogue
from trustveil.network.config import CONFIG_FILE, write_config
from trustveil.network.membership import Membership, listen_address
from trustveil.network.roster import ROLES_WITHOUT_CATALOGUE, Member, Role, Roster, is_loopback
from trustveil.storage.folder_lock import lock_holder
from trustveil.transport.channels import ChannelPool
from trustveil.transport.diagnosis import CHECK_CLOCKS, NOT_LISTENING
from trustveil.transport.gossip import Contact, sync_with_each


class Undelivered(Unavailable):
    """A change is signed and stored, but no running service has it."""


class Administration:
    def __init__(self, folder: Membership) -> None:
        self._folder = folder
        self.contacts: list[Contact] = []
        """How the last change reached each service, other than those that are stopped here."""

    def add_member(
        self,
        request: JoinRequest,
        group: str | None = None,
        trainer: bool = False,
        lifetime: timedelta | None = None,
    ) -> Invite:
        with self._inviting() as authority:
            is_ours = self._folder.made(request)
            if not (is_ours or request.role in ROLES_WITHOUT_CATALOGUE):
                _require_public(authority.directory.catalogue, request.name)
            invite = authority.admit(request, group, trainer, lifetime)
        self.contacts = [contact for contact in self.contacts if contact.name != request.name]
        return invite

    def renew(self, name: str, lifetime: timedelta | None = None) -> Invite:
        """A member that is running takes the new certificate by itself; others need the invite."""
        with self._inviting() as authority:
            invite = authority.renew(name, lifetime)
            if self._folder.holds(name):
                self._folder.accept(invite)
        return invite

    def renew_due(self) -> list[str]:
        self.sync()
        renewed = self._authority.renew_due(self._folder.certificates())
        if renewed:
            self.sync()
        return renewed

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
        """May be repeated, to deliver a revocation that reached nobody."""
        with self._changing() as authority:
            if name not in authority.directory.roster.revoked:
                authority.revoke(name)
            self._folder.write_operator_credential(authority.directory)

    def enrol_recipient(self, name: str) -> None:
        roster = self._folder.directory().roster
        for other in roster.by_name:
            if other != name and other.lower() == name.lower():
                raise Conflict(f"{other} is a member already; write the name that way")
        if name not in roster.by_name and name not in roster.revoked:
            _ = self._authority  # Refuses a detached folder before any key is made.
            self._folder.accept(self.add_member(self._folder.request(name, Role.RECIPIENT)))
        elif (role := roster.member(name).role) != Role.RECIPIENT:
            raise Conflict(f"{name} has the role {role}; give the recipient another name")

    def add_items(
        self,
        items: Sequence[str],
        titles: Sequence[str] | None = None,
        popularity: Sequence[float | None] | None = None,
        scale: Scale | None = None,
        attributes: Mapping[str, Sequence[Sequence[str]]] | None = None,
    ) -> Catalogue:
        """Listing items declares them public, but not those that the catalogue held before."""
        with self._changing() as authority, authority.editing() as directory:
            held = directory.catalogue
            extended = held.extended(items, titles, popularity, scale, attributes)
            authority.sign_catalogue(extended.model_copy(update={"public": held.is_public}))
        return authority.directory.catalogue

    def declare_public(self) -> Catalogue:
        """Let other organisations join, who then see every item's id, title and attributes."""
        with self._inviting() as authority, authority.editing() as directory:
            if not directory.catalogue.public:
                successor = {"version": directory.catalogue.version + 1, "public": True}
                authority.sign_catalogue(directory.catalogue.model_copy(update=successor))
        return authority.directory.catalogue

    def sync(self) -> list[Contact]:
        """Exchange documents with every service, and say how that went."""
        with self._authority.editing() as directory:
            roster, identity = directory.roster, self._authority.admin_identity()
            with closing(ChannelPool(identity, roster.member)) as channels:
                # Whatever answers at the loopback port of a stopped service is not that service.
                names = [n for n in roster.services if not self._is_stopped_here(n, roster)]
                contacts = sync_with_each(names, channels, directory)
            for name in self._folder.recipient_names():
                with suppress(StorageFault):
                    self._folder.directory_of(name).copy_from(directory)
        self.contacts = [
            contact
            for contact in contacts
            if not (contact.remedy == NOT_LISTENING and self._is_idle(contact.name))
        ]
        return self.contacts

    @cached_property
    def _authority(self) -> Authority:
        return self._folder.authority()

    @contextmanager
    def _changing(self) -> Iterator[Authority]:
        """For a change that has no effect until a service holds it."""
        # Before as well as after: a CA restored from a backup may be behind its own network.
        self.sync()
        yield self._authority
        if failures := _if_all_failed(self.sync()):
            raise Undelivered(
                "the change is saved here but reached no service, so it is not in force yet: "
                + "; ".join(contact.problem for contact in failures[:3]),
                "deliver-change",
            )

    @contextmanager
    def _inviting(self) -> Iterator[Authority]:
        """For a change that an invite carries, and that may precede every service's start."""
        for contact in _if_all_failed(self.sync()):
            if contact.remedy == CHECK_CLOCKS:
                raise Unavailable(f"nothing was changed, as {contact.problem}", contact.remedy)
        yield self._authority
        self.sync()

    def _is_stopped_here(self, name: str, roster: Roster) -> bool:
        return is_loopback(roster.member(name).address or "") and self._is_idle(name)

    def _is_idle(self, name: str) -> bool:
        """Whether it would start from this folder, and so get the newest documents from it."""
        return self._folder.holds(name) and not lock_holder(self._folder.service_folder(name))


def _if_all_failed(contacts: list[Contact]) -> list[Contact]:
    return contacts if all(contact.problem for contact in contacts) else []


def _require_public(catalogue: Catalogue, newcomer: str) -> None:
    if not catalogue.is_public:
        raise NotReady(
            f"{newcomer} would receive the catalogue, which nobody has declared public. If it was "
            f"made from ratings or events, its {len(catalogue):,} ids show what users chose",
            "declare-public",
        )
