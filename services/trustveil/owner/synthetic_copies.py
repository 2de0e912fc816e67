"""The synthetic levels of a table: who was measured together, their private steps, their copies.

A cohort is a set of people who are measured together, and nobody is in two. The first has everyone
who was in the table when it was first measured. People who come later wait until noisy counts say
that they are enough for the next. Each step and each sampled copy is stored before it is used, so
nothing that happens to the rows afterwards changes what was released.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import count, takewhile

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from trustveil.errors import InvalidInput
from trustveil.owner.parts import PartName, PartsView
from trustveil.owner.store import StoredTable, TableContents, TableStore
from trustveil.privacy.randomness import secure_generator
from trustveil.tables.editions import KeyedRows
from trustveil.tables.levels import Level
from trustveil.tables.manifest_fields import Manifest
from trustveil.tables.synthetic import grid
from trustveil.tables.synthetic.facts import SyntheticFacts

_COHORT = "cohort"
_ROWS_AT_ONCE = 2**16
_FACTS = TypeAdapter(SyntheticFacts)


class SyntheticCopies:
    def __init__(self, store: TableStore, contents: TableContents) -> None:
        self._store, self._contents = store, contents
        self._table, self._parts = contents.table, contents.parts
        self._censuses = _censuses(store, contents.table)

    def is_drawn(self, level: Level) -> bool:
        sampled = (self._is_sampled(cohort, level) for cohort in self._cohorts())
        return not self._is_cohort_due() and all(sampled)

    def draw(self, level: Level) -> None:
        """Store whatever the level's copy still lacks. Hold the table's lock."""
        if self._is_cohort_due():
            self._form_cohort()
        unsampled = [cohort for cohort in self._cohorts() if not self._is_sampled(cohort, level)]
        refusals = {
            cohort: refusal for cohort in unsampled if (refusal := self._sample(cohort, level))
        }
        if refusals and not self._copies(level):
            raise refusals[min(refusals)]
        if refusals:
            self._parts.store_together({_part(c, "too few", level): np.zeros(0) for c in refusals})

    def extent(self, level: Level) -> int:
        return len(self._copies(level))

    def pieces(self, level: Level) -> Iterator[pa.RecordBatch]:
        copy = pa.concat_tables([self._parts[name] for name in self._copies(level)])
        return iter(copy.to_batches(_ROWS_AT_ONCE))

    def manifest(self, name: str, level: Level) -> Manifest:
        """It holds no true count, and says only what the owner's own commands have done."""
        from trustveil.tables.synthetic.manifest import synthetic_manifest

        table, names = self._table, [_part(cohort, "facts", level) for cohort in self._cohorts()]
        facts = [_FACTS.validate_json(self._parts[n].tobytes()) for n in names if n in self._parts]
        described = synthetic_manifest(table.name, name, _epsilon(level), table.policy, facts)
        notes = ["People stay in the measurements after they are erased or their cells change."]
        if waiting := bool(self._censuses) or len(facts) < len(names):
            notes.append("Any people who came lately are missing: they are waiting to be measured.")
        if _has_unlinked_people(table):
            notes.append("Only the rows with which the table began are measured.")
        notes = [*described.notes, *notes]
        # The table's own edition would show that someone who asked to be erased was in it.
        return replace(described, edition=len(facts), waiting=waiting, notes=tuple(notes))

    def _cohorts(self) -> list[int]:
        return list(takewhile(lambda cohort: _part(cohort, "people") in self._parts, count()))

    def _copies(self, level: Level) -> list[PartName]:
        names = (_part(cohort, "copy", level) for cohort in self._cohorts())
        return [name for name in names if name in self._parts]

    def _is_cohort_due(self) -> bool:
        return not self._cohorts() or any(completes for _, completes in self._censuses)

    def _is_sampled(self, cohort: int, level: Level) -> bool:
        return any(_part(cohort, kind, level) in self._parts for kind in ("copy", "too few"))

    def _form_cohort(self) -> None:
        contents, cohorts = self._contents, self._cohorts()
        keys = contents.batches[0].keys if _has_unlinked_people(self._table) else contents.keys
        people = np.unique(keys.person[~keys.absent])
        for earlier in cohorts:
            people = np.setdiff1d(people, self._parts[_part(earlier, "people")], assume_unique=True)
        with self._store.database.transaction() as sql:
            self._parts[_part(len(cohorts), "people")] = people
            sql.execute("DELETE FROM censuses WHERE table_id = ?", [self._table.id])
        self._censuses = []

    def _sample(self, cohort: int, level: Level) -> InvalidInput | None:
        """Store a cohort's copy, or give the refusal if it has too few people for one."""
        from trustveil.tables.synthetic import copies  # Slow to import, and often not needed.

        policy, epsilon, rng = self._table.policy, _epsilon(level), secure_generator()
        kind = _part(cohort, "step")[0]
        steps = PartsView[int](
            self._parts, lambda step: (kind, step), lambda k, step: int(step) if k == kind else None
        )
        if not copies.is_measured(steps, epsilon):
            rows = self._rows_of(cohort)
            people = rows.keys.person if policy.person else None
            copies.measure(rows.table, people, policy, epsilon, steps, rng)
        like = next((self._parts[name].schema for name in self._copies(level)), None)
        try:
            sample = copies.synthesise(steps, policy, epsilon, rng, like)
        except copies.TooFewPeople as refusal:
            return refusal
        facts = np.frombuffer(_FACTS.dump_json(sample.facts), "u1")
        self._parts.store_together(
            {_part(cohort, "copy", level): sample.table, _part(cohort, "facts", level): facts}
        )
        return None

    def _rows_of(self, cohort: int) -> KeyedRows:
        people = self._parts[_part(cohort, "people")]
        return KeyedRows.joined(
            [
                rows.where(np.isin(rows.keys.person, people) & ~rows.keys.absent)
                for rows in self._contents.stored_rows()
            ]
        )


def note_new_edition(
    store: TableStore,
    table: StoredTable,
    levels: Collection[Level],
    released: Collection[Level],
    new_people: int | None,
) -> None:
    """Part of the edition's transaction. `new_people` is None where none could have come."""
    with store.database.transaction() as sql:
        if not any(level.synthetic for level in released):
            # No measurement has left, so the next can be of the table as it now is.
            store.parts.delete(table.id, "batch = 0 AND kind LIKE ?", f"{_COHORT} %")
        elif new_people is not None and not _has_unlinked_people(table):
            from trustveil.tables.synthetic import copies

            census = copies.census(new_people, secure_generator())
            counts = [*(earlier for earlier, _ in _censuses(store, table)), census]
            least = min(_epsilon(level) for level in levels if level.synthetic)
            completes = bool(copies.is_enough(counts, table.policy, least))
            sql.execute("INSERT INTO censuses VALUES (?, ?, ?)", (table.id, int(census), completes))


def _censuses(store: TableStore, table: StoredTable) -> list[tuple[int, bool]]:
    statement = "SELECT noisy_people, completes_cohort FROM censuses WHERE table_id = ?"
    return store.database.query(statement, [table.id])


def _has_unlinked_people(table: StoredTable) -> bool:
    """0.1.0 numbered each batch's people anew, so a later batch may hold the same ones again."""
    return not table.has_keys and table.policy.person is not None


def _part(cohort: int, kind: str, level: Level | None = None) -> PartName:
    """Levels that afford the same steps share one copy."""
    return f"{_COHORT} {cohort} {kind}", grid.afforded(_epsilon(level)) if level else 0


def _epsilon(level: Level) -> float:
    assert level.epsilon is not None
    return level.epsilon
