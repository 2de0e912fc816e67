"""What a recipient calls: a copy with its manifest, and the questions that it can answer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, ParamSpec, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import ndtri

from trustveil.analysis import estimators, intervals, synthetic
from trustveil.analysis.cells import NoValidAnswer, identity, restored
from trustveil.analysis.design import Design, Variable
from trustveil.analysis.estimators import Fit
from trustveil.analysis.formula import Mention, column_named, parse_formula
from trustveil.analysis.manifests import load_manifest
from trustveil.errors import InvalidInput, LimitExceeded, NotFound, listed
from trustveil.formats.options import ReadOptions
from trustveil.formats.tables import read_table
from trustveil.tables.manifest_fields import Manifest
from trustveil.tables.resolution import Doubles

_QUANTILE = float(ndtri(0.975))
_MOST_INFLUENCES = 200_000_000
Arguments = ParamSpec("Arguments")


@dataclass(frozen=True)
class Term:
    """An estimate with its 95% interval."""

    name: str
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Estimates:
    terms: tuple[Term, ...]
    notes: tuple[str, ...]
    """What the reader must know, such as groups that were left out."""

    def __getitem__(self, name: str) -> Term:
        return {term.name: term for term in self.terms}[name]

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_pylist([vars(term) for term in self.terms])


def _finite(question: Callable[Arguments, Estimates]) -> Callable[Arguments, Estimates]:
    """Extreme figures in a copy or a manifest must give a refusal, and never a NaN."""

    @wraps(question)
    def guarded(*arguments: Arguments.args, **named: Arguments.kwargs) -> Estimates:
        try:
            with np.errstate(all="raise", under="ignore"):
                return question(*arguments, **named)
        except (FloatingPointError, np.linalg.LinAlgError):
            raise NoValidAnswer("the copy's numbers are too extreme to compute with") from None

    return guarded


class ReleasedCopy:
    """A whole copy, as an Arrow table or a DataFrame, and its manifest or that file's path.

    Each estimate is of what the same analysis would give on the true rows that have all the columns
    it names. `weight` names a column of survey weights; without it every row counts alike.
    """

    def __init__(
        self, table: Any, manifest: Manifest | Mapping[str, Any] | str | PathLike[str]
    ) -> None:
        self.manifest = load_manifest(
            Path(manifest) if isinstance(manifest, str | PathLike) else manifest
        )
        try:
            given = pa.table(table)
        except (TypeError, ValueError, pa.ArrowException) as error:
            raise InvalidInput(f"the copy is not a table of plain columns: {error}") from None
        declared = {note.name for note in self.manifest.columns}
        self._table = pa.table(
            {
                known: cells
                for name, cells in zip(given.column_names, given.columns, strict=True)
                if (known := name if name in declared else restored(name)) in declared and known
            }
        )
        if not self._table.num_columns or not len(given) == self.manifest.rows > 0:
            raise InvalidInput(
                f"the manifest describes {self.manifest.rows:,} rows of "
                f"{listed(sorted(declared))}, and the copy has {len(given):,} of "
                f"{listed(given.column_names)}. Use the whole copy with its own manifest: rows "
                "that were picked by noisy cells cannot be corrected"
            )

    @classmethod
    def read(cls, path: str | PathLike[str], manifest: str | PathLike[str] | None = None) -> Self:
        """A file as it was fetched. By default, its manifest is the one written beside it."""
        path = Path(path)
        beside = Path(manifest or path.with_name(f"{path.name}.manifest.json"))
        if not beside.is_file():
            raise NotFound(f"{beside}, the manifest of {path.name}, is missing", "name-manifest")
        facts = load_manifest(beside)
        is_noised = [note.role in ("numeric", "weight") for note in facts.columns]
        numbers = [
            note.name for note, noised in zip(facts.columns, is_noised, strict=True) if noised
        ]
        texts = [note.name for note in facts.columns if note.name not in numbers]
        return cls(read_table(path, ReadOptions(header=True), numbers, texts), facts)

    @_finite
    def mean(self, column: str, by: str | None = None, *, weight: str | None = None) -> Estimates:
        """A column's mean, or its mean in each group of `by`."""
        grouping = [Variable(by, as_groups=True, needs_large_groups=True)] if by is not None else []
        design = self._design([Variable(column), *grouping], weight)
        outcome = self._quantity(design, Mention(column))
        places, names = (np.zeros(1, int), [column]) if by is None else self._groups(design, by)
        return self._estimates(design, names, estimators.linear(design.moments, outcome, places))

    @_finite
    def table(self, first: str, second: str, *, weight: str | None = None) -> Estimates:
        """The share of the rows in each combination of two columns' values."""
        design = self._design([Variable(name, as_groups=True) for name in (first, second)], weight)
        (down, rows), (across, columns) = (self._groups(design, name) for name in (first, second))
        if len(down) * len(across) * len(self._table) > _MOST_INFLUENCES:
            raise LimitExceeded(
                f"a table of {len(down)} by {len(across)} is too large for this copy"
            )
        fit = estimators.shares(design.moments, down, across)
        # A cell with no row in the copy has no influence, but is not known to be empty.
        count = 1.5
        if cohorts := self.manifest.synthetic:
            count = synthetic.cell_noise(cohorts, [first, second])
        least = count / np.count_nonzero(design.moments.weights)
        names = [f"{row}, {column}" for row, column in product(rows, columns)]
        return self._estimates(
            design, names, fit, np.where(fit.estimates < 2 * least, least, 0), (0, 1)
        )

    @_finite
    def ols(self, formula: str, *, weight: str | None = None) -> Estimates:
        """The coefficients of a linear regression, such as "BPSysAve ~ Age + BMI"."""
        design, outcome, places, names = self._regression(formula, weight, is_binary=False)
        fit = estimators.linear(design.moments, self._quantity(design, outcome), places)
        return self._estimates(design, names, fit)

    @_finite
    def logit(self, formula: str, *, weight: str | None = None) -> Estimates:
        """The coefficients of a logistic regression, as logarithms of odds ratios."""
        design, outcome, places, names = self._regression(formula, weight, is_binary=True)
        if outcome.value is None:
            groups = design.moments.coding(outcome.column).groups or ()
            named = [group for group in groups if group != "*"]
            if len(named) != 2:
                raise InvalidInput(
                    f"{outcome.column!r} has the values {listed(groups)}, and not two; name the "
                    f"one to predict, as in {outcome.column}[{groups[-1]}]"
                )
            outcome = Mention(outcome.column, value=named[-1])
            design.notes.append(f"The odds are those of {outcome.column} = {outcome.value}.")
        fit = estimators.logistic(design.moments, self._quantity(design, outcome), places)
        return self._estimates(design, names, fit)

    def _design(self, variables: Sequence[Variable], weight: str | None) -> Design:
        for name in [*(v.column for v in variables), *([] if weight is None else [weight])]:
            column_named(name, self._table.column_names)
        cohorts = self.manifest.synthetic
        synthetic.require_measured(cohorts, list(dict.fromkeys(v.column for v in variables)))
        return Design(self._table, self.manifest, variables, weight)

    def _regression(
        self, text: str, weight: str | None, is_binary: bool
    ) -> tuple[Design, Mention, NDArray[np.intp], list[str]]:
        formula = parse_formula(text, self._table.column_names)
        outcome = Variable(formula.outcome.column, formula.outcome.as_groups or is_binary)
        predictors = [Variable(m.column, m.as_groups, m.value is None) for m in formula.predictors]
        design = self._design([outcome, *predictors], weight)
        terms = {"Intercept": 0}
        for mention in formula.predictors:
            name, groups = mention.column, design.moments.coding(mention.column).groups
            if groups is None or mention.value is not None:
                label = name if mention.value is None else f"{name}[{mention.value}]"
                terms[label] = self._quantity(design, mention)
            else:
                labels = [f"{name}[T.{group}]" for group in groups[1:]]
                terms |= zip(labels, design.moments.places(name)[1:].tolist(), strict=True)
        return design, formula.outcome, np.array(list(terms.values())), list(terms)

    @staticmethod
    def _groups(design: Design, column: str) -> tuple[NDArray[np.intp], list[str]]:
        groups = design.moments.coding(column).groups or ()
        return design.moments.places(column), [f"{column}={group}" for group in groups]

    @staticmethod
    def _quantity(design: Design, mention: Mention) -> int:
        """The place of a column that is one number, or of the indicator of one of its values."""
        name, groups = mention.column, design.moments.coding(mention.column).groups
        if groups is None:
            return int(design.moments.places(name)[0])
        if mention.value is None:
            raise InvalidInput(
                f"{name!r} holds labels and not numbers. For the share of one of them, use a "
                f"cross-table, or a formula with {name}[{groups[-1]}]"
            )
        places = dict(zip(map(identity, groups), design.moments.places(name).tolist(), strict=True))
        if identity(mention.value) not in places:
            raise InvalidInput(f"{name!r} has no value {mention.value!r}, only {listed(groups)}")
        return int(places[identity(mention.value)])

    def _estimates(
        self,
        design: Design,
        names: Sequence[str],
        fit: Fit,
        least_error: Doubles | float = 0,
        limits: tuple[float, float] = (-np.inf, np.inf),
    ) -> Estimates:
        estimates, errors = intervals.standard_errors(self._table, self.manifest, design, fit)
        margins = _QUANTILE * np.maximum(errors, least_error)
        figures = np.clip([estimates, estimates - margins, estimates + margins], *limits)
        if not np.isfinite(figures).all():
            raise FloatingPointError
        terms = (Term(name, *row) for name, row in zip(names, figures.T.tolist(), strict=True))
        return Estimates(tuple(terms), (*design.notes, *intervals.caveats(self.manifest, design)))
