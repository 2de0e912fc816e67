"""One table and its copies. Each copy is a fixed function of the rows and of stored draws.

`prepare` freezes all that is estimated from the rows. A level's noise and replacements are drawn
when it is first needed, given the levels that exist, and are put in its batch's mappings. Those
are plain dictionaries in one process, and files on disk in the owner's service.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from trustveil.common.progress import Progress, no_progress
from trustveil.errors import InvalidInput, LimitExceeded, listed
from trustveil.privacy.nested_noise import Noise
from trustveil.tables import replacement
from trustveil.tables.batch import Batch, codes_of, domain_of, shuffled, synonyms
from trustveil.tables.cells import Cells, compact, plain, whole
from trustveil.tables.generalisation import (
    Hierarchy,
    build_ladder,
    hierarchy_for,
    hierarchy_from_grid,
)
from trustveil.tables.levels import Level
from trustveil.tables.numeric import NumericModel, Scores
from trustveil.tables.policy import PREFIX, Policy, Role
from trustveil.tables.resolution import Doubles

Grids: TypeAlias = Mapping[str, Sequence[Sequence[str]]]
"""The rows of each hierarchy file, by the name of its column."""
MAX_NUMERIC_COLUMNS = 2000
_NO_SCORES: Scores = np.zeros((0, 0), np.float32)
_CELLS_AT_ONCE = 2**20
_FEWEST_ROWS_AT_ONCE = 2**13


@dataclass(frozen=True, eq=False)
class Release:
    policy: Policy
    numeric: NumericModel | None
    batches: tuple[Batch, ...]

    def extended(self, rows: pa.Table, rng: np.random.Generator) -> "Release":
        """This release with one more batch of `admitted` rows. Earlier copies do not change."""
        first = self.batches[0]
        truth, people = shuffled(rows, self.policy, first.truth, rng)
        for name, leader in zip(self._categories, self.synonyms, strict=True):
            if not np.array_equal(codes_of(truth, name), codes_of(truth, self._categories[leader])):
                raise InvalidInput(
                    f"the category columns {self._categories[leader]!r} and {name!r} always went "
                    "together, so a new pairing would be known to be true; add these rows as a "
                    "new table"
                )
        scores = _NO_SCORES
        if self.numeric:
            values = _values(truth, self.policy), _values(first.truth, self.policy)
            scores = self.numeric.scores_of(*values, rng)
        quasi = truth.select(self.policy.named(Role.QUASI))
        ladder = first.ladder and first.ladder.for_batch(quasi, _person(people))
        return replace(self, batches=(*self.batches, Batch(truth, people, scores, ladder)))

    def require(self, name: str, level: Level) -> None:
        """Refuse a level whose k no batch can meet."""
        if not self.batches_in(level):
            most = max(batch.ladder.people for batch in self.batches if batch.ladder)
            raise InvalidInput(
                f"{name} has k = {level.k}, which is impossible: the table has {most:,} "
                f"{'people' if self.policy.person else 'rows'} to share the cells of "
                f"{listed(self.policy.named(Role.QUASI))}; choose k of at most {most}"
            )

    def batches_in(self, level: Level) -> list[Batch]:
        return [batch for batch in self.batches if batch.is_in(level)]

    def rows_in(self, level: Level) -> int:
        return sum(map(len, self.batches_in(level)))

    def is_drawn(self, level: Level) -> bool:
        return not any(
            self._lacks_noise(batch, level) or self._lacks_replacements(batch, level)
            for batch in self.batches_in(level)
        )

    def draw(self, level: Level, rng: np.random.Generator) -> None:
        """Draw and keep whatever this level still lacks. Calls must not overlap."""
        for batch in self.batches_in(level):
            if self.numeric and self._lacks_noise(batch, level):
                noise = self.numeric.draw(level.noise, batch.noise, len(batch), rng)
                batch.noise[level.noise] = noise
            if self._lacks_replacements(batch, level):
                sizes = [len(domain_of(batch.truth, name)) for name in self._categories]
                state = replacement.on_demand(
                    level.replace, batch.replacements, sizes, len(batch), rng
                )
                batch.replacements[level.replace] = state[self.synonyms]

    def pieces(self, level: Level, rotate: bool = True) -> Iterator[pa.RecordBatch]:
        """The copy of a level that has been drawn, some rows at a time. It reads the draws now."""
        step = max(_CELLS_AT_ONCE // len(self.policy.released), _FEWEST_ROWS_AT_ONCE)
        drawn = [(batch, self._draws(batch, level)) for batch in self.batches_in(level)]
        return (
            self._piece(batch, level, draws, labels, slice(start, start + step), rotate)
            for batch, draws in drawn
            for labels in [batch.ladder.labels(level.k) if batch.ladder else None]
            for start in range(0, len(batch), step)
        )

    def copy(self, level: Level, rng: np.random.Generator, rotate: bool = True) -> pa.Table:
        """The whole copy at a level. Its rows line up with those of `truth(level)`."""
        self.require("the level", level)
        self.draw(level, rng)
        return pa.Table.from_batches(self.pieces(level, rotate))

    def truth(self, level: Level | None = None) -> pa.Table:
        """The true rows in their released order: all of them, or those that are in a level."""
        tables = [
            pa.table({name: plain(whole(b.truth, name)) for name in b.truth.column_names})
            for b in (self.batches_in(level) if level else self.batches)
        ]
        return pa.concat_tables(tables, promote_options="permissive")

    def people(self) -> "pa.ChunkedArray[pa.Int64Scalar] | None":
        """A number for the person of each row of `truth()`; each batch's people count anew."""
        if self.policy.person is None:
            return None
        starts = np.cumsum([0, *map(len, self.batches)])
        return pa.chunked_array(
            [batch.people[0].to_numpy() + starts[at] for at, batch in enumerate(self.batches)]
        )

    def undrawn(self) -> "Release":
        """The same rows with no draws: its copies are independent of this release's."""
        batches = (replace(batch, noise={}, replacements={}) for batch in self.batches)
        return replace(self, batches=tuple(batches))

    @cached_property
    def synonyms(self) -> list[int]:
        return synonyms(self.batches[0].truth, self._categories)

    @property
    def _categories(self) -> list[str]:
        return self.policy.named(Role.CATEGORY)

    def _lacks_noise(self, batch: Batch, level: Level) -> bool:
        return bool(self.numeric and level.noise) and level.noise not in batch.noise

    def _lacks_replacements(self, batch: Batch, level: Level) -> bool:
        return bool(self._categories and level.replace) and level.replace not in batch.replacements

    def _draws(self, batch: Batch, level: Level) -> tuple[Noise | None, replacement.State | None]:
        return (
            batch.noise[level.noise] if self.numeric and level.noise else None,
            batch.replacements[level.replace] if self._categories and level.replace else None,
        )

    def _piece(
        self,
        batch: Batch,
        level: Level,
        draws: tuple[Noise | None, replacement.State | None],
        labels: pa.Table | None,
        rows: slice,
        rotate: bool,
    ) -> pa.RecordBatch:
        noise, state = draws
        truth = batch.truth[rows]
        made: dict[str, Cells] = {name: whole(truth, name) for name in self.policy.named(Role.KEEP)}
        if labels:
            made |= {name: compact(whole(labels[rows], name)) for name in labels.column_names}
        for at, name in enumerate(self._categories):
            codes = codes_of(truth, name)
            if state is not None:
                codes = replacement.apply(codes, state[at, rows])
            made[name] = domain_of(truth, name).take(codes)
        if self.numeric:
            names = self.policy.named(Role.NUMERIC)
            noisy = self.numeric.noisy(
                [whole(truth, name) for name in names],
                batch.scores[:, rows],
                None if noise is None else noise[rows],
                level.noise,
            )
            made |= zip(names, self.numeric.rotate(noisy) if rotate else noisy, strict=True)
        return pa.record_batch({name: made[name] for name in truth.column_names})


def prepare(
    rows: pa.Table,
    policy: Policy,
    grids: Grids,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> Release:
    """Shuffle a table's `admitted` rows, and freeze what its copies depend on."""
    names, quasi = policy.named(Role.NUMERIC), policy.named(Role.QUASI)
    if len(names) > MAX_NUMERIC_COLUMNS:
        raise LimitExceeded(f"a table may have {MAX_NUMERIC_COLUMNS:,} numeric columns at most")
    progress("Shuffling", 0, 1)
    truth, people = shuffled(rows, policy, None, rng)
    progress("Shuffling", 1, 1)
    numeric, scores, ladder = None, _NO_SCORES, None
    if quasi:
        hierarchies = [_hierarchy(name, truth, policy, grids) for name in quasi]
        ladder = build_ladder(
            truth.select(quasi), hierarchies, policy.method, _person(people), progress
        )
    if names:
        progress("Measuring the numbers", 0, 1)
        whose = people.column(0).to_numpy() if policy.person else None
        numeric, scores = NumericModel.fit(names, _values(truth, policy), whose, policy, rng)
        progress("Measuring the numbers", 1, 1)
    release = Release(policy, numeric, (Batch(truth, people, scores, ladder),))
    for name, level in policy.complete_levels().items():
        release.require(f"the level {name!r}", level)
    return release


def _hierarchy(name: str, truth: pa.Table, policy: Policy, grids: Grids) -> Hierarchy:
    column = policy.columns[name]
    if column.hierarchy_file is None:
        return hierarchy_for(name, truth[name], prefix=column.hierarchy == PREFIX)
    if name not in grids:
        raise InvalidInput(f"the hierarchy {column.hierarchy} of the column {name!r} was not given")
    return hierarchy_from_grid(name, grids[name])


def _values(truth: pa.Table, policy: Policy) -> list[Doubles]:
    return [np.asarray(truth[name].to_numpy(), np.float64) for name in policy.named(Role.NUMERIC)]


def _person(people: pa.Table) -> "pa.ChunkedArray[pa.Int32Scalar] | None":
    return people.column(0) if people.num_columns else None
