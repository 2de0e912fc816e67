"""Where things lie in a member's folder. A client needs no more than this, and loads no more.

authority/           the network's CA, in the admin's folder only
operator/            the member's own CA, the operator's credential and the list of applications
services/NAME/       one service's config, identity, signed documents and data
recipients/NAME/     one recipient's identity and roster
http/                the HTTP service's config and key
"""

from contextlib import suppress
from pathlib import Path

from trustveil.errors import NotFound, TrustveilError
from trustveil.network.identity import IDENTITY_FILE, Credential
from trustveil.network.ports import is_free
from trustveil.network.rehearsal import LOCATION_FILE, REHEARSAL_FILE, Location, Rehearsal
from trustveil.network.roster import check_name
from trustveil.storage.faults import missing
from trustveil.storage.folder_lock import is_copied_lock
from trustveil.storage.restore_mark import RESTORED_FILE

OPERATOR_FILE = "operator.json"
"""The operator's credential: in operator/, and a copy in the dashboard's folder."""
PENDING_FILE = "pending.json"
HTTP, RENEWAL = "http", "renewal"
"""Processes that work for one folder, and are not in the roster."""


class MemberFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.authority_folder = root / "authority"
        self.operator_folder = root / "operator"
        self.http_folder = root / HTTP
        self.credential_file = self.operator_folder / OPERATOR_FILE

    def service_folder(self, name: str) -> Path:
        return self.root / "services" / check_name(name)

    def recipient_folder(self, name: str) -> Path:
        return self.root / "recipients" / check_name(name)

    def member_folder(self, name: str) -> Path:
        service = self.service_folder(name)
        return service if service.is_dir() else self.recipient_folder(name)

    def process_folder(self, name: str) -> Path:
        return self.root / name if name in (HTTP, RENEWAL) else self.service_folder(name)

    def service_names(self) -> list[str]:
        """The services whose keys are here and whose invites have been accepted."""
        return self._joined("services")

    def recipient_names(self) -> list[str]:
        return self._joined("recipients")

    def member_names(self) -> list[str]:
        return [*self.service_names(), *self.recipient_names()]

    def holds(self, name: str) -> bool:
        return name in self.member_names()

    def holds_authority(self) -> bool:
        return self.authority_folder.is_dir()

    def credential(self) -> Credential:
        if not self.credential_file.exists():
            if (self.operator_folder / "ca.json").exists():
                raise missing(self.credential_file)
            raise NotFound(f"{self.root} is not a Trustveil folder", "name-folder")
        return Credential.load(self.credential_file)

    def is_detached(self) -> bool:
        """Whether this folder was restored or copied, and has not taken the original's place."""
        if (self.root / RESTORED_FILE).exists():
            return True
        if (self.operator_folder / LOCATION_FILE).exists():
            return not Location.load(self.operator_folder / LOCATION_FILE).is_at(self.root)
        # 0.1.0 recorded no location, so its copies are known only while the original runs.
        if (self.operator_folder / REHEARSAL_FILE).exists() or self._runs_elsewhere():
            return True
        with suppress(OSError, TrustveilError):
            self.record_location()
        return False

    def record_location(self) -> None:
        path, here = self.operator_folder / LOCATION_FILE, Location.of(self.root)
        if not path.exists() or Location.load(path) != here:
            here.save(path)

    def rehearsal(self) -> Rehearsal | None:
        """Where a detached folder's services run: nowhere, until they are first started."""
        if not self.is_detached():
            return None
        found = Rehearsal.find(self.operator_folder)
        if found and found.location.is_at(self.root):
            return found
        return Rehearsal(location=Location.of(self.root), addresses={})

    def attach(self) -> None:
        """Make this the live folder. Its running services restart at their real addresses."""
        self.record_location()
        (self.root / RESTORED_FILE).unlink(missing_ok=True)
        for pattern in ("*", "services/*"):
            for path in self.root.glob(f"{pattern}/{REHEARSAL_FILE}"):
                path.unlink()

    def _runs_elsewhere(self) -> bool:
        return any(
            is_copied_lock(self.service_folder(service.name)) and not is_free(service.address)
            for service in self.credential().services
            if service.address
        )

    def _joined(self, kind: str) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob(f"{kind}/*/{IDENTITY_FILE}"))
