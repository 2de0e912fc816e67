"""Numeric columns, which have Gaussian noise and whose emptiness is random.

A cell that is truly empty may show an invented number, drawn given the row's other numbers. The
rows that are shown empty tell what such rows are like, so numbers invented for them in the same way
are subtracted.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product

import numpy as np
import pyarrow as pa

from trustveil.analysis import scales
from trustveil.analysis.cells import Coding, NoValidAnswer, numbers_of
from trustveil.analysis.moments import Block, Draw, Moments
from trustveil.analysis.replaced import FEWEST_ROWS, require_signal
from trustveil.arrays.rows import Bools
from trustveil.tables.manifest_fields import Manifest, Replacement
from trustveil.tables.resolution import Doubles

_MOST_PREDICTORS = 10
_UNDONE = 0.4
"""What the rank scale's correction may miss, as a share of what its higher degrees add."""


class NoisedColumns:
    def __init__(self, table: pa.Table, manifest: Manifest, rng: np.random.Generator) -> None:
        self._table, self._manifest, self._rng = table, manifest, rng
        self._notes = {note.name: note for note in manifest.columns if note.role == "numeric"}
        self._scales: dict[str, scales.NoiseScale] = {}
        self._scores: dict[str, Doubles] = {}

    def block(self, names: Sequence[str], emptiness: Replacement | None) -> Block:
        """For one column, or for some of those whose emptiness is drawn together."""
        values = np.column_stack([numbers_of(name, self._table[name]) for name in names])
        filled: Bools = ~np.isnan(values.sum(axis=1))
        emptied, invented = _flip_chances(names, emptiness)
        weight = filled / (1 - emptied)
        truly_empty = 1 - (filled - invented) / (1 - emptied - invented)
        drawn_weight = -invented * truly_empty / (1 - emptied)
        if weight.sum() + drawn_weight.sum() < FEWEST_ROWS:
            raise NoValidAnswer(f"too few rows have a number in {' and '.join(map(repr, names))}")
        scores = None
        if emptiness and invented:
            scores = self._invented_scores(names, filled, emptiness)
        shown, plausible, drawn, example = (np.zeros(values.shape) for _ in range(4))
        for at, name in enumerate(names):
            own = values[filled, at]
            scale = self._scale(name, own, weight[filled])
            if scores is not None:
                # The first scale counted the invented numbers; the second takes them off.
                is_own, signed = np.isnan(scores[at]), np.append(weight[filled], drawn_weight)
                made = np.where(is_own, values[:, at], scale.at_score(scores[at]))
                scale = self._scale(name, np.append(own, made), signed)
                made = np.where(is_own, values[:, at], scale.at_score(scores[at]))
                drawn[:, at], example[:, at] = scale.unbiased(made), scale.plausible(made)
            shown[filled, at], plausible[filled, at] = scale.unbiased(own), scale.plausible(own)
            self._scales[name] = scale
        draw = None
        if scores is not None:
            draw = Draw(drawn_weight, drawn, np.zeros((len(names), len(names))), example)
        return Block(tuple(map(Coding, names)), shown, weight, draw, plausible)

    def excess(self, first: str, second: str) -> float:
        """For two columns whose blocks have been made."""
        pair = self._scales[first], self._scales[second], self._correlation(first, second)
        total = scales.excess(*pair)
        if first != second and self._is_smooth(first) and self._is_smooth(second):
            scores = np.array([self._score(first), self._score(second)])
            if (both := scores[:, ~np.isnan(scores).any(axis=0)]).size:
                total += scales.uneven_excess(*pair, self._notes[first].noise, both)
        return total

    def doubts(self, moments: Moments) -> Iterator[Doubles]:
        """Errors that may be left in the total moments, each as one standard deviation.

        Where relations are straight in the scores, a plain correction is exact. So the further the
        full one departs from it, the more there is in the high degrees that neither can undo.
        """
        ranked = [n for n, scale in self._scales.items() if isinstance(scale, scales.RankScale)]
        if not ranked:
            return
        total, weights, plain = moments.total, moments.weights, moments.plausible_means()
        plain -= weights @ plain / weights.sum()
        full = total - np.outer(total[0], total[0]) / total[0, 0]
        for name, other in product(ranked, moments.columns):
            if other in ranked[: ranked.index(name) + 1]:
                continue
            at, across = moments.places(name)[0], moments.places(other)
            stretch = 1 if other in ranked else math.sqrt(1 + self._notes[name].noise)
            values = (plain if other in ranked else moments.means)[:, across]
            error = np.zeros(total.shape)
            error[at, across] = full[at, across] - stretch * (weights * plain[:, at]) @ values
            yield _UNDONE * (error + error.T)

    def _is_smooth(self, name: str) -> bool:
        """Whether a rank column's scores can be read from the copy, which heavy ties prevent."""
        scores = self._score(name)
        ties = np.unique(scores[~np.isnan(scores)], return_counts=True)[1]
        return isinstance(self._scales[name], scales.RankScale) and ties.max() < ties.sum() / 10

    def _scale(self, name: str, values: Doubles, weights: Doubles) -> scales.NoiseScale:
        note = self._notes[name]
        if note.scale == "rotated":
            raise NoValidAnswer(f"{name!r} is rotated, so it mixes several columns and means none")
        if note.scale == "rank" and note.noise:
            return scales.RankScale(values, weights, note.noise)
        return scales.LinearScale(values, weights, note.noise, note.deviation)

    def _invented_scores(
        self, names: Sequence[str], filled: Bools, emptiness: Replacement
    ) -> list[Doubles]:
        """Scores for the cells that are empty, given the rest of their rows; NaN for the others.

        A `filled` row stands here for those like it that were emptied, so it is emptied likewise.
        """
        patterns = np.array(emptiness.values) == "filled"
        chances = np.array(emptiness.chances) * ~_are_filled(names, emptiness)
        known = {name: self._score(name) for name in self._present}
        if chances.any():
            drawn = self._rng.choice(len(chances), len(filled), p=chances / chances.sum())
            for name, keeps in zip(emptiness.columns, patterns.T, strict=True):
                if name in known:
                    known[name] = np.where(filled & ~keeps[drawn], np.nan, known[name])
        made = []
        for name in names:
            given = sorted(
                known.keys() - {name}, key=lambda n: (-abs(self._correlation(name, n)), n)
            )
            both = [*given[:_MOST_PREDICTORS], name]
            matrix = np.array([[self._correlation(a, b) for b in both] for a in both])
            mean, variance = _conditional(matrix, np.column_stack([known[n] for n in both])[:, :-1])
            scores = mean + np.sqrt(variance) * self._rng.standard_normal(len(mean))
            made.append(np.where(np.isnan(known[name]), scores, np.nan))
            known[name] = np.where(np.isnan(known[name]), scores, known[name])
        return made

    @cached_property
    def _present(self) -> list[str]:
        return [name for name in self._notes if name in self._table.column_names]

    def _score(self, name: str) -> Doubles:
        if name not in self._scores:
            values = numbers_of(name, self._table[name])
            if self._notes[name].scale == "rank" or not np.isfinite(values).any():
                self._scores[name] = scales.normal_scores(values)
            else:
                self._scores[name] = (values - np.nanmean(values)) / (np.nanstd(values) or 1)
        return self._scores[name]

    def _correlation(self, first: str, second: str) -> float:
        """Of the noise. The copy's scores have it too, which serves where it is not declared."""
        if first == second:
            return 1.0
        if declared := self._manifest.correlation:
            names = list(self._notes)
            return declared[names.index(first)][names.index(second)]
        a, b = self._score(first), self._score(second)
        a, b = a[both := ~np.isnan(a + b)], b[both]
        return float(a @ b / (np.sqrt((a @ a) * (b @ b)) or 1))


def _flip_chances(names: Sequence[str], emptiness: Replacement | None) -> tuple[float, float]:
    """That filled cells are not all shown, and that empty ones are all shown as filled."""
    if emptiness is None:
        return 0, 0
    rate = require_signal(emptiness)
    filled = float(np.average(_are_filled(names, emptiness), weights=emptiness.chances))
    return rate * (1 - filled), rate * filled


def _are_filled(names: Sequence[str], emptiness: Replacement) -> Bools:
    """Which of the patterns that can be drawn fill all these columns."""
    places = [emptiness.columns.index(name) for name in names]
    return np.array([all(cells[at] == "filled" for at in places) for cells in emptiness.values])


def _conditional(correlation: Doubles, known: Doubles) -> tuple[Doubles, Doubles]:
    """The mean and variance of the last normal variable, given the others that are known."""
    # A rounded or pairwise correlation matrix need not be positive definite.
    sizes, axes = np.linalg.eigh(correlation)
    correlation = (axes * sizes.clip(min=0.005)) @ axes.T
    among, across = correlation[:-1, :-1], correlation[-1, :-1]
    bits = 1 << np.arange(len(among))
    keys, pattern = np.unique(~np.isnan(known) @ bits, return_inverse=True)
    patterns = keys[:, None] & bits > 0
    masked = np.where(patterns[:, None] & patterns[:, :, None], among, np.eye(len(among)))
    slopes = np.linalg.solve(masked, (patterns * across)[..., None])[..., 0]
    mean = (slopes[pattern] * np.nan_to_num(known)).sum(axis=1)
    return mean, (1 - slopes @ across).clip(min=0)[pattern]
