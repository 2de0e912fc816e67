"""Numbers: correlated Gaussian noise on the values, and replacement of which cells are empty."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse.csgraph import connected_components

from trustveil.arrays.rows import Bools, Ints
from trustveil.errors import LimitExceeded, listed
from trustveil.privacy.nested_noise import Noise
from trustveil.tables import emptiness, replacement
from trustveil.tables.batch import Batch, DrawKey, Part
from trustveil.tables.cells import Cells, column_array, extremes
from trustveil.tables.combinations import ColumnGroup, pack_groups, unpack_groups
from trustveil.tables.generalisation.grouping import group, joint_keys
from trustveil.tables.levels import Level
from trustveil.tables.manifest_fields import ColumnNote, Replacement
from trustveil.tables.mechanisms.base import Draw, Mechanism, Preparation, Reader
from trustveil.tables.numeric import NumericModel, Scores
from trustveil.tables.repeats import PersonDraws, Seeds
from trustveil.tables.resolution import Doubles

MAX_NUMERIC_COLUMNS = 2000
_MOST_DECLARED_COLUMNS = 200
_PEOPLE_FOR_TWO_DECIMALS = 500
"""With fewer, one person moves a correlation by more than it is rounded."""
_HEAVY_TAILS = 10
"""The kurtosis beyond which an attacker who knows the distribution gains much on a linear one."""


class NumericNoise(Mechanism):
    ROW_AXES = {"scores": 1, "noise": 0, "emptiness": 1}  # noqa: RUF012

    def parts(self, batch: Batch, preparation: Preparation) -> Mapping[str, Part]:
        if len(self.names) > MAX_NUMERIC_COLUMNS:
            raise LimitExceeded(f"a table may have {MAX_NUMERIC_COLUMNS:,} numeric columns at most")
        preparation.progress("Measuring the numbers", 0, 1)
        values, draws, rng = self.values(batch.truth), self.person_draws(batch), preparation.rng
        parts: dict[str, Part] = {}
        if batch is self.first:
            self.model, scores = NumericModel.fit(self.names, values, draws, self.policy, rng)
            parts["numeric"] = self.model.to_arrays()
            if draws:
                parts["steadiest"] = self._steadiest = _steadiest_first(values, draws.people)
        else:
            scores = self.model.scores_of(values, self.values(self.first.truth), draws, rng)
        empty = self._empty(batch)
        frozen = None if batch is self.first else self._pattern_groups(self.first)
        fewest = self.policy.fewest_holders
        if groups := emptiness.pattern_groups(empty, batch.people, fewest, frozen):
            parts["patterns"] = pack_groups(groups)
        parts["scores"] = self._with_invented(batch, scores, rng) if empty else scores
        preparation.progress("Measuring the numbers", 1, 1)
        return parts

    def draws(self, batch: Batch, level: Level) -> Mapping[DrawKey, Draw]:
        needed: dict[DrawKey, Draw] = {}
        if level.noise:
            needed["noise", level.noise] = partial(self._noise, batch, "noise", level.noise)
        if "patterns" in batch.parts and (rate := emptiness.rate_of(level)):
            needed["emptiness", rate] = partial(self._new_patterns, batch, rate)
        return needed

    def reader(self, batch: Batch, level: Level) -> Reader:
        model, truth, scores = self.model_at(level), batch.truth, batch.array("scores")
        noise = batch.draws["noise", level.noise] if level.noise else None
        empty = self._shown_empty(batch, level)

        def read(rows: slice) -> dict[str, Cells]:
            columns = []
            for at, values in enumerate(self.values(truth[rows])):
                own = None if noise is None else noise[rows, at]
                noisy = model.noisy(at, values, scores[at, rows], own, level.noise)
                columns.append(model.written(at, noisy, empty[at][rows] if at in empty else None))
            return dict(zip(self.names, columns, strict=True))

        return read

    def rotated(self, cells: Mapping[str, Cells]) -> dict[str, Cells]:
        """Released columns under the table's secret rotation."""
        turned = self.model.rotate([cells[name] for name in self.names])
        return dict(zip(self.names, turned, strict=True))

    def describe(self, name: str, level: Level, batches: Sequence[Batch]) -> ColumnNote:
        model, at = self.model_at(level), self.names.index(name)
        noise, growth, step = f"{level.noise:g}", f"{1 + level.noise:g}", model.resolution(at).step
        facts: dict[str, Any] = {"noise": level.noise, "step": step}
        if at in model.rotated:
            facts |= {"scale": "rotated", "step": None}
            treatment = f"Gaussian noise of {noise} times the covariance, then a secret rotation"
            correction = (
                "The column mixes all the rotated ones and has no meaning alone. Distances between "
                f"rows are those of the noisy values, whose squares are {growth} times as large "
                "on average."
            )
        elif not level.noise:
            treatment, correction = f"rounded to steps of {step:g}", ""
        elif model.is_constant(at):
            facts["noise"] = 0.0
            treatment, correction = "one value throughout, since hardly anyone has another", ""
        elif model.ranked:
            treatment = (
                f"Gaussian noise of variance {noise} on normal scores, mapped back through "
                f"smoothed quantiles and rounded to steps of {step:g}"
            )
            correction = (
                "The distribution is kept but for its extremes. Differences between groups, and "
                "correlations with columns that are not numeric, shrink to "
                f"{(1 + level.noise) ** -0.5:.2f} of their size if the column is bell-shaped, and "
                "otherwise usually further; a category's replacement shrinks them again."
            )
        else:
            if name not in self._heavy_tailed:  # or it would give an outlier to three digits
                facts["deviation"] = float(f"{model.deviations[at]:.3g}")
            treatment = (
                f"Gaussian noise of {noise} times the covariance, rounded to steps of {step:g}"
            )
            correction = (
                f"The noise has mean zero, and makes the variance {growth} times as large. Means "
                "by groups of a category column are still drawn together by its replacement. "
                "Values may fall outside the possible range."
            )
        if bounds := self.policy.columns[name].bounds:
            treatment = f"held between {bounds[0]:g} and {bounds[1]:g}; {treatment}"
        if any(name in each.columns for each in self._declared_patterns(level, batches)):
            treatment += "; whether a cell is empty is randomised"
            correction += " Some cells were emptied, and some empty ones hold an invented number."
        facts.setdefault("scale", self.policy.scale)
        return self.note(name, treatment, correction, **facts)

    def declare(self, level: Level, batches: Sequence[Batch]) -> Mapping[str, Any]:
        shown = [self.names.index(name) for name in self.shown(level)]
        fields: dict[str, Any] = {"emptiness": self._declared_patterns(level, batches)}
        if len(shown) <= _MOST_DECLARED_COLUMNS and not self.policy.rotate:
            decimals = 1 + (self.first.headcount >= _PEOPLE_FOR_TWO_DECIMALS)
            correlation = self.model.correlation[np.ix_(shown, shown)].round(decimals) + 0.0
            fields["correlation"] = tuple(map(tuple, correlation.tolist()))
        return fields

    def table_notes(self) -> Iterator[str]:
        model = self.model
        if constant := [name for at, name in enumerate(self.names) if model.is_constant(at)]:
            yield f"Constant, nearly so or empty, and so released as one value: {listed(constant)}."
        if related := model.names[model.related].tolist():
            yield (
                f"There is an exact linear relation among {listed(related)}. "
                + (
                    "Copies keep it only roughly, and knowing it may help an attacker; consider "
                    "leaving out the column that is derived."
                    if model.ranked
                    else "The noise obeys it, so copies show it too."
                )
            )
        if len(model.rotated) and (unrotated := np.delete(model.names, model.rotated).tolist()):
            yield f"Not rotated, because of empty cells: {listed(unrotated)}."
        if not model.ranked and (heavy := self._heavy_tailed):
            yield (
                f"Large values of {listed(heavy)} stand out above linear noise; "
                'scale = "rank" hides them.'
            )

    def batch_notes(self, batch: Batch) -> Iterator[str]:
        beyond = [name for name in self.names if _is_beyond(batch, self.first, name)]
        if beyond and self.model.ranked:
            yield (
                f"New values of {listed(beyond)} lie outside the range of the first rows, and "
                "are released as values inside it."
            )

    @cached_property
    def model(self) -> NumericModel:
        return NumericModel(**self.first.arrays("numeric"))

    def model_at(self, level: Level) -> NumericModel:
        return self.model

    def values(self, truth: pa.Table) -> list[Doubles]:
        """Each column's true numbers within its bounds, with NaN for an empty cell."""
        columns = [np.asarray(truth[name].to_numpy(), np.float64) for name in self.names]
        bounds = (self.policy.columns[name].bounds for name in self.names)
        return [c.clip(*ends) if ends else c for c, ends in zip(columns, bounds, strict=True)]

    @cached_property
    def _steadiest(self) -> Ints:
        return self.first.array("steadiest")

    def _noise(self, batch: Batch, kind: str, level: float, rng: np.random.Generator) -> Noise:
        if draws := self.person_draws(batch):
            return self._noise_by_person(batch, draws, kind, level)
        return self.model.draw(level, batch.drawn(kind), len(batch), rng)

    def _noise_by_person(self, batch: Batch, draws: PersonDraws, kind: str, level: float) -> Noise:
        """A cell's noise depends only on its person, its value, and the values of the steadier
        columns that it is correlated with. The Cholesky factor is what keeps the others out.
        """
        order, values = self._steadiest.tolist(), self.values(batch.truth)
        correlation = self.model.correlation[np.ix_(order, order)]
        blocks = connected_components(correlation != 0, directed=False)[1].tolist()
        seeds: dict[int, Seeds] = {}
        white = np.empty((len(order), len(batch)), np.float32)
        for place, (at, block) in enumerate(zip(order, blocks, strict=True)):
            seeds[block] = draws.seeds(f"{kind} {at}", values[at], seeds.get(block))
            white[place] = draws.brownian(seeds[block], level)
        root = np.linalg.cholesky(correlation + 1e-12 * len(order) * np.eye(len(order)))
        noise: Noise = (root[np.argsort(order)] @ white).astype(np.float32).T
        return noise

    def _with_invented(self, batch: Batch, scores: Scores, rng: np.random.Generator) -> Scores:
        model, values = self.model, np.array(self.values(batch.truth))
        if not model.ranked:
            units = np.where(model.deviations > 0, model.deviations, 1)[:, None]
            scores = ((values - model.means[:, None]) / units).astype(np.float32)
        noise = self._noise(batch, "invented", 1.0, rng)
        emptiness.invent(scores, np.isnan(values), model.correlation, noise)
        return scores

    def _empty(self, batch: Batch) -> dict[int, Bools]:
        """Of the columns that have any, the cells that are truly empty."""
        columns = enumerate(batch.truth[name] for name in self.names)
        return {at: cells.is_null().to_numpy() for at, cells in columns if cells.null_count}

    def _pattern_groups(self, batch: Batch) -> list[ColumnGroup]:
        return unpack_groups(batch.arrays("patterns")) if "patterns" in batch.parts else []

    def _new_patterns(
        self, batch: Batch, rate: float, rng: np.random.Generator
    ) -> replacement.State:
        groups, empty = self._pattern_groups(batch), self._empty(batch)

        def codes(at: int) -> Ints:
            return emptiness.pattern_codes(groups[at], empty, len(batch))

        return self.replacements(batch, ("emptiness", rate), list(map(len, groups)), codes, rng)

    def _shown_empty(self, batch: Batch, level: Level) -> dict[int, Bools]:
        true, rate = self._empty(batch), emptiness.rate_of(level)
        shown = dict(true)
        if rate and (groups := self._pattern_groups(batch)):
            for each, state in zip(groups, batch.draws["emptiness", rate], strict=True):
                codes = replacement.apply(emptiness.pattern_codes(each, true, len(batch)), state)
                shown |= zip(each.columns, each.combinations.astype(bool)[:, codes], strict=True)
        return shown

    def _declared_patterns(self, level: Level, batches: Sequence[Batch]) -> tuple[Replacement, ...]:
        """Where batches differ in their patterns, the chances are averaged over all rows."""
        rate, in_copy, rows = emptiness.rate_of(level), self.shown(level), sum(map(len, batches))
        found: dict[tuple[str, ...], list[tuple[tuple[str | None, ...], float]]] = defaultdict(list)
        for batch in batches if rate else ():
            for each in self._pattern_groups(batch):
                places = [n for n, at in enumerate(each.columns) if self.names[at] in in_copy]
                if places and len(each) > 1:
                    words = np.where(each.combinations[places], "empty", "filled").T.tolist()
                    found[tuple(self.names[each.columns[n]] for n in places)] += [
                        (tuple(pattern), len(batch) / rows / len(each)) for pattern in words
                    ]
        return tuple(Replacement.of(names, rate, chances) for names, chances in found.items())

    @cached_property
    def _heavy_tailed(self) -> list[str]:
        model = self.model
        columns = zip(
            self.names, self.values(self.first.truth), model.means, model.deviations, strict=True
        )
        return [
            name
            for name, values, mean, deviation in columns
            if deviation
            and np.nanmean(np.square(np.square((values - mean) / deviation))) > _HEAVY_TAILS
        ]


def _steadiest_first(values: Sequence[Doubles], people: Ints) -> Ints:
    """The columns in order of how few different values each person has."""

    def pairs(column: Doubles) -> int:
        codes = np.unique(column, return_inverse=True)[1]
        return len(group(joint_keys((people, codes), len(codes)))[1])

    return np.argsort(list(map(pairs, values)), kind="stable")


def _is_beyond(batch: Batch, first: Batch, name: str) -> bool:
    (low, high), (floor, ceiling) = (extremes(column_array(b.truth, name)) for b in (batch, first))
    return low is not None and floor is not None and (low < floor or high > ceiling)
