"""Adding, replacing, extending and removing tables."""

import threading
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from trustveil.common.progress import Progress
from trustveil.errors import Conflict, InvalidInput
from trustveil.network.roster import check_name
from trustveil.owner.ledger import LedgerContext
from trustveil.owner.releases import ReleaseService
from trustveil.owner.store import StoredTable
from trustveil.privacy.randomness import secure_generator
from trustveil.tables.cells import admitted
from trustveil.tables.findings import batch_notes, table_notes, upload_notes
from trustveil.tables.levels import Level
from trustveil.tables.overlap import Fingerprints, fingerprints, overlap
from trustveil.tables.policy import Policy
from trustveil.tables.records import TableSummary
from trustveil.tables.release import Grids, Release, prepare
from trustveil.transport.concurrency import in_background


class Ingestion:
    def __init__(self, releases: ReleaseService) -> None:
        self._releases = releases
        self._store, self._grants, self._ledger = releases.store, releases.grants, releases.ledger
        # Each upload must be compared with all before it, so they take turns.
        self._turn = threading.Lock()

    def add(
        self,
        act: LedgerContext,
        sent: pa.Table,
        policy: Policy,
        grids: Grids,
        allow_overlap: bool,
        progress: Progress,
    ) -> TableSummary:
        with self._turn:
            check_name(act.table)
            self._releases.node.require_latest()
            self._replaceable(act.table)
            rows = admitted(sent, policy, is_first_batch=True)
            fingerprinted = self._fingerprint(rows, policy)
            release = prepare(rows, policy, grids, secure_generator(), progress)
            notes, prints = table_notes(release), fingerprinted()
            on_upload = list(upload_notes(rows, policy))
            overlaps = self._overlaps(act.table, None, prints, allow_overlap)
            progress("Storing", 0, 1)
            with (
                self._store.shelved(release, prints) as files,
                self._store.lock(act.table),
                self._store.database.transaction(),
            ):
                old = self._replaceable(act.table)
                held = self._held(old) if old else []
                table = self._store.insert_table(act.table, policy, notes)
                self._store.insert_batch(table, len(release.batches[0]), files)
                for name, level in policy.complete_levels().items():
                    self._grants.define(table, name, level)
                notes += self._record(act, "replace" if old else "add", sent, release, overlaps)
                notes += on_upload
                for recipient, name, settings in held:
                    carried = replace(act, recipient=recipient, level=name)
                    notes.append(self._carry_over(carried, table, release, settings))
                return replace(self._releases.summary(table), notes=tuple(notes))

    def append(
        self, act: LedgerContext, sent: pa.Table, allow_overlap: bool, progress: Progress
    ) -> TableSummary:
        with self._turn:
            self._releases.node.require_latest()
            with self._store.lock(act.table):
                table = self._store.get(act.table)
                release = self._store.open(table)
            progress("Shuffling", 0, 1)
            rows = admitted(sent, table.policy, is_first_batch=False)
            first = next(guard for guard in self._store.guards() if guard.table_id == table.id)
            fingerprinted = self._fingerprint(rows, table.policy, first.prints)
            release, prints = release.extended(rows, secure_generator()), fingerprinted()
            on_upload = list(upload_notes(rows, table.policy))
            overlaps = self._overlaps(act.table, table, prints, allow_overlap)
            progress("Storing", 0, 1)
            with (
                self._store.shelved(release, prints) as files,
                self._store.lock(act.table),
                self._store.database.transaction(),
            ):
                self._store.insert_batch(table, len(release.batches[-1]), files)
                notes = self._record(act, "append", sent, release, overlaps)
                notes += on_upload + batch_notes(release, self._grants.levels(table))
                return replace(
                    self._releases.summary(self._store.get(act.table)), notes=tuple(notes)
                )

    def remove(self, act: LedgerContext) -> None:
        with self._turn, self._store.lock(act.table), self._store.database.transaction():
            table = self._store.get(act.table)
            for recipient, level in self._grants.holders(table).items():
                self._ledger.write(replace(act, recipient=recipient, level=level), "withdraw")
            self._grants.erase(table)
            self._store.erase(table)
            self._ledger.write(act, "remove")

    def _replaceable(self, name: str) -> StoredTable | None:
        table = self._store.find(name)
        if table and table.released:
            raise Conflict(
                f"{name} has been fetched, so it can no longer be replaced: a second version could "
                "be pooled with the first. Use `table append` for new rows, `table grant` for a "
                "new level, or another name for other data"
            )
        return table

    def _fingerprint(
        self, rows: pa.Table, policy: Policy, first: Fingerprints | None = None
    ) -> Callable[[], Fingerprints]:
        """Starts beside the other work on the rows; call the result to wait for it."""
        key = self._store.guard_key
        return in_background(lambda: fingerprints(rows, policy, key, first)).result

    def _overlaps(
        self, name: str, extended: StoredTable | None, prints: Fingerprints, allowed: bool
    ) -> list[str]:
        found: dict[int, str] = {}
        for guard in self._store.guards():
            if extended is None and guard.table == name and not guard.released:
                continue
            same_table = extended is not None and guard.table_id == extended.id
            by_person = extended is not None and extended.policy.person is not None
            if how := overlap(prints, guard.prints, same_table, by_person):
                state = "removed table" if guard.removed else "table"
                found.setdefault(guard.table_id, f"{how} the {state} {guard.table!r}")
        if found and not allowed:
            raise Conflict(
                f"{'; '.join(list(found.values())[:3])}. Rows that are added twice get "
                "independent noise, which a recipient of both can average away. Grant another "
                "level of that table, append only new rows, or give --allow-overlap"
            )
        return list(found.values())

    def _record(
        self, act: LedgerContext, event: str, sent: pa.Table, release: Release, overlaps: list[str]
    ) -> list[str]:
        """Write the ledger's entries on a new batch, and give the notes on it."""
        size = len(release.batches[-1])
        self._ledger.write(act, event, f"{size} rows")
        for how in overlaps:
            self._ledger.write(act, "overlap", f"allowed by --allow-overlap: {how}")
        notes = [f"Overlap allowed: {how}." for how in overlaps]
        if release.policy.withhold:
            notes.append(f"Rows withheld, and not stored: {len(sent) - size:,}.")
        return notes

    def _held(self, table: StoredTable) -> list[tuple[str, str, Level | None]]:
        """Each holder and their level, with its settings if it was made on demand."""
        levels = self._grants.levels(table)
        return [
            (recipient, name, None if name in table.policy.levels else levels[name])
            for recipient, name in self._grants.holders(table).items()
        ]

    def _carry_over(
        self, act: LedgerContext, table: StoredTable, release: Release, settings: Level | None
    ) -> str:
        """Keep a grant of the table that is replaced, if the new policy has room for its level."""
        name = act.level if settings is None and act.level in table.policy.levels else None
        if settings is not None:
            try:
                name, level = self._releases.level_for(table, release, settings)
                self._grants.define(table, name, level)
            except InvalidInput:
                name = None
        if name is None:
            self._ledger.write(act, "withdraw", "the level does not fit the new policy")
            return f"The grant to {act.recipient} is withdrawn: {act.level!r} no longer fits."
        self._grants.give(table, act.recipient, name)
        self._ledger.write(act.at(name), "grant", str(self._grants.level(table, name)))
        return f"{act.recipient} keeps the level {name!r}, now of the new table."
