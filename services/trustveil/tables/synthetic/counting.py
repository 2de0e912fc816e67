"""One step's counting of true rows: each column by itself, and then pairs of columns.

A person has at most `cap` rows and a row is in one group, so a person moves a histogram by at most
`cap`. Every choice made here rests on the policy or on counts that already have their noise.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from trustveil.tables.policy import PREFIX, Column, ColumnRole
from trustveil.tables.resolution import Doubles
from trustveil.tables.synthetic import pairs, ranges
from trustveil.tables.synthetic.budget import Budget, Counts, deviation, rho_for
from trustveil.tables.synthetic.columns import FORMS, CodedColumn, Groups, texts_of
from trustveil.tables.synthetic.facts import Axis, Marginal
from trustveil.tables.synthetic.grid import EPSILONS, THRESHOLD_DELTA
from trustveil.tables.synthetic.ranges import Histogram
from trustveil.tables.synthetic.steps import Domain, Form

_TEXT = Form("text")
_FEWEST_HOLDERS = 10
"""However little noise there is, a value is not listed for fewer people than about this."""
_AMPLE_SIGNAL = 3000
"""Rows for each deviation of the noise, which is enough to find a column that is mostly empty."""
_MOST_FOUND = 500
_MOST_ZOOMS = 4
_ROWS_FOR_SCORES = 50_000


@dataclass
class StepCounter:
    columns: Mapping[str, CodedColumn]
    rows: int
    """A noisy count."""
    rows_variance: float
    cap: int
    budget: Budget
    marginals: list[Marginal] = field(default_factory=list)

    def domain(
        self, name: str, column: Column, earlier: Domain | None, rho: float
    ) -> Domain | None:
        """Count one column for at most `rho`. None if the noise hides all its filled cells."""
        form = _TEXT
        if not lists_values(column):
            form_rho = min(rho / 8, rho_for(self.cap, self.rows / _AMPLE_SIGNAL))
            found = self._form(name, column, form_rho) or (earlier.form if earlier else None)
            if found is None:
                return None
            form, rho = found, rho - form_rho
        if form != _TEXT:
            return self._ranges(name, form, column, rho)
        known = earlier.axis.values if earlier else ()
        return self._values(name, {*texts_of(column.values), *known}, bool(column.values), rho)

    def relations(self, domains: Mapping[str, Domain]) -> None:
        """Spend all that is left on pairs of columns: on all of them, or the most dependent."""
        candidates = list(combinations(domains, 2))
        signal = self.rows / deviation(self.cap, self.budget.left)
        count = pairs.affordable(signal, len(domains))
        if not count:
            return
        axes = {
            name: pairs.coarse_axis(domain, signal / math.sqrt(count), count)
            for name, domain in domains.items()
        }
        groups = {n: self.columns[n].groups(axis).astype(np.uint8) for n, axis in axes.items()}
        if count < len(candidates):
            scores = self._dependence(candidates, domains, axes, groups)
            candidates = pairs.strongest(candidates, scores, count)
        # Noise in proportion to the cube root of the cells gives the least total error.
        shares = np.array([(len(axes[a]) - 1) * (len(axes[b]) - 1) for a, b in candidates]) ** (
            2 / 3
        )
        for (a, b), rho in zip(candidates, self.budget.left * shares / shares.sum(), strict=True):
            exact = _crossed(groups[a], groups[b], len(axes[a]), len(axes[b]))
            self._record((axes[a], axes[b]), exact, rho)

    def _form(self, name: str, column: Column, rho: float) -> Form | None:
        counts, variance = self.budget.noised(self.columns[name].form_counts(), self.cap, rho)
        clear = {
            form: count
            for form, count in zip(FORMS, counts.tolist(), strict=True)
            if count > 3.5 * math.sqrt(variance)
            and (form.kind == "number" or column.role.reads != "number")
            and (form != _TEXT or not column.bounds)
        }
        if not clear:
            return None
        commonest = max(clear, key=clear.__getitem__)
        if commonest == _TEXT:
            return _TEXT
        # Some numbers end in zeros and some times fall at midnight, so take the finest form.
        return [
            form
            for form, count in clear.items()
            if (form.kind == "number") == (commonest.kind == "number")
            and count > clear[commonest] / 20
        ][-1]

    def _ranges(self, name: str, form: Form, column: Column, rho: float) -> Domain | None:
        def counted(edges: Doubles, rho: float) -> tuple[Histogram, float]:
            axis = Axis(name, edges=tuple((edges / form.ticks).tolist()), clamped=True)
            counts, variance = self._record((axis,), self.columns[name].counts(axis), rho)
            return Histogram(edges, counts[1:-1].astype(float), math.sqrt(variance)), counts[0]

        part = min(rho / 3, rho_for(self.cap, self.rows / _AMPLE_SIGNAL))
        if column.bounds:
            bounds = CodedColumn.of_texts(texts_of(column.bounds)).numbers() * form.ticks
            low, high = math.ceil(round(bounds[0], 3)), math.floor(round(bounds[1], 3))
            first, _ = counted(ranges.split(float(low), max(high, low) + 1.0, 8), part)
        else:
            first, _ = counted(ranges.magnitudes(), part)
        histogram = first.trimmed() if column.bounds else first.located()
        if histogram is None:
            return None
        rho -= part
        for _ in range(_MOST_ZOOMS):
            part = min(rho / 4, rho_for(self.cap, self.rows / _AMPLE_SIGNAL))
            if (edges := histogram.zoomed(deviation(self.cap, part))) is None:
                break
            histogram, rho = counted(edges, part)[0].trimmed(faint=0.25), rho - part
        last, empty = counted(histogram.refined(deviation(self.cap, rho)), rho)
        total, histogram = histogram.counts.sum(), last.trimmed(faint=0.5, stretch=7)
        if histogram.counts.sum() < 0.8 * total:
            # Every range is faint, so the strict test has cut into the body of the numbers.
            histogram = last.trimmed(faint=0.2)
        axis = Axis(name, edges=tuple((histogram.edges / form.ticks).tolist()), clamped=True)
        sizes = (_beyond_noise(empty, last.deviation), *histogram.counts.clip(min=1).tolist(), 0)
        return Domain(form, axis, sizes)

    def _values(self, name: str, known: set[str], is_declared: bool, rho: float) -> Domain | None:
        """Count the `known` values, and list any other whose noisy count passes a threshold."""
        listed = sorted(known)
        unlisted, unlisted_counts = self.columns[name].unlisted(listed)
        exact = self.columns[name].counts(Axis(name, tuple(listed)))[:-1]
        counts, variance = self.budget.noised(np.append(exact, unlisted_counts), self.cap, rho)
        noise, others = math.sqrt(variance), counts[len(exact) :]
        passed = np.flatnonzero(others >= threshold(noise, self.cap, len(self.columns)))
        found = sorted(zip(others[passed].tolist(), unlisted.take(passed).to_pylist(), strict=True))
        sizes = dict(zip(listed, counts[1 : len(exact)].tolist(), strict=True))
        sizes |= {str(value): count for count, value in found[-_MOST_FOUND:]}
        if not sizes:
            return None
        axis, empty = Axis(name, tuple(sorted(sizes))), int(counts[0])
        named = [sizes[value] for value in axis.values]
        self.marginals.append(Marginal((axis,), (empty, *named, None), variance))
        rest: float = self.rows - empty - sum(named)
        doubt = math.sqrt(variance * (len(axis) - 1) + self.rows_variance)
        rest = _beyond_noise(rest, doubt * (1 if is_declared else 0.6))
        return Domain(_TEXT, axis, (_beyond_noise(empty, noise), *(max(n, 1) for n in named), rest))

    def _dependence(
        self,
        candidates: Sequence[tuple[str, str]],
        domains: Mapping[str, Domain],
        axes: Mapping[str, Axis],
        groups: Mapping[str, Groups],
    ) -> Counts:
        """For each pair, the noisy distance of its counts from those of independent columns.

        The counts of independent columns come from noisy figures, so a row moves each score by 1.
        """
        rate = min(_ROWS_FOR_SCORES / self.rows, 1)
        sampled = np.flatnonzero(self.budget.rng.random(len(groups[candidates[0][0]])) < rate)
        some = {name: column[sampled] for name, column in groups.items()}
        shares = {name: pairs.shares(domains[name], axis) for name, axis in axes.items()}
        scores = []
        for a, b in candidates:
            expected = np.rint(rate * self.rows * np.outer(shares[a], shares[b])).astype(np.int64)
            exact = _crossed(some[a], some[b], len(axes[a]), len(axes[b]))
            scores.append(np.abs(exact - expected.ravel()).sum())
        sensitivity = self.cap * math.sqrt(len(scores))
        return self.budget.noised(scores, sensitivity, self.budget.left / 5)[0]

    def _record(self, axes: tuple[Axis, ...], exact: Counts, rho: float) -> tuple[Counts, float]:
        counts, variance = self.budget.noised(exact, self.cap, rho)
        self.marginals.append(Marginal(axes, tuple(counts.tolist()), variance))
        return counts, variance


def lists_values(column: Column) -> bool:
    """Whether the policy says that the column holds labels, even where they look like numbers."""
    return column.role == ColumnRole.CATEGORY or bool(column.values) or column.hierarchy == PREFIX


def threshold(noise: float, cap: int, columns: int) -> float:
    """A count that no value of one person reaches, in any column or step, but by a tiny chance.

    The tail of a discrete Gaussian from m on is at most that of a continuous one from m - 1 on.
    """
    chance = THRESHOLD_DELTA / (len(EPSILONS) * columns * cap)
    return max(cap + 1 - noise * float(ndtri(chance)), _FEWEST_HOLDERS * cap)


def _crossed(first: Groups, second: Groups, height: int, width: int) -> Counts:
    return np.bincount(
        first.astype(np.uint16) * np.uint16(width) + second, minlength=height * width
    )


def _beyond_noise(count: float, noise: float) -> float:
    return count if count > 3 * noise else 0
