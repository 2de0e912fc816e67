"""An owner's store, ingestion and releases in the test's own process, with no sockets."""

from types import SimpleNamespace

import pyarrow as pa

from trustveil.common.progress import no_progress
from trustveil.network.roster import Role
from trustveil.owner.extracts import ErasureRequest
from trustveil.owner.ingestion import Extract, Ingestion
from trustveil.owner.ledger import LedgerContext
from trustveil.owner.releases import ReleaseService
from trustveil.owner.state import OwnerState
from trustveil.storage.service_state import create_first_state
from trustveil.tables.policy import Policy


class LoneNode:
    """A node that has no network, and to which everyone is a recipient."""

    name = "owner"
    roster = SimpleNamespace(
        member=lambda name: SimpleNamespace(name=name, role=Role.RECIPIENT), revoked=()
    )
    directory = SimpleNamespace(on_change=lambda listener: None)

    def __init__(self, folder):
        self.folder = folder

    def require_latest(self):
        pass

    def every(self, seconds, chore):
        pass


class Owner:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        create_first_state(folder, "owner")
        self.folder, self.state = folder, OwnerState(LoneNode(folder))
        self.releases = ReleaseService(self.state)
        self.ingestion = Ingestion(self.state, self.releases)

    def add(self, rows, policy, name="t", **allowed):
        return self._upload("add", name, Extract(rows, Policy.parse(policy, "policy"), **allowed))

    def append(self, rows, name="t", **allowed):
        return self._upload("append", name, Extract(rows, **allowed))

    def refresh(self, rows, name="t", **allowed):
        return self._upload("refresh", name, Extract(rows, **allowed))

    def erase(self, *keys, name="t", dry_run=False, **how):
        context = LedgerContext("erase", name, "operator")
        return self.ingestion.erase(context, ErasureRequest(keys, **how), dry_run)

    def remove(self, name="t"):
        self.ingestion.remove(LedgerContext("remove", name, "operator"))

    def grant(self, recipient, level="", name="t", **settings):
        context = LedgerContext("grant", name, "operator", recipient, level)
        return self.releases.grant(context, settings)

    def fetch(self, recipient, name="t"):
        context = LedgerContext("fetch", name, recipient, recipient)
        manifest, pieces = self.releases.release(context)
        copy = pa.Table.from_batches(pieces)
        assert manifest.rows == len(copy)
        return manifest, copy

    def read(self, recipient, name="t"):
        return self.fetch(recipient, name)[1].to_pylist()

    def ledger(self, name="t"):
        return [entry for page in self.state.ledger.pages(name) for entry in page]

    def files(self):
        return set((self.folder / "tables").iterdir())

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.folder.rglob("*") if path.is_file())

    def close(self):
        self.state.database.close()

    def _upload(self, verb, name, extract):
        context = LedgerContext(verb, name, "operator")
        return getattr(self.ingestion, verb)(context, lambda: extract, no_progress)
