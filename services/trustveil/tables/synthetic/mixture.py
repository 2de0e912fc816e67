"""A model of whole rows, fitted to noisy marginals: an equal mixture of product distributions.

Within a component the columns are independent, so the chance of any combination of groups is a
mean of products, and its gradient is cheap. The fit minimises the squared error of each count over
its variance. Each component's logits are shared ones plus a deviation that is pulled towards zero,
so columns are related only as far as the counts demand. In an ordered column the deviation is a
sum of slow cosines, which lets coarse groups in the marginals inform the fine ones.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from trustveil.tables.resolution import Doubles
from trustveil.tables.synthetic.facts import Axis, Marginal
from trustveil.tables.synthetic.pairs import membership, ordered_values
from trustveil.tables.synthetic.steps import Domain

Singles: TypeAlias = NDArray[np.float32]
COMPONENTS = 100
_ITERATIONS = 300
_RATE = 0.15
_PULL = 0.25
_COSINES = 6
_SMOOTHING = 2.0
_BEND = 0.1
"""Much sharper bends in a log density are taken to be real, like a heap at 40 hours a week."""
_START = 0.3


def fit(
    domains: Mapping[str, Domain],
    marginals: Sequence[Marginal],
    rows: float,
    rng: np.random.Generator,
) -> dict[str, Singles]:
    """For each column, the chance of each of its domain's groups (rows) in each component."""
    starts = np.cumsum([0, *(len(domain.axis) for domain in domains.values())])
    columns = np.repeat(np.arange(len(domains)), np.diff(starts))
    by_column = sparse.csr_array(
        (np.ones(len(columns), np.float32), (columns, np.arange(len(columns))))
    )
    errors = _Errors.of(domains, marginals, rows)
    basis = sparse.csr_array(
        sparse.block_diag([_basis(d) for d in domains.values()]), dtype=np.float32
    )
    bends = sparse.csr_array(
        sparse.block_diag([_bends(d) for d in domains.values()]), dtype=np.float32
    )
    sizes = np.concatenate([domain.sizes for domain in domains.values()])
    possible = (sizes > 0).astype(np.float32)[:, None]
    log_widths = np.log(np.concatenate([_widths(d) for d in domains.values()])).astype(np.float32)

    shared = _Adam(np.log(sizes.clip(min=1) / rows).astype(np.float32))
    deviations = _Adam(_START * rng.standard_normal((basis.shape[-1], COMPONENTS), np.float32))
    basis_back, bends_back = basis.T.tocsr(), bends.T.tocsr()

    def chances() -> Singles:
        weights = possible * np.exp(
            (shared.value[:, None] + basis @ deviations.value).clip(-40, 40)
        )
        result: Singles = weights / (by_column @ weights)[columns]
        return result

    for iteration in range(_ITERATIONS):
        current = chances()
        gradient = errors.gradient(current) * current
        gradient -= current * (by_column @ gradient)[columns]
        bend = bends @ (shared.value - log_widths)
        roughness = bends_back @ (_SMOOTHING * bend / (_BEND**2 + bend**2))
        rate = _RATE * min(1, 2.5 * (1 - iteration / _ITERATIONS))
        shared.step(gradient.sum(axis=1) + roughness, rate / 3)
        deviations.step(basis_back @ gradient + _PULL * deviations.value, rate)
    fitted = chances()
    return {name: fitted[a:b] for name, (a, b) in zip(domains, pairwise(starts), strict=True)}


@dataclass(frozen=True, eq=False)
class _Errors:
    """The counted cells, each a pair of sets of groups. A column by itself is paired with "any"."""

    sets: "sparse.csr_array[np.float32]"
    first: NDArray[np.intp]
    second: NDArray[np.intp]
    shares: Singles
    precisions: Singles
    cells: "sparse.csr_array[np.float32]"
    """A matrix with an entry for each cell, in their order, to be filled with their errors."""

    @classmethod
    def of(
        cls, domains: Mapping[str, Domain], marginals: Sequence[Marginal], rows: float
    ) -> "_Errors":
        sets = _Sets(domains)
        parts = []
        for marginal in marginals:
            numbers = [sets.numbers(axis) for axis in marginal.axes]
            first, second = np.meshgrid(*[*numbers, np.zeros(1, int)][:2], indexing="ij")
            counts = np.array(marginal.counts, float)
            usable = ~np.isnan(counts) & (first.ravel() >= 0) & (second.ravel() >= 0)
            precision = np.full(len(counts), rows**2 / marginal.variance)
            parts.append(
                np.stack([first.ravel(), second.ravel(), counts / rows, precision])[:, usable]
            )
        first, second, shares, precisions = np.concatenate(parts, axis=1)
        # A cell that several steps counted is averaged by their precisions.
        size = sets.count
        keys, cell = np.unique((first * size + second).astype(np.intp), return_inverse=True)
        pooled = np.bincount(cell, precisions)
        shares = np.bincount(cell, precisions * shares) / pooled
        first, second = np.divmod(keys, size)
        cells = sparse.csr_array((np.ones(len(keys), np.float32), (first, second)), (size, size))
        return cls(
            sets.matrix(),
            first,
            second,
            shares.astype(np.float32),
            pooled.astype(np.float32),
            cells,
        )

    def gradient(self, chances: Singles) -> Singles:
        """Of half the sum of squared errors, each over its variance."""
        of_sets = self.sets @ chances
        modelled = np.einsum("ck,ck->c", of_sets[self.first], of_sets[self.second]) / COMPONENTS
        self.cells.data[:] = self.precisions * (modelled - self.shares) / COMPONENTS
        result: Singles = self.sets.T @ (self.cells @ of_sets + self.cells.T @ of_sets)
        return result


class _Sets:
    """Numbers each distinct set of a domain's groups that a marginal counts. Set 0 is any row."""

    def __init__(self, domains: Mapping[str, Domain]) -> None:
        self._domains = domains
        ends = np.cumsum([len(domain.axis) for domain in domains.values()])
        self._ends = dict(zip(domains, ends.tolist(), strict=True))
        self._members: list[tuple[NDArray[np.intp], Doubles]] = []
        self._numbers: dict[tuple[str, bytes], int] = {}
        self._of_axis: dict[Axis, NDArray[np.intp]] = {}
        name, domain = next(iter(domains.items()))
        self._number(name, np.ones(len(domain.axis)))

    @property
    def count(self) -> int:
        return len(self._members)

    def numbers(self, axis: Axis) -> NDArray[np.intp]:
        """The set of each of the axis's groups, or -1 if the model has no row in it."""
        if axis not in self._of_axis:
            domain = self._domains.get(axis.column)
            table = membership(domain, axis) if domain else None
            if domain is None or table is None:
                return np.full(len(axis), -1)
            table *= np.array(domain.sizes) > 0
            numbers = [self._number(axis.column, row) if row.any() else -1 for row in table]
            self._of_axis[axis] = np.array(numbers)
        return self._of_axis[axis]

    def matrix(self) -> "sparse.csr_array[np.float32]":
        groups, shares = (np.concatenate(part) for part in zip(*self._members, strict=True))
        starts = np.cumsum([0, *(len(members) for members, _ in self._members)])
        shape = self.count, max(self._ends.values())
        return sparse.csr_array((shares.astype(np.float32), groups, starts), shape)

    def _number(self, column: str, shares: Doubles) -> int:
        number = self._numbers.setdefault((column, shares.tobytes()), self.count)
        if number == self.count:
            members = np.flatnonzero(shares)
            self._members.append((members + self._ends[column] - len(shares), shares[members]))
        return number


class _Adam:
    """Kingma and Ba's optimiser, for one array."""

    def __init__(self, value: Singles) -> None:
        self.value, self._steps = value, 0
        self._mean, self._square = np.zeros_like(value), np.zeros_like(value)

    def step(self, gradient: Singles, rate: float) -> None:
        self._steps += 1
        self._mean += 0.1 * (gradient - self._mean)
        self._square += 0.02 * (gradient * gradient - self._square)
        rate *= (1 - 0.98**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        self.value -= rate * self._mean / (np.sqrt(self._square) + 1e-8)


def _order(domain: Domain) -> NDArray[np.intp] | None:
    """The groups of numbers or dates from the lowest to the highest; None for unordered values."""
    if domain.axis.edges:
        return np.arange(1, len(domain.axis) - 1)
    numbers = ordered_values(domain)
    return None if numbers is None else np.argsort(numbers) + 1


def _basis(domain: Domain) -> Doubles:
    """The directions in which a component's logits may leave the shared ones."""
    sizes, own = np.array(domain.sizes), np.eye(len(domain.axis))
    if (order := _order(domain)) is None:
        return own[:, sizes > 0]
    shares = sizes[order] / sizes[order].sum()
    waves = np.arange(1, _COSINES + 1)
    cosines = np.zeros((len(sizes), _COSINES))
    cosines[order] = 1.5 * np.cos(np.pi * np.outer(np.cumsum(shares) - shares / 2, waves)) / waves
    apart = sizes > 0
    apart[order] = shares > 0.15
    # Emptiness follows other columns far more sharply than values do.
    own[0, 0] = 3
    return np.hstack([cosines, own[:, apart]])


def _bends(domain: Domain) -> Doubles:
    """The second differences along an ordered column."""
    order = _order(domain)
    own = np.eye(len(domain.axis))
    return own[:0] if order is None else np.diff(own[order], 2, axis=0)


def _widths(domain: Domain) -> Doubles:
    widths = np.ones(len(domain.axis))
    if domain.axis.edges:
        widths[1:-1] = np.diff(domain.axis.edges)
    return widths
