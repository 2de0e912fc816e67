"""Chooses the rows and columns to attack, and sets the attackers on any set of copies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.tables.audit.categories import Category
from trustveil.tables.audit.classes import Codes, coded
from trustveil.tables.audit.fitting import Folds
from trustveil.tables.audit.numbers import Numbers, doubles, reconstruct, standardised
from trustveil.tables.audit.results import ColumnFigures
from trustveil.tables.cells import Cells, column_array
from trustveil.tables.policy import ColumnRole

MOST_COLUMNS = 30
_BINS = 32


@dataclass(frozen=True, eq=False)
class View:
    """What the attackers read of one table."""

    numbers: Numbers | None
    categories: Mapping[str, Codes]
    rate: float
    context: Sequence[Codes]


class Attacks:
    def __init__(
        self, truth: pa.Table, named: Mapping[ColumnRole, list[str]], folds: Folds
    ) -> None:
        self._folds = folds
        tails = _tails(self._sample(truth, named[ColumnRole.NUMERIC]))
        self.varying = list(tails)
        """The numeric columns with something to hide."""
        self.numeric = _spread(tails)
        self.categories = {
            name: Category.of(column_array(truth, name)) for name in named[ColumnRole.CATEGORY]
        }
        others = [*named[ColumnRole.KEEP], *named[ColumnRole.QUASI], *named[ColumnRole.CATEGORY]]
        self._context = others[:MOST_COLUMNS] if self.numeric else []
        self.unread = others[MOST_COLUMNS:] if self.numeric else []
        """The columns that the informed attacker passes over."""
        self._truth = self.read(truth, 0)

    def read(self, table: pa.Table, rate: float) -> View:
        """`rate` is the chance that a category cell of `table` was replaced."""
        rows = self._sample(table, list({*self.numeric, *self.categories, *self._context}))
        return View(
            Numbers.of(doubles(rows, self.numeric)) if self.numeric else None,
            {name: one.codes(column_array(rows, name)) for name, one in self.categories.items()},
            rate,
            [_grouped(column_array(rows, name)) for name in self._context],
        )

    def run(self, views: Sequence[View], informed: bool) -> tuple[ColumnFigures, ...]:
        """The attacks on `views` pooled, of which the first is the most trusted."""
        found = []
        if self._truth.numbers:
            copies = [view.numbers for view in views if view.numbers]
            context = views[0].context if informed else ()
            errors = reconstruct(self._truth.numbers, copies, self._folds, context)
            figures = np.array([errors.linear, errors.aware, errors.informed]).T.tolist()
            for name, (linear, aware, best) in zip(self.numeric, figures, strict=True):
                found.append(ColumnFigures(name, linear, aware, best if context else None))
        rates = [view.rate for view in views]
        for name, category in self.categories.items():
            shown = [view.categories[name] for view in views]
            guessed = category.guessed(self._truth.categories[name], shown, rates)
            found.append(ColumnFigures(name, guessed=guessed))
        return tuple(found)

    def _sample(self, table: pa.Table, names: list[str]) -> pa.Table:
        return table.select(names).take(self._folds.rows)


def _tails(numeric: pa.Table) -> dict[str, float]:
    """The kurtosis of each column that is neither constant nor empty."""
    tails = {}
    for name in numeric.column_names:
        squares = np.square(standardised(doubles(numeric, [name]))[0])
        if squares.any():
            tails[name] = float(squares @ squares / squares.sum())
    return tails


def _spread(tails: Mapping[str, float]) -> list[str]:
    """Of a wide table, columns evenly spread from the heaviest tail, which leaks most, down."""
    ranked = sorted(tails, key=lambda name: -tails[name])
    places = np.linspace(0, len(ranked) - 1, min(len(ranked), MOST_COLUMNS)).round()
    chosen = {ranked[int(place)] for place in places}
    return [name for name in tails if name in chosen]


def _grouped(cells: Cells) -> Codes:
    """Numbers and dates with many values go into ranges, to have rows to learn from in each."""
    codes = coded(cells)
    if codes.max() < _BINS or not pa.types.is_primitive(cells.type):
        return codes
    return np.asarray(pc.rank(cells, tiebreaker="min"), np.int64) * _BINS // len(cells)
