"""Quasi columns, whose labels are ranges or sets that cover the true value.

The labels divide a column into parts, whose shares are estimated by one step of Turnbull's
self-consistency algorithm. Further steps would take the rows under a wide label to be like those
under narrow ones. But a class gets a wide label because it holds rare values, so the labels just
below it count almost alike there, however many rows each has. This gives each label a mean and a
variance. How other columns vary with this one inside a label cannot be seen, so it is taken to be
as it is between labels. None of this is exact, and `doubts` says how far it may be off, so that the
intervals can allow for it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trustveil.analysis.cells import (
    MOST_GROUPS,
    Coding,
    Labels,
    NoValidAnswer,
    are_quantities,
    groups_of,
    quantities,
)
from trustveil.analysis.moments import Block, Moments
from trustveil.errors import InvalidInput, LimitExceeded
from trustveil.tables.manifest_fields import ColumnNote
from trustveil.tables.resolution import Doubles

HIDDEN = "*"
_MOST_HIDDEN = 0.5
_MOST_CELLS = 25_000_000
_STEPS, _STEPS_TO_SETTLE = 1, 50
_TEMPERING_POWER = 0.15
"""The power of its share by which a label counts under the one above it."""
_DAY = 1 / 365.2425
_RANGE_DOUBT, _SET_DOUBT = 0.2, 0.6
"""How far a label's mean may be off, in its own deviations. Rare values are hidden more often."""
_END_DOUBT = 1.3
"""The same for the narrowest range at each end, which may reach past the values or hold a heap."""
_DRIFT_DOUBT = 0.5
"""How far all labels may be off together, as a share of the way to Turnbull's own estimate."""
_TAIL_DOUBT = 2
"""How far the mean of `*` may be off, in distances from the column's mean to its midrange. It holds
the outliers, and the more skewed the column, the further they may lie beyond every other label."""
_RELATION_DOUBT = 0.14
"""How far the correlation with another column inside a label may be from what is assumed."""


@dataclass(frozen=True, eq=False)
class _Parts:
    """The finest pieces that the labels tell apart."""

    covered: NDArray[np.bool_]
    """For each label, the parts under it."""
    sizes: Doubles
    """What a label's rows are spread by, where nothing tells its parts apart."""
    groups: tuple[str, ...]
    group_of: NDArray[np.intp]
    centres: Doubles | None
    variances: Doubles


class GeneralisedColumn:
    def __init__(self, note: ColumnNote, labels: Labels, as_groups: bool) -> None:
        self._codes = labels.codes
        texts = labels.texts
        parts = (_ranges if note.labels in ("ranges", "dates") else _sets)(note, labels)
        self.presence: Doubles = parts.covered.any(axis=1).astype(float)[labels.codes]
        counts = np.bincount(labels.codes, minlength=len(texts))
        is_hidden = np.array([text == HIDDEN for text in texts])
        shares = _shares_of_parts(parts, counts, _STEPS)
        chances = _normalised(parts.covered * shares * _tempering(parts, shares, is_hidden))
        if as_groups or parts.centres is None:
            if len(parts.groups) > MOST_GROUPS:
                raise NoValidAnswer(f"{note.name!r} has more than {MOST_GROUPS} groups")
            self.coding = Coding(note.name, parts.groups)
            values = np.eye(len(parts.groups))[parts.group_of]
            self._means = chances @ values
            self._variances = self._means * (1 - self._means)
        else:
            self.coding = Coding(note.name)
            values = parts.centres[:, None]
            self._means = chances @ values
            spread = (parts.centres - self._means) ** 2 + parts.variances
            self._variances = (chances * spread).sum(axis=1, keepdims=True)
            ends = chances[:, [0, -1]] * np.sqrt(parts.variances[[0, -1]])
            skew = (values.min() + values.max()) / 2 - np.average(self._means[:, 0], weights=counts)
            self._end_doubts = np.column_stack([_END_DOUBT * ends, _TAIL_DOUBT * skew * is_hidden])
        settled = parts.covered * _shares_of_parts(parts, counts, _STEPS_TO_SETTLE)
        self._drift = _DRIFT_DOUBT * (_normalised(settled) @ values - self._means)
        self.excess = np.zeros((len(self.coding), len(self.coding)))

    def block(self, weights: Doubles) -> Block:
        """Label means, stretched to make up for the variance that labels hide. Sets `excess`."""
        shares = self._shares(weights)
        mean = shares @ self._means
        centred = self._means - mean
        between = (centred.T * shares) @ centred
        if self.coding.groups is None:
            whole = between + shares @ self._variances
        else:
            whole = np.diag(mean) - np.outer(mean, mean)
        if np.trace(between) < (1 - _MOST_HIDDEN) * np.trace(whole):
            raise NoValidAnswer(
                f"the labels of {self.coding.column!r} hide "
                f"{1 - np.trace(between) / np.trace(whole):.0%} of its variance, which is too much "
                "to correct; a more trusted copy would hide less"
            )
        stretched = centred @ np.linalg.pinv(between, rtol=1e-9, hermitian=True) @ whole
        self.excess = (stretched.T * shares) @ stretched - whole
        shown = (mean + stretched)[self._codes]
        return Block((self.coding,), shown, self.presence, plausible=self._means[self._codes])

    def doubts(self, moments: Moments, count: int, rng: np.random.Generator) -> Iterator[Doubles]:
        """Random examples of the error that the two assumptions may leave in the total moments."""
        at, total = moments.places(self.coding.column), moments.total
        deviations = np.sqrt(
            (np.diag(total) / total[0, 0] - (total[0] / total[0, 0]) ** 2).clip(min=0)
        )
        sums = np.array(
            [
                np.bincount(self._codes, moments.weights * c, len(self._means))
                for c in moments.means.T
            ]
        ).T
        for _ in range(count):
            together = rng.choice([-1, 1]) * self._drift
            cross = (self._shifts(rng) + together).T @ sums
            own = np.diag(cross[:, 0]) if self.coding.groups else 2 * cross[:, at]
            relations = rng.standard_normal((len(self.coding), len(total))) * deviations
            relations *= np.sqrt(np.square(sums[:, 0]) @ self._variances)[:, None]
            if self.coding.groups:
                relations -= np.outer(
                    _normalised(np.abs(relations).sum(axis=1)), relations.sum(axis=0)
                )
            error = np.zeros(total.shape)
            error[at] = cross + _RELATION_DOUBT * relations
            error += error.T
            error[np.ix_(at, at)] = own
            yield error

    def _shifts(self, rng: np.random.Generator) -> Doubles:
        """For each label, a random error in its mean."""
        normals = rng.standard_normal(self._means.shape)
        if self.coding.groups is None:
            ends = self._end_doubts @ rng.standard_normal((3, 1))
            return np.asarray(_RANGE_DOUBT * np.sqrt(self._variances) * normals + ends)
        normals *= _SET_DOUBT * np.sqrt(self._means)
        return np.asarray(normals - self._means * normals.sum(axis=1, keepdims=True))

    def _shares(self, weights: Doubles) -> Doubles:
        return _normalised(np.bincount(self._codes, weights, len(self._means)))


def _normalised(values: NDArray[Any]) -> Doubles:
    """Each row adds up to one, unless it adds up to zero."""
    totals = values.sum(axis=-1, keepdims=True)
    return np.asarray(values / np.where(totals == 0, 1, totals))


def _shares_of_parts(parts: _Parts, counts: NDArray[np.intp], steps: int) -> Doubles:
    covered, shares = parts.covered.astype(float), parts.sizes
    for _ in range(steps):
        shares = shares * ((counts / (covered @ shares).clip(min=1e-300)) @ covered) + 1e-12
    return shares


def _tempering(parts: _Parts, shares: Doubles, is_hidden: NDArray[np.bool_]) -> Doubles:
    """For each label, factors on its parts' shares that even out the labels just below it."""
    covered, sizes = parts.covered, parts.covered.sum(axis=1)
    rank = np.argsort(np.lexsort((is_hidden, sizes)))
    # Labels nest, so those above one are the larger ones that hold any of its parts.
    above = covered[:, covered.argmax(axis=1)].T & (rank > rank[:, None])
    children = np.flatnonzero(above.any(axis=1) & (sizes > 0))
    parents = np.where(above[children], rank, len(rank)).argmin(axis=1)
    own = covered[children] @ shares
    tempered = own**_TEMPERING_POWER
    tempered *= np.bincount(parents, own)[parents] / np.bincount(parents, tempered)[parents]
    factors, (child, part) = np.ones(covered.shape), np.nonzero(covered[children])
    factors[parents[child], part] = (tempered / own)[child]
    return factors


def _sets(note: ColumnNote, labels: Labels) -> _Parts:
    """The parts are the narrowest labels that the copy shows, or all values if they are numbers."""
    shown = [text for text in labels.texts if text not in (None, HIDDEN) and text]
    _require_size(note, len(shown), len(shown))
    under = {text: frozenset((note.covers or {}).get(text) or [text]) for text in shown}
    if note.labels == "prefix":
        under = {a: frozenset(b for b in shown if b.startswith(a.rstrip(HIDDEN))) for a in shown}
    values = sorted(frozenset[str]().union(*under.values()))
    _require_size(note, len(shown), len(values))
    narrowest = groups_of(
        note.name, [a for a in shown if not any(under[b] < under[a] for b in shown)]
    )
    is_numeric = note.labels != "prefix" and are_quantities(values)
    group_of = {value: at for at, group in enumerate(narrowest) for value in under[group]}
    values = [value for value in values if value in group_of]
    if is_numeric:
        values = list(groups_of(note.name, values))
    covered = [
        [text == HIDDEN or (text is not None and value in under[text]) for value in values]
        for text in labels.texts
    ]
    return _Parts(
        np.array(covered),
        np.ones(len(values)),
        narrowest,
        np.array([group_of[value] for value in values]),
        quantities(values) if is_numeric else None,
        np.zeros(len(values)),
    )


def _ranges(note: ColumnNote, labels: Labels) -> _Parts:
    """The parts lie between the ends of all the ranges. A whole number n is taken as [n, n + 1)."""
    written = [_ends(text) for text in labels.texts]
    low, high = (quantities([ends[side] for ends in written]) for side in (0, 1))
    for text, ends, *numbers in zip(labels.texts, written, low, high, strict=True):
        if any(end is not None and np.isnan(n) for end, n in zip(ends, numbers, strict=True)):
            raise InvalidInput(f"{note.name!r} has the label {text!r}, which is not a range")
    finite = np.append(low, high)[~np.isnan(np.append(low, high))]
    _require_size(note, len(labels.texts), len(finite))
    tick = _DAY if note.labels == "dates" else 1
    if note.range_ends == "half-open" or (note.labels == "ranges" and (finite % 1).any()):
        tick = 1e-6 * (np.ptp(finite) or 1)
    # An open range at an end holds values up to a bound, and is about as wide as the narrowest.
    reach = min((high - low)[~np.isnan(high - low)], default=0)
    finite = np.concatenate([finite, (high - reach)[np.isnan(low)], (low + reach)[np.isnan(high)]])
    finite = finite[~np.isnan(finite)]
    low, high = np.nan_to_num(low, nan=finite.min()), np.nan_to_num(high, nan=finite.max())
    stop = np.where((note.range_ends == "half-open") & (high > low), high, high + tick)
    # Counting in ticks makes the end of one range equal to the start of the next.
    low, stop = (np.rint((ends - finite.min()) / tick) for ends in (low, stop))
    edges = np.unique(np.append(low, stop))
    is_filled = np.array([text is not None for text in labels.texts])
    covered = (low[:, None] <= edges[:-1]) & (edges[1:] <= stop[:, None]) & is_filled[:, None]

    counts = np.bincount(labels.codes) * is_filled
    ending = counts @ ((low[:, None] == edges) | (stop[:, None] == edges))
    straddling = counts @ ((low[:, None] < edges) & (edges < stop[:, None]))
    is_cut = ending > straddling
    is_cut[[0, -1]] = True
    group_of = np.cumsum(is_cut[:-1]) - 1
    firsts = {edge: ends[0] for edge, ends in zip(low, written, strict=True) if ends[0]}
    lasts = {edge: ends[1] for edge, ends in zip(stop, written, strict=True) if ends[1]}
    names = [
        _range_name(firsts.get(a), lasts.get(b))
        for a, b in zip(edges[is_cut][:-1], edges[is_cut][1:], strict=True)
    ]
    is_used = (
        np.bincount(group_of, counts @ (covered / covered.sum(axis=1, keepdims=True).clip(min=1)))
        >= 1
    )
    used = is_used[group_of]
    widths = np.diff(edges)[used]
    return _Parts(
        covered[:, used],
        widths,
        tuple(name for name, kept in zip(names, is_used, strict=True) if kept),
        (np.cumsum(is_used) - 1)[group_of[used]],
        finite.min() + tick * (edges[:-1][used] + (widths - 1) / 2),
        tick**2 * (widths**2 - 1) / 12,
    )


def _ends(label: str | None) -> tuple[str | None, str | None]:
    """None is an open end."""
    if label is None or label == HIDDEN:
        return None, None
    if open_ended := re.fullmatch(r"(.+) or (more|less)", label):
        return (open_ended[1], None) if open_ended[2] == "more" else (None, open_ended[1])
    low, _, high = label.partition(" to ")
    return low, high or low


def _range_name(low: str | None, high: str | None) -> str:
    if low and high:
        return low if low == high else f"{low} to {high}"
    return f"{low} or more" if low else f"{high} or less" if high else HIDDEN


def _require_size(note: ColumnNote, labels: int, parts: int) -> None:
    if not parts:
        raise NoValidAnswer(f"every cell of {note.name!r} is hidden or empty")
    if labels * parts > _MOST_CELLS:
        raise LimitExceeded(f"{note.name!r} has {labels:,} labels, which is too many to analyse")
