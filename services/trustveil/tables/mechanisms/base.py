"""What a release asks of the mechanism of a column role."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trustveil.arrays.rows import Bools, Ints
from trustveil.common.progress import Progress
from trustveil.errors import listed
from trustveil.tables import replacement
from trustveil.tables.batch import Batch, DrawKey, Part
from trustveil.tables.cells import (
    Cells,
    column_array,
    compact,
    decode_dictionary,
    retyped,
    value_type,
)
from trustveil.tables.levels import Level
from trustveil.tables.manifest_fields import ColumnNote
from trustveil.tables.policy import Policy
from trustveil.tables.repeats import PersonDraws

Grids: TypeAlias = Mapping[str, Sequence[Sequence[str]]]
"""The rows of each hierarchy file, by the name of its column."""
Draw: TypeAlias = Callable[[np.random.Generator], NDArray[Any]]
Reader: TypeAlias = Callable[[slice], Mapping[str, Cells]]
"""Gives some of a batch's rows as they are released, by column."""


@dataclass(frozen=True)
class Preparation:
    """What a mechanism may use while a batch is made."""

    grids: Grids
    rng: np.random.Generator
    progress: Progress


@dataclass(eq=False)
class Mechanism:
    """Releases its columns unchanged. A subclass overrides the steps in which it differs.

    A copy must be a fixed function of a batch's parts and draws. A less trusted level's must
    follow from a more trusted one's and fresh randomness, so that pooling them gains nothing.
    """

    policy: Policy
    names: list[str]
    first: Batch
    """The table's first batch, whose parts hold whatever is frozen for the whole table."""

    ROW_AXES: ClassVar[Mapping[str, int]] = {}
    """The parts and kinds of draw that have an entry for each row, and along which axis."""

    @classmethod
    def stored(cls, name: str, cells: Cells, first: "Cells | None") -> Cells:
        """A column's true cells as a batch keeps them, given the first batch's if it is later."""
        return decode_dictionary(
            cells if first is None else retyped(name, cells, value_type(first))
        )

    def parts(self, batch: Batch, preparation: Preparation) -> Mapping[str, Part]:
        """What a new batch must keep, which may be the first. Refuses rows that it cannot hide."""
        return {}

    def draws(self, batch: Batch, level: Level) -> Mapping[DrawKey, Draw]:
        """The draws that a level needs, each with the way to make it if the batch lacks it."""
        return {}

    def reader(self, batch: Batch, level: Level) -> Reader:
        """It reads the parts and draws now, so that it can be used after a lock is let go."""
        truth = batch.truth
        return lambda rows: {name: column_array(truth[rows], name) for name in self.names}

    def taken(self, cells: Cells, rows: Cells) -> Cells:
        """The true cells of these rows, with no trace of the others."""
        return compact(cells.take(rows))

    def blanked(self, batch: Batch, rows: Bools) -> Mapping[str, Part]:
        """The parts beyond `ROW_AXES` that change when these rows are erased."""
        return {}

    def describe(self, name: str, level: Level, batches: Sequence[Batch]) -> ColumnNote:
        return self.note(name, "unchanged")

    def declare(self, level: Level, batches: Sequence[Batch]) -> Mapping[str, Any]:
        """Fields of the manifest that concern several columns at once."""
        return {}

    def table_notes(self) -> Iterator[str]:
        """What the owner should know once the table is added."""
        yield f"Released unchanged, and not counted in k: {listed(self.names)}."

    def batch_notes(self, batch: Batch) -> Iterable[str]:
        """How appended rows fare under what was frozen at the first."""
        return ()

    def hidden_shares(self, batch: Batch, level: Level) -> Mapping[str, float]:
        """The share of each column's cells that a level suppresses."""
        return {}

    def note(self, name: str, treatment: str, correction: str = "", **facts: Any) -> ColumnNote:
        column, kind = self.policy.columns[name], self.first.truth[name].type
        if pa.types.is_duration(kind):
            correction = f"Durations are counts of 1 {kind.unit}. {correction}"
        if column.censored:
            correction += " A cell that gave only a limit, as in <5, was read as that limit."
        role = column.role.value
        return ColumnNote(
            name, role, treatment, correction.strip(), censored=column.censored, **facts
        )

    def shown(self, level: Level) -> list[str]:
        in_copy = set(self.policy.shown(level))
        return [name for name in self.names if name in in_copy]

    def person_draws(self, batch: Batch) -> PersonDraws | None:
        """Where people have several rows, what gives each of their values just one draw."""
        if "person_key" not in self.first.parts or batch.person_ids is None:
            return None
        return PersonDraws(self.first.array("person_key").tobytes(), batch.person_ids)

    def replacements(
        self,
        batch: Batch,
        key: DrawKey,
        sizes: list[int],
        codes: Callable[[int], Ints],
        rng: np.random.Generator,
    ) -> replacement.State:
        """Retention replacement at the rate in `key`, of columns with so many values each."""
        kind, rate = key
        if draws := self.person_draws(batch):
            seeds = (draws.seeds(f"{kind} {at}", codes(at)) for at in range(len(sizes)))
            return replacement.by_person(rate, sizes, seeds, draws)
        return replacement.on_demand(rate, batch.drawn(kind), sizes, len(batch), rng)
