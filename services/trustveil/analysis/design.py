"""From the columns that a question names to their moments, by what the manifest says of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, product

import numpy as np
import pyarrow as pa

from trustveil.analysis import replaced
from trustveil.analysis.cells import (
    Coding,
    Labels,
    NoValidAnswer,
    are_quantities,
    groups_of,
    numbers_of,
)
from trustveil.analysis.generalised import GeneralisedColumn
from trustveil.analysis.moments import Block, Moments
from trustveil.analysis.noised import NoisedColumns
from trustveil.errors import InvalidInput, LimitExceeded, listed
from trustveil.tables.manifest_fields import Manifest, Replacement
from trustveil.tables.resolution import Doubles

_MOST_CELLS = 200_000_000
_DOUBTS = 100


@dataclass(frozen=True)
class Variable:
    column: str
    as_groups: bool = False
    """Otherwise it is one number, provided that all its values are numbers."""
    needs_large_groups: bool = False


class Design:
    def __init__(
        self, table: pa.Table, manifest: Manifest, variables: Sequence[Variable], weight: str | None
    ) -> None:
        self.notes: list[str] = []
        self._table, self._manifest = table, manifest
        self._columns = {note.name: note for note in manifest.columns}
        # These draws only evaluate integrals. A fixed seed gives one copy one answer.
        self._rng = np.random.default_rng(0)
        names = [variable.column for variable in variables]
        self.columns, self.weight = names, weight
        if twice := [name for name in names if names.count(name) > 1 or name == weight]:
            raise InvalidInput(f"{twice[0]!r} is named twice")
        kinds = {variable: self._kind(variable) for variable in variables}
        self._noised = noised = NoisedColumns(table, manifest, self._rng)
        numeric = [v.column for v in variables if kinds[v] == "noised"]
        self._generalised = [
            GeneralisedColumn(self._columns[v.column], Labels.of(table[v.column]), v.as_groups)
            for v in variables
            if kinds[v] == "generalised"
        ]
        blocks = [
            *self._label_blocks([v for v in variables if kinds[v] == "labels"]),
            *(noised.block(*group) for group in _grouped(numeric, manifest.emptiness)),
        ]
        presences = [b.presence for b in blocks] + [c.presence for c in self._generalised]
        weights = np.prod(presences, axis=0) * self._survey_weights(weight)
        if weights.sum() <= 0 or weights.sum() ** 2 < replaced.FEWEST_ROWS * (weights @ weights):
            raise NoValidAnswer(f"too few rows have a value in every one of {listed(names)}")
        self.moments = Moments([*blocks, *(c.block(weights) for c in self._generalised)], weights)
        place = self.moments.places
        for first, second in product(numeric, repeat=2):
            self.moments.excess[place(first), place(second)] = noised.excess(first, second)
        for column in self._generalised:
            at = place(column.coding.column)
            self.moments.excess[np.ix_(at, at)] = column.excess

    def doubts(self) -> Iterator[Doubles]:
        """Independent errors that the corrections may leave in the total moments."""
        yield from self._noised.doubts(self.moments)
        for column in self._generalised:
            for error in column.doubts(self.moments, _DOUBTS, self._rng):
                yield error / np.sqrt(_DOUBTS)

    def _kind(self, variable: Variable) -> str:
        name, note = variable.column, self._columns[variable.column]
        if self._manifest.synthetic:
            return "labels"
        if note.role in ("pseudonym", "weight"):
            raise NoValidAnswer(f"{name!r} is a {note.role}, and cannot be analysed as a variable")
        if note.role == "numeric" and (note.noise or not variable.as_groups):
            if variable.as_groups:
                raise NoValidAnswer(
                    f"the numbers in {name!r} have noise, so rows cannot be grouped by them; use "
                    "the column in a regression instead"
                )
            return "noised"
        return "generalised" if note.labels else "labels"

    def _label_blocks(self, variables: Sequence[Variable]) -> Iterator[Block]:
        labels = {v.column: Labels.of(self._table[v.column]) for v in variables}
        by_name = {variable.column: variable for variable in variables}
        for names, replacement in _grouped(list(labels), self._manifest.replacements):
            codings = [self._coding(by_name[name], labels[name], replacement) for name in names]
            if len(self._table) * sum(map(len, codings)) > _MOST_CELLS:
                raise LimitExceeded(f"{listed(names)} has too many groups for a copy of this size")
            if replacement:
                yield replaced.replaced_block(codings, labels, replacement, self._rng)
            else:
                yield replaced.exact_block(codings[0], labels[names[0]])

    def _coding(
        self, variable: Variable, labels: Labels, replacement: Replacement | None
    ) -> Coding:
        name, texts = variable.column, [text for text in labels.texts if text is not None]
        if replacement:
            replaced.require_declared(name, labels, replacement)
        elif self._columns[name].role == "category" and self._manifest.level.replace:
            raise InvalidInput(f"the manifest does not say how {name!r} was replaced")
        if not variable.as_groups and are_quantities(texts):
            return Coding(name)
        groups = groups_of(name, texts)
        if variable.needs_large_groups:
            large = replaced.large_groups(Coding(name, groups), labels, replacement)
            if small := [group for group, kept in zip(groups, large, strict=True) if not kept]:
                self.notes.append(
                    f"Rows whose {name} is {listed(small)} are left out, since they are too few "
                    "for a valid interval."
                )
            groups = tuple(compress(groups, large))
        if not groups:
            raise NoValidAnswer(f"no value of {name!r} has enough rows for a valid interval")
        return Coding(name, groups)

    def _survey_weights(self, name: str | None) -> Doubles:
        if name is None:
            return np.ones(len(self._table))
        note = self._columns[name]
        if note.role not in ("weight", "keep"):
            raise NoValidAnswer(
                f"{name!r} was released as a {note.role} column, so it would give biased weights"
            )
        weights = np.nan_to_num(numbers_of(name, self._table[name]))
        if (weights < 0).any():
            raise InvalidInput(f"{name!r} has a negative weight")
        return np.asarray(weights / (weights.max(initial=0) or 1))


def _grouped(
    names: Sequence[str], groups: Sequence[Replacement]
) -> Iterator[tuple[list[str], Replacement | None]]:
    """The names in each group, and then each name that is in none."""
    for group in groups:
        if members := [name for name in names if name in group.columns]:
            yield members, group
    for name in names:
        if not any(name in group.columns for group in groups):
            yield [name], None
