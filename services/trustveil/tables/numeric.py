"""Gaussian noise on numeric columns, with everything it depends on frozen at the first batch.

Arrays hold one column in each row. Noise is in units of a column's deviation, and is added to
the values themselves on the linear scale and to their normal scores on the rank scale.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trustveil.arrays.parallel import on_all_cores
from trustveil.errors import InvalidInput, listed
from trustveil.privacy import nested_noise
from trustveil.privacy.nested_noise import Noise
from trustveil.privacy.randomness import keyed_generator
from trustveil.tables import dependence, rank_scale
from trustveil.tables.cells import Cells
from trustveil.tables.dependence import Standardised
from trustveil.tables.policy import Policy
from trustveil.tables.repeats import PersonDraws
from trustveil.tables.resolution import Doubles, Resolution

Scores: TypeAlias = NDArray[np.float32]
Columns: TypeAlias = Sequence[Doubles]
_FINEST = 1e-6
"""Linear values are rounded to about this share of a deviation, above the grain of the noise."""
_LARGEST_WHOLE = 1e14


@dataclass(frozen=True, eq=False)
class NumericModel:
    names: NDArray[np.str_]
    means: Doubles
    deviations: Doubles
    steps: NDArray[np.int64]
    """The two numbers of each column's `Resolution`."""
    whole: NDArray[np.bool_]
    """Which columns are released as integers."""
    related: NDArray[np.intp]
    twins: NDArray[np.intp]
    correlation: Doubles
    quantiles: Doubles
    """Each column's table from scores back to values; empty on the linear scale."""
    rotated: NDArray[np.intp]
    rotation: Doubles

    @classmethod
    def fit(
        cls,
        names: Sequence[str],
        values: Columns,
        draws: PersonDraws | None,
        policy: Policy,
        rng: np.random.Generator,
    ) -> tuple[Self, Scores]:
        """The model of these `values` (NaN is empty), and their scores."""
        people = draws.people if draws else None
        _require_enough(names, values, people)
        rotated = _rotatable(names, values) if policy.rotate else np.zeros(0, np.intp)
        ranked, rows = policy.scale == "rank", len(values[0])
        means, deviations = np.array(on_all_cores(_mean_and_deviation, values)).T
        standard = Standardised(values, means, deviations)
        twins = dependence.twins(standard)
        ranking = _Ranking(twins, values, ranked, draws, rng)
        quantiles = np.zeros((len(names), rank_scale.table_size(rows) if ranked else 0))

        def measure(at: int) -> Resolution:
            column = _ascending(values[at])
            if not (ranked and len(column)):
                return Resolution.of(column, _FINEST * deviations[at])
            table = quantiles_of(values[at], column, quantiles.shape[1], people)
            # Where the only other values are a few people's, even their decimals must not show.
            resolution = Resolution.of(column if table[0] < table[-1] else table[:1])
            quantiles[at] = resolution.round(table)
            ranking.fill(at, column)
            return resolution

        resolutions = on_all_cores(measure, range(len(names)))
        noised = Standardised.already(ranking.scores) if ranked else standard
        related = dependence.exactly_related(standard)
        correlation = dependence.noise_correlation(noised)
        model = cls(
            names=np.array(names),
            means=means,
            deviations=deviations,
            steps=np.array([(r.decimals, r.multiple) for r in resolutions], np.int64),
            whole=np.array([r.decimals <= 0 for r in resolutions])
            & (np.abs(means) + 1e3 * deviations < _LARGEST_WHOLE),
            related=related,
            twins=twins,
            correlation=dependence.in_blocks(correlation, related) if draws else correlation,
            quantiles=quantiles,
            rotated=rotated,
            rotation=_random_rotation(len(rotated), rng),
        )
        return model, ranking.stored()

    def scores_of(
        self, values: Columns, first: Columns, draws: PersonDraws | None, rng: np.random.Generator
    ) -> Scores:
        """The scores of appended `values`, given the `first` batch's, if the noise covers them."""
        for name, new, mean, deviation in zip(
            self.names.tolist(), values, self.means, self.deviations, strict=True
        ):
            if not deviation and not np.allclose(_ascending(new), mean, rtol=1e-12, atol=0):
                raise InvalidInput(
                    f"the numeric column {name!r} was constant or empty when the table was added, "
                    "so it has no noise to hide other values; add these rows as a new table"
                )
        if gaps := self._named(np.setdiff1d(self.rotated, _complete(values))):
            raise InvalidInput(f"the column {listed(gaps)} is rotated, so it cannot be empty")
        ranking = _Ranking(self.twins, values, self.ranked, draws, rng)
        noised = Standardised(values, self.means, self.deviations)
        if self.ranked:
            columns = range(len(values))
            on_all_cores(lambda at: ranking.fill(at, self._reference(at, first[at])), columns)
            noised = Standardised.already(ranking.scores)
        if exposed := self._named(dependence.uncovered(noised, self.correlation)):
            raise InvalidInput(
                f"the new rows of {listed(exposed)} break a relation or a range that held when "
                "the table was added, so its noise would not hide them; add them as a new table"
            )
        return ranking.stored()

    def draw(
        self, level: float, drawn: Mapping[float, Noise], rows: int, rng: np.random.Generator
    ) -> Noise:
        """The noise at one more level. Like that in `drawn`, it has a row for each table row."""
        root = nested_noise.covariance_root(self.correlation)
        return nested_noise.on_demand(level, drawn, (rows, len(root)), rng, np.float32, root)

    def noisy(
        self,
        at: int,
        values: Doubles,
        scores: NDArray[np.float32],
        noise: Noise | None,
        level: float,
    ) -> Doubles:
        """Some cells of a column, before rotation. An empty one has the number of its score."""
        if noise is not None and self.ranked:
            return rank_scale.look_up(self.quantiles[at], scores, noise, level)
        if len(scores) and (empty := np.isnan(values)).any():
            invented = (
                rank_scale.look_up(self.quantiles[at], scores, np.zeros_like(scores), 0)
                if self.ranked
                else self.means[at] + self.deviations[at] * scores
            )
            values = np.where(empty, invented, values)
        if noise is not None:
            values = values + self.deviations[at] * noise
        return self.resolution(at).round(values)

    def written(self, at: int, values: Doubles, empty: NDArray[np.bool_] | None) -> Cells:
        if empty is not None:
            # Bytes under a null still travel, and these would show the row's noise.
            values[empty] = 0
        return pa.array(values.astype(np.int64) if self.whole[at] else values, mask=empty)

    def is_constant(self, at: int) -> bool:
        """Whether a noisy copy has one value in every cell that is filled."""
        return not (np.ptp(self.quantiles[at]) if self.ranked else self.deviations[at])

    def rotate(self, columns: Sequence[Cells]) -> list[Cells]:
        """Released columns under the table's one secret rotation, which keeps rows' distances."""
        result = list(columns)
        finest = Resolution(int(self.steps[self.rotated, 0].max(initial=0)))
        values = [columns[at].to_numpy() for at in self.rotated]
        for at, weights in zip(self.rotated, self.rotation, strict=True):
            # Summed in a fixed order: BLAS may round differently from one fetch to the next.
            total = np.zeros(len(values[0]))
            for weight, column in zip(weights, values, strict=True):
                total += weight * column
            result[at] = pa.array(finest.round(total))
        return result

    @property
    def ranked(self) -> bool:
        return bool(self.quantiles.size)

    def resolution(self, at: int) -> Resolution:
        return Resolution(*self.steps[at].tolist())

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _reference(self, at: int, first: Doubles) -> Doubles:
        """What appended numbers are ranked against, even once the first rows are all erased."""
        ascending = _ascending(first)
        return ascending if len(ascending) else rank_scale.even_sample(self.quantiles[at])

    def _named(self, columns: NDArray[np.intp]) -> list[str]:
        return [str(name) for name in self.names[columns]]


def quantiles_of(
    values: Doubles, ascending: Doubles, size: int, people: rank_scale.People | None
) -> Doubles:
    whose = None if people is None else people[np.argsort(values)[: len(ascending)]]
    return rank_scale.quantile_table(ascending, size, whose)


class _Ranking:
    """A batch's normal scores, NaN for an empty cell. The linear scale has no rows of them."""

    def __init__(
        self,
        twins: NDArray[np.intp],
        values: Columns,
        ranked: bool,
        draws: PersonDraws | None,
        rng: np.random.Generator,
    ) -> None:
        self.scores: Scores = np.full((len(twins), len(values[0]) * ranked), np.nan, np.float32)
        self._twins: list[int] = twins.tolist()
        self._values, self._draws = values, draws
        self._keys = [rng.bytes(16) for _ in twins]

    def fill(self, at: int, reference: Doubles) -> None:
        if not len(reference):
            return
        # One column in two units must break ties alike, or it gets two independent noises.
        values, twin = self._values[at], abs(self._twins[at]) - 1
        if self._draws:
            seeds = self._draws.seeds(f"ties {twin}", self._values[twin])
            jitter = self._draws.uniform(seeds).astype(np.float32)
        else:
            jitter = keyed_generator(self._keys[twin]).random(len(values), np.float32)
        if self._twins[at] < 0:
            jitter = 1 - jitter
        filled = _filled(values)
        self.scores[at][filled] = rank_scale.normal_scores(
            values[filled], reference, jitter[filled]
        )

    def stored(self) -> Scores:
        for column in self.scores:
            column[np.isnan(column)] = 0
        return self.scores


def _filled(column: Doubles) -> NDArray[np.bool_] | slice:
    """An index of the cells that are not empty, which copies nothing if that is all of them."""
    empty = np.isnan(column)
    return ~empty if empty.any() else slice(None)


def _ascending(column: Doubles) -> Doubles:
    return np.sort(column[_filled(column)])


def _mean_and_deviation(column: Doubles) -> tuple[float, float]:
    """The deviation is exactly zero for a constant column and for no other."""
    numbers = column[_filled(column)]
    if not len(numbers):
        return 0.0, 0.0
    mean, span = numbers.mean(), np.ptp(numbers)
    centred = numbers - mean
    centred /= span or np.inf
    return mean, span * np.sqrt(centred @ centred / len(centred))


def _require_enough(
    names: Sequence[str], values: Columns, people: rank_scale.People | None
) -> None:
    for name, column in zip(names, values, strict=True):
        filled = ~np.isnan(column)
        count = np.count_nonzero(filled if people is None else np.bincount(people[filled]))
        if 0 < count < rank_scale.FEWEST_IN_KNOT:
            where = (
                f"in only {count} of its rows"
                if people is None
                else f"for only {count} of its people"
            )
            raise InvalidInput(
                f"the numeric column {name!r} has a number {where}, "
                'too few for noise to hide; give it the role "identifier" to leave it out'
            )


def _complete(values: Columns) -> NDArray[np.intp]:
    return np.flatnonzero([not np.isnan(column).any() for column in values])


def _rotatable(names: Sequence[str], values: Columns) -> NDArray[np.intp]:
    complete = _complete(values)
    if len(complete) < 2:
        raise InvalidInput(
            f"`rotate` needs two numeric columns with no empty cell, and of {listed(names)} "
            f"{len(complete)} qualifies; remove it from the policy"
        )
    return complete


def _random_rotation(size: int, rng: np.random.Generator) -> Doubles:
    """Uniform over the orthogonal matrices; the signs undo the bias of the QR decomposition."""
    axes, triangle = np.linalg.qr(rng.standard_normal((size, size)))
    rotation: Doubles = axes * np.sign(np.diag(triangle))
    return rotation
