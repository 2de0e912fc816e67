"""What every service has, whatever its role: an identity, the directory, channels and chores."""

import random
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from trustveil.errors import NotReady, StorageFault, TrustveilError
from trustveil.network.catalogue import Catalogue
from trustveil.network.certificates import expiry_warning
from trustveil.network.config import read_config
from trustveil.network.directory import Directory
from trustveil.network.identity import MemberIdentity
from trustveil.network.rehearsal import ANY_PORTS, Rehearsal
from trustveil.network.roster import Member, Roster
from trustveil.runtime.telemetry import log
from trustveil.storage.faults import clear_fault, open_faults
from trustveil.storage.restore_mark import RESTORED_FILE
from trustveil.transport.channels import ChannelPool
from trustveil.transport.gossip import Contact, sync_with_each

Notice: TypeAlias = str | TrustveilError | None
"""A warning, as an error if it has a remedy."""


class Node:
    def __init__(self, config_file: Path) -> None:
        self.config_file = config_file
        self.config, self.settings = read_config(config_file)
        self.folder = self.config.data
        self.identity = MemberIdentity.load(self.config.identity)
        self.name = self.identity.holder.name
        self.role = self.identity.holder.role
        self._rehearsal = Rehearsal.find(self.folder)
        if self._rehearsal:
            apart = {"listen": self._rehearsal.addresses[self.name], **ANY_PORTS}
            self.config = self.config.model_copy(update=apart)
        secret = bytes.fromhex(self.identity.agreement_key)
        self.agreement_key = X25519PrivateKey.from_private_bytes(secret)
        self.directory = Directory(self.folder, self.identity.network_ca, self.role)
        self.directory.verify()
        self.identity = self.directory.renewals.applied_to(self.identity)
        self.channels = ChannelPool(
            self.identity, self._locate, self.config.patience, passes_over_silent_peers=True
        )
        self.stopping = threading.Event()
        self.partner_versions: dict[str, str] = {}
        """The version of Trustveil that each service ran when it last answered."""
        self._chores: list[threading.Thread] = []
        self._reports: dict[str, Callable[[], object]] = {}
        self._warnings: list[Callable[[], Notice]] = [
            self._expiry_warning,
            self._membership_warning,
        ]

    @property
    def roster(self) -> Roster:
        return self.directory.roster

    @property
    def catalogue(self) -> Catalogue:
        return self.directory.catalogue

    def every(self, seconds: float, chore: Callable[[], object]) -> None:
        """Run `chore` once the service is up, and again after each pause. It may fail."""

        def repeat() -> None:
            while not self.stopping.is_set():
                try:
                    chore()
                except TrustveilError as error:
                    log.debug("a chore will be tried again: %s", error)
                except Exception:
                    log.exception("a chore failed unexpectedly")
                self.stopping.wait(seconds)

        self._chores.append(threading.Thread(target=repeat, daemon=True))

    def start_chores(self) -> None:
        for chore in self._chores:
            chore.start()

    def report(self, key: str, value: Callable[[], object]) -> None:
        """Add a JSON value to what `status` shows for this service."""
        self._reports[key] = value

    def warn(self, warning: Callable[[], Notice]) -> None:
        """Add a line that `status` prints for as long as `warning` gives one."""
        self._warnings.append(warning)

    def status(self) -> dict[str, Any]:
        warnings: list[str | TrustveilError] = []
        reports = {}
        # Damage must show as a fault, and not as a report that fails.
        for warning in self._warnings:
            with suppress(StorageFault):
                warnings += filter(None, [warning()])
        for key, value in self._reports.items():
            with suppress(StorageFault):
                reports[key] = value()
        faults = self.faults()
        return {
            "certificate_expires": self.identity.holder.expires.isoformat(),
            "roster_version": self.roster.version,
            "catalogue_version": self.catalogue.version,
            "trainer": any(m.trainer for m in self.roster.entries if m.name == self.name),
            "warnings": list(map(str, warnings)),
            "faults": list(map(str, faults)),
            "remedies": {
                str(said): said.remedy
                for said in (*warnings, *faults)
                if isinstance(said, TrustveilError) and said.remedy
            },
            **reports,
        }

    def faults(self) -> list[TrustveilError]:
        """What makes this service unhealthy although it runs."""
        has_expired = self.identity.holder.expires.timestamp() < time.time()
        return [*open_faults(), *filter(None, [self._expiry_warning() if has_expired else None])]

    def require_latest(self) -> None:
        """Call before releasing or spending anything, which a stale backup would do twice."""
        if (self.folder / RESTORED_FILE).exists():
            raise NotReady(
                f"{self.name} was restored from a backup, and releases nothing and spends no "
                "budget until its operator confirms the restore",
                "confirm-restore",
            )

    def notice_renewal(self) -> None:
        current = self.directory.renewals.applied_to(MemberIdentity.load(self.config.identity))
        clear_fault(self.config.identity)
        if current.certificate != self.identity.certificate:
            self.identity = self.channels.identity = current
            log.info("the certificate was renewed")

    def log_expiry(self) -> None:
        if warning := self._expiry_warning():
            log.warning("%s", warning)

    def contact(self, names: Iterable[str], **timeout: float) -> list[Contact]:
        contacts = sync_with_each(names, self.channels, self.directory, **timeout)
        self.partner_versions |= {c.name: c.software for c in contacts if c.software}
        return contacts

    def sync_with_all(self) -> None:
        self.contact(self._others())

    def sync_with_one(self) -> None:
        if others := self._others():
            self.contact([random.choice(others)])

    def _locate(self, name: str) -> Member:
        member = self.roster.member(name)
        return self._rehearsal.locate(member) if self._rehearsal else member

    def _others(self) -> list[str]:
        return [name for name in self.roster.services if name != self.name]

    def _expiry_warning(self) -> TrustveilError | None:
        return expiry_warning(self.name, self.identity.holder.expires)

    def _membership_warning(self) -> TrustveilError | None:
        try:
            self.roster.member(self.name)
            self.require_latest()
        except TrustveilError as error:
            return error
        return None
