"""What every service has, whatever its role: an identity, the directory, links and chores."""

import random
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from trustveil.errors import NotReady, TrustveilError
from trustveil.network.catalogue import Catalogue
from trustveil.network.certificates import expiry_warning
from trustveil.network.config import read_config
from trustveil.network.directory import Directory
from trustveil.network.identity import MemberIdentity
from trustveil.network.roster import Roster
from trustveil.runtime.telemetry import log
from trustveil.storage.faults import open_faults
from trustveil.storage.restore_mark import RESTORED_FILE
from trustveil.transport.channels import ChannelPool
from trustveil.transport.concurrency import fan_out
from trustveil.transport.gossip import sync_with


class Node:
    def __init__(self, config_file: Path) -> None:
        self.config_file = config_file
        self.config, self.settings = read_config(config_file)
        self.folder = self.config.data
        self.identity = MemberIdentity.load(self.config.identity)
        self.name = self.identity.holder.name
        self.role = self.identity.holder.role
        secret = bytes.fromhex(self.identity.agreement_key)
        self.agreement_key = X25519PrivateKey.from_private_bytes(secret)
        self.directory = Directory(self.folder, self.identity.network_ca)
        self.channels = ChannelPool(
            self.identity,
            lambda name: self.roster.member(name),
            self.config.patience,
            passes_over_silent_peers=True,
        )
        self.stopping = threading.Event()
        self._chores: list[threading.Thread] = []
        self._reports: dict[str, Callable[[], object]] = {}
        self._warnings: list[Callable[[], str | None]] = [self._expiry_warning, self._standing]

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

    def warn(self, warning: Callable[[], str | None]) -> None:
        """Add a line that `status` prints for as long as `warning` gives one."""
        self._warnings.append(warning)

    def status(self) -> dict[str, Any]:
        return {
            "certificate_expires": self.identity.holder.expires.isoformat(),
            "roster_version": self.roster.version,
            "catalogue_version": self.catalogue.version,
            "trainer": any(m.trainer for m in self.roster.entries if m.name == self.name),
            "warnings": [text for warning in self._warnings if (text := warning())],
            "faults": [str(fault) for fault in open_faults()],
            **{key: value() for key, value in self._reports.items()},
        }

    def require_latest(self) -> None:
        """Call before releasing or spending anything, which a stale backup would do twice."""
        if (self.folder / RESTORED_FILE).exists():
            raise NotReady(
                f"{self.name} was restored from a backup, and releases nothing and spends no "
                "budget until its operator confirms that the backup was the latest",
                "confirm-restore",
            )

    def notice_renewal(self) -> None:
        stored = MemberIdentity.load(self.config.identity)
        if stored.certificate != self.identity.certificate:
            self.identity = self.channels.identity = stored
            log.info("the certificate was renewed")

    def sync_with_all(self) -> None:
        fan_out(self._others(), self._sync_with, absent=TrustveilError)

    def sync_with_one(self) -> None:
        if others := self._others():
            self._sync_with(random.choice(others))

    def _sync_with(self, name: str) -> None:
        sync_with(name, self.channels, self.directory)

    def _others(self) -> list[str]:
        return [name for name in self.roster.services if name != self.name]

    def _expiry_warning(self) -> str | None:
        return expiry_warning(self.name, self.identity.holder.expires)

    def _standing(self) -> str | None:
        try:
            self.roster.member(self.name)
            self.require_latest()
        except TrustveilError as error:
            return str(error)
        return None
