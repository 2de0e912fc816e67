"""Adding and removing tables, and making their later editions: append, refresh and erase."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from trustveil.common.progress import Progress
from trustveil.errors import Conflict, InvalidInput, NotFound, StorageFault, listed
from trustveil.network.roster import check_name
from trustveil.owner import extracts
from trustveil.owner.extracts import Comparison, ErasureRequest
from trustveil.owner.ledger import LedgerContext
from trustveil.owner.next_edition import Change, NextEdition
from trustveil.owner.pseudonyms import linking_notes
from trustveil.owner.releases import ReleaseService
from trustveil.owner.schema import pack_fingerprints
from trustveil.owner.state import OwnerState, TableView
from trustveil.owner.store import FINGERPRINTS, WHOLE_TABLE, StoredTable, batch_parts
from trustveil.privacy.randomness import secure_generator
from trustveil.storage.erasures import Act, JournalEntry
from trustveil.tables.cells import eligible_rows
from trustveil.tables.editions import RowKeys, without_identifiers
from trustveil.tables.findings import table_notes, upload_notes
from trustveil.tables.hashing import HashedRows, Hashes
from trustveil.tables.overlap import Upload
from trustveil.tables.policy import Policy
from trustveil.tables.release import Grids, prepare
from trustveil.tables.summaries import EditionReport, TableSummary
from trustveil.transport.concurrency import in_background

_ROW_MARK = b"r"
"""Before a hash in the erasure journal that is of one row, and not of a person."""


@dataclass(frozen=True)
class Extract:
    """Rows as an operator sent them, with what the operator allows."""

    rows: pa.Table
    policy: Policy | None = None
    grids: Grids | None = None
    allow_overlap: bool = False
    dry_run: bool = False
    drop_changed: bool = False
    allow_loss: bool = False


Receive = Callable[[], Extract]
"""Reads an upload, so that one which is malformed is in the ledger too."""


class Ingestion:
    def __init__(self, state: OwnerState, releases: ReleaseService) -> None:
        self._state, self._releases = state, releases
        self._store, self._grants, self._ledger = state.store, state.grants, state.ledger
        self._journal = state.journal
        self._journal.on(Act.ERASE, lambda entry: self._reapply(entry.scope, entry.digests))
        self._journal.on(Act.REMOVE_TABLE, self._remove_again)
        # Each upload must be compared with all before it, so changes take turns.
        self._turn = threading.Lock()

    def add(self, context: LedgerContext, receive: Receive, progress: Progress) -> TableSummary:
        store, name = self._store, context.table
        with self._uploading(context, receive) as sent:
            assert sent.policy is not None
            check_name(name)
            self._find_replaceable(name)
            policy = sent.policy
            rows, notes = self._admit(name, sent.rows, policy, is_first=True)
            if not len(rows):
                raise InvalidInput(f"everyone in these rows has been erased from {name}")
            upload, hashed = Upload(rows), without_identifiers(rows)
            fingerprints = in_background(lambda: upload.fingerprints)
            release = prepare(hashed, policy, sent.grids or {}, secure_generator(), progress)
            [batch], lasting = release.batches, table_notes(release)
            guard = {(FINGERPRINTS, 1.0): pack_fingerprints(fingerprints.result())}
            overlaps = self._find_overlaps(name, upload, sent.allow_overlap)
            assert batch.source_rows is not None
            keys = RowKeys.of(rows, secure_generator()).take(batch.source_rows)
            progress("Storing", 0, 1)
            with store.parts.staging() as write:
                files, guard_files = write(batch_parts(batch, keys)), write(guard)
                with store.database.transaction():
                    old = self._find_replaceable(name)
                    held = self._releases.held_levels(old) if old else {}
                    table = store.insert_table(name, policy, lasting)
                    store.insert_batch(table, len(batch), files)
                    store.parts.list(table.id, WHOLE_TABLE, guard_files)
                    for level_name, level in policy.complete_levels().items():
                        self._grants.define(table, level_name, level)
                    self._ledger.write(context, "replace" if old else "add", f"{len(batch)} rows")
                    notes += self._record_overlaps(context, overlaps)
                    notes += self._releases.carry_over(context, held, table, release)
            return self._summarise(name, lasting + extracts.key_notes(policy) + notes)

    def append(self, context: LedgerContext, receive: Receive, progress: Progress) -> TableSummary:
        with self._uploading(context, receive) as sent:
            view = self._state.view(context.table, first_batch_only=True)
            progress("Shuffling", 0, 1)
            rows, notes = self._admit(context.table, sent.rows, view.table.policy)
            change, overlaps = self._bring_in(view, rows, rows, sent.allow_overlap)
            edition = NextEdition(self._state, view, change)
            progress("Storing", 0, 1)
            with edition.committing():
                self._ledger.write(context, "append", f"{len(rows)} rows; edition {edition.number}")
                notes += self._record_overlaps(context, overlaps)
            return self._summarise(context.table, edition.notes + notes)

    def refresh(
        self, context: LedgerContext, receive: Receive, progress: Progress
    ) -> EditionReport:
        with self._uploading(context, receive) as sent:
            view = self._state.view(context.table)
            extracts.require_key(table := view.table)
            progress("Comparing", 0, 1)
            passed = eligible_rows(sent.rows, table.policy, is_first_batch=False)
            hashed = HashedRows(passed, table.policy, self._store.secret)
            rows = extracts.not_erased(hashed, self._store.erased_people(table.name))
            found, stored = Comparison(view.contents, rows), view.contents.keys
            stale = found.changed & ~found.correctable
            dropped = found.gone | (stale & (found.reassigned | sent.drop_changed))
            gone = int(found.gone.sum())
            if not (sent.allow_loss or sent.dry_run):
                _refuse_great_loss(table.name, int(dropped.sum()), int((~stored.absent).sum()))
            arriving = np.sort(np.append(found.added, found.source[found.correctable]))
            change, overlaps = self._bring_in(
                view, rows.take(arriving), rows.take(found.added), sent.allow_overlap, by_key=True
            )
            change = replace(change, leaving=dropped | found.correctable)
            edition = NextEdition(self._state, view, change, progress)
            report = replace(
                self._report(view, edition, sent.dry_run),
                added=len(found.added),
                changed=int(found.changed.sum()),
                removed=gone,
                skipped=len(hashed) - len(rows) + int(found.returning.sum()),
            )
            notes = _change_notes(found.count_changed_cells(stale), sent.drop_changed)
            if moved := int((stale & found.reassigned).sum()):
                notes.append(f"Released rows that now have another id are dropped: {moved:,}.")
            notes += _departure_notes(table.policy) if dropped.any() else []
            if not sent.dry_run:
                progress("Storing", 0, 1)
                with edition.committing():
                    self._store.update_table(table, has_corrections=bool((stale & ~dropped).any()))
                    if versions := _as_bytes(stored.versions[dropped]):
                        self._journal.record(
                            Act.ERASE, table.name, [_ROW_MARK + v for v in versions]
                        )
                    done = f"{report.added} added, {report.changed} changed, {gone} gone"
                    self._record_edition(context, report, done)
                    notes += self._record_overlaps(context, overlaps)
            return replace(report, notes=(*report.notes, *notes))

    def erase(
        self, context: LedgerContext, request: ErasureRequest, dry_run: bool
    ) -> EditionReport:
        with (
            self._ledger.refusals(context, (InvalidInput, NotFound)),
            self._changing(context.table),
        ):
            self._state.node.require_latest()
            view = self._state.view(context.table)
            extracts.require_key(table := view.table)
            earlier = self._store.erased_people(table.name)
            people = extracts.find_people(view.contents, request, earlier, self._store.secret)
            edition, rows = self._plan_erasure(view, people, np.zeros(0, np.uint64))
            report = replace(self._report(view, edition, dry_run), removed=rows)
            notes = [*report.notes, *_departure_notes(table.policy)]
            if any(level.synthetic for level in self._grants.released_levels(table).values()):
                notes.append(
                    "Synthetic copies stay as they are. They hold no real row, and their epsilon "
                    "already bounds what they tell of anyone."
                )
            if not dry_run:
                with edition.committing():
                    self._store.record_erased(table.name, _as_bytes(people))
                    self._journal.record(Act.ERASE, table.name, _as_bytes(people))
                    self._record_edition(context, report, f"people: {len(people)}, rows: {rows}")
            return replace(report, notes=tuple(notes))

    def remove(self, context: LedgerContext) -> None:
        with (
            self._ledger.refusals(context),
            self._changing(context.table),
            self._store.database.transaction(),
        ):
            table = self._store.get(context.table)
            for recipient, level in self._grants.holders(table).items():
                self._ledger.write(replace(context, recipient=recipient, level=level), "withdraw")
            self._grants.remove(table)
            self._store.remove(table)
            self._ledger.write(context, "remove")
            self._journal.record(Act.REMOVE_TABLE, table.name)

    def _remove_again(self, entry: JournalEntry) -> None:
        if self._store.find(entry.scope):
            self.remove(LedgerContext("remove", entry.scope, self._state.node.name))

    def _reapply(self, name: str, hashes: list[bytes]) -> None:
        """Erase again, after a restore, the people and rows that the journal names."""
        people = [one for one in hashes if len(one) == 8]
        rows = [one.removeprefix(_ROW_MARK) for one in hashes if len(one) > 8]
        with self._changing(name):
            self._store.record_erased(name, people)
            if (table := self._store.find(name)) is None or not table.has_keys:
                return
            # Anything may have been fetched since the backup.
            with self._store.database.transaction():
                self._store.mark_released(table, self._state.view(name).contents.batches)
                self._grants.mark_all_released(table)
            view = self._state.view(name)
            edition, count = self._plan_erasure(view, _as_hashes(people), _as_hashes(rows))
            context = LedgerContext("erase", name, self._state.node.name)
            report = self._report(view, edition, dry_run=False)
            with edition.committing():
                self._record_edition(context, report, f"{count} rows, again after a restore")

    @contextmanager
    def _changing(self, name: str) -> Iterator[None]:
        with self._turn, self._store.lock(name):
            yield

    @contextmanager
    def _uploading(self, context: LedgerContext, receive: Receive) -> Iterator[Extract]:
        with self._ledger.refusals(context, unquoted=(InvalidInput,)):
            sent = receive()
            with self._changing(context.table):
                self._state.node.require_latest()
                yield sent

    def _admit(
        self, name: str, sent: pa.Table, policy: Policy, is_first: bool = False
    ) -> tuple[HashedRows, list[str]]:
        """The rows that may be stored, and the notes on them."""
        passed = eligible_rows(sent, policy, is_first)
        hashed = HashedRows(passed, policy, self._store.secret)
        rows = extracts.not_erased(hashed, self._store.erased_people(name))
        notes = list(upload_notes(passed, policy))
        if policy.withhold:
            notes.append(f"Rows withheld, and not stored: {len(sent) - len(passed):,}.")
        if skipped := len(passed) - len(rows):
            notes.append(f"Rows of people who were erased, and not stored: {skipped:,}.")
        return rows, notes

    def _bring_in(
        self,
        view: TableView,
        rows: HashedRows,
        new: HashedRows,
        allowed: bool,
        by_key: bool = False,
    ) -> tuple[Change, list[str]]:
        """The arrival of `rows`, of which those that the table never had pass the overlap guard."""
        if not len(rows):
            return Change(new_people=0), []
        earlier, overlaps = view.contents.fingerprints, []
        upload = Upload(rows, earlier)
        if len(new):
            checked = upload if new is rows else Upload(new, earlier)
            overlaps = self._find_overlaps(view.table.name, checked, allowed, view.table, by_key)
        arrival = Change(
            arriving=extracts.keyed(rows),
            fingerprints=upload.fingerprints,
            new_people=upload.count_new_people(),
        )
        return arrival, overlaps

    def _plan_erasure(
        self, view: TableView, people: Hashes, rows: Hashes
    ) -> tuple[NextEdition, int]:
        stored = view.contents.keys
        # A row that has gone is erased too, since it has kept the hashes of its cells.
        erased = np.isin(stored.person, people) & (stored.content != 0)
        leaving = erased | (np.isin(stored.versions, rows) & ~stored.absent)
        edition = NextEdition(self._state, view, Change(leaving, people))
        return edition, int((leaving & ~stored.absent).sum())

    def _report(self, view: TableView, edition: NextEdition, dry_run: bool) -> EditionReport:
        return EditionReport(
            view.table.name,
            edition.number,
            dry_run,
            waiting=edition.waiting,
            levels=tuple(edition.costs()),
            earlier_holders=tuple(self._grants.holdings(view.table)),
            notes=tuple(edition.notes),
        )

    def _record_edition(self, context: LedgerContext, report: EditionReport, done: str) -> None:
        costs = [f"{c.level}: {c.rows_before} to {c.rows_after} rows" for c in report.levels]
        detail = "; ".join([done, f"edition {report.edition}", *costs])
        self._ledger.write(context, context.verb, detail)
        for held in report.earlier_holders:
            holder = replace(context, recipient=held.recipient, level=held.level)
            self._ledger.write(holder, "outdated", f"holds edition {held.edition}")

    def _summarise(self, name: str, notes: list[str]) -> TableSummary:
        return replace(self._releases.summary(self._store.get(name)), notes=tuple(notes))

    def _find_replaceable(self, name: str) -> StoredTable | None:
        table = self._store.find(name)
        if table and table.released:
            raise Conflict(
                f"{name} has been fetched, so it can no longer be replaced: a second version could "
                "be pooled with the first",
                "later-edition",
            )
        return table

    def _find_overlaps(
        self,
        name: str,
        upload: Upload,
        allowed: bool,
        extended: StoredTable | None = None,
        by_key: bool = False,
    ) -> list[str]:
        found = []
        for other in self._store.guarded_tables():
            described = f"the {'removed table' if other.removed else 'table'} {other.name!r}"
            if extended and other.id == extended.id:
                how = upload.overlap_with_own_table(keys_are_new=by_key)
            elif other.name == name and not other.released:
                continue
            else:
                try:
                    how = upload.overlap_with(self._store.fingerprints(other))
                except StorageFault as fault:
                    if not allowed:
                        message = f"these rows cannot be compared with {described}: {fault}"
                        raise StorageFault(message, "allow-unchecked") from None
                    how = "these rows could not be compared with"
            if how:
                found.append(f"{how} {described}")
        if found and not allowed:
            raise Conflict(
                f"{'; '.join(found[:3])}. Cells that are added twice get independent noise, which "
                "a recipient of both can average away",
                "overlap",
            )
        return found

    def _record_overlaps(self, context: LedgerContext, overlaps: list[str]) -> list[str]:
        for how in overlaps:
            self._ledger.write(context, "overlap", f"allowed by the operator: {how}")
        return [f"Overlap allowed: {how}." for how in overlaps]


def _refuse_great_loss(name: str, dropped: int, present: int) -> None:
    if 2 * dropped > present:
        raise Conflict(
            f"this extract would drop {dropped:,} of the {present:,} rows of {name}, which could "
            "never come back; check that it is the whole table, and written as before",
            "allow-loss",
        )


def _departure_notes(policy: Policy) -> list[str]:
    lasting = (
        "A person's rows can be linked, so each level drops a whole class of people with them. "
        "Those people's later rows will stay out of that level too."
    )
    return linking_notes(policy) + [lasting] * bool(policy.person)


def _change_notes(cells: dict[str, int], dropped: bool) -> list[str]:
    if not cells:
        return []
    counts = ", ".join(f"{count:,} of {listed([name])}" for name, count in cells.items())
    outcome = "their rows are dropped" if dropped else "they keep their released values"
    return [f"Cells that were released have changed ({counts}); {outcome}."]


def _as_bytes(hashes: Hashes) -> list[bytes]:
    return [int(one).to_bytes(8, "little") for one in hashes]


def _as_hashes(hashes: list[bytes]) -> Hashes:
    return np.frombuffer(b"".join(hashes), "<u8")
