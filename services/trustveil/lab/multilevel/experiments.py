"""Makes the copies in each way, attacks them, and trains a classifier on each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trustveil.common.progress import Progress
from trustveil.lab.multilevel.data import Data
from trustveil.lab.multilevel.decision_tree import classify
from trustveil.privacy import nested_noise
from trustveil.tables.audit.fitting import Folds
from trustveil.tables.audit.numbers import Numbers, doubles, linear_errors, reconstruct
from trustveil.tables.cells import eligible_rows
from trustveil.tables.levels import Level
from trustveil.tables.policy import Policy
from trustveil.tables.release import prepare
from trustveil.tables.resolution import Doubles

LEVELS = tuple(step / 10 for step in range(1, 11))
"""The paper releases ten copies, and does not give their noise."""
PROMISES = tuple(level / (1 + level) for level in LEVELS)
MIDDLE = 4
METRICS = ("precision", "recall", "f1", "accuracy")
TRAININGS = 30
ATTACKS = 5
TREE_DEPTH = 5
TESTED_SHARE = 0.3


class Method(StrEnum):
    SEQUENTIAL = "sequential"
    ON_DEMAND = "on_demand"
    INDEPENDENT = "independent"
    RANK = "rank"


PAPERS = (Method.SEQUENTIAL, Method.ON_DEMAND)
LINEAR = (*PAPERS, Method.INDEPENDENT)
USEFUL = (*PAPERS, Method.RANK)


@dataclass(frozen=True)
class Results:
    """Every array has one entry for each repeat, and within it one for each level or copy."""

    covariance: dict[Method, Doubles]
    """Of each level's noise with the middle level's, in units of the data's variance."""
    best_first: dict[Method, Doubles]
    """The linear attacker's error as copies are added, starting with the least noisy."""
    best_last: dict[Method, Doubles]
    aware: dict[Method, Doubles]
    """The error on each column of an attacker who knows the distributions, given one copy."""
    scores: dict[Method, Doubles]
    """Each of `METRICS`."""
    true_scores: Doubles
    """The same for a classifier trained on the true rows, so with no levels."""


def means(found: Mapping[Method, Doubles]) -> dict[Method, Doubles]:
    return {method: repeats.mean(axis=0) for method, repeats in found.items()}


class _Owner:
    def __init__(self, data: Data, rng: np.random.Generator) -> None:
        # Users' column names could clash with the label's, so columns go by their positions.
        self._names = [str(at) for at in range(len(data.names))]
        table = pa.table([*data.values.T, data.labels], [*self._names, "label"])
        roles = dict.fromkeys(self._names, "numeric") | {"label": "keep"}
        policy = Policy.parse({"columns": roles}, "policy")
        self._release = prepare(eligible_rows(table, policy, is_first_batch=True), policy, {}, rng)
        self._rng = rng
        shuffled = self._release.truth()
        self.values = doubles(shuffled, self._names).T
        self.labels: NDArray[np.bool_] = shuffled["label"].to_numpy()
        self._root = nested_noise.covariance_root(np.atleast_2d(np.cov(self.values.T)))

    def copies(self, method: Method) -> list[Doubles]:
        """A fresh copy at each of `LEVELS`. On demand, they are asked for in a random order."""
        rng, shape = self._rng, self.values.shape
        if method == Method.RANK:
            release = self._release.undrawn()
            return [doubles(release.copy(Level(noise=s), rng), self._names).T for s in LEVELS]
        if method == Method.SEQUENTIAL:
            noises = nested_noise.sequential(LEVELS, shape, rng)
        else:
            drawn: dict[float, nested_noise.Noise] = {}
            for level in rng.permutation(LEVELS).tolist():
                given = drawn if method == Method.ON_DEMAND else {}
                drawn[level] = nested_noise.on_demand(level, given, shape, rng)
            noises = [drawn[level] for level in LEVELS]
        return [self.values + noise @ self._root for noise in noises]


def run(data: Data, rng: np.random.Generator, progress: Progress) -> Results:
    owner = _Owner(data, rng)
    attacks, trainings = [], []
    for done in range(ATTACKS):
        progress("attacking the copies", done, ATTACKS)
        attacks.append(_attack(owner, rng))
    for done in range(TRAININGS):
        progress("training classifiers", done, TRAININGS)
        trainings.append(_train(owner, rng))
    covariance, best_first, best_last, aware = map(_stacked, zip(*attacks, strict=True))
    scores, true_scores = zip(*trainings, strict=True)
    return Results(
        covariance, best_first, best_last, aware, _stacked(scores), np.array(true_scores)
    )


def _stacked(repeats: Sequence[dict[Method, Doubles]]) -> dict[Method, Doubles]:
    return {method: np.array([each[method] for each in repeats]) for method in repeats[0]}


def _attack(owner: _Owner, rng: np.random.Generator) -> list[dict[Method, Doubles]]:
    folds = Folds.sample(len(owner.values), len(owner.values), None, rng)
    truth = Numbers.of(owner.values[folds.rows].T)

    def piling_up(copies: Sequence[Numbers]) -> Doubles:
        held = (copies[: count + 1] for count in range(len(copies)))
        return np.array([linear_errors(truth, some, folds).mean() for some in held])

    covariance, best_first, best_last = {}, {}, {}
    aware: dict[Method, Doubles] = {}
    for method in Method:
        copies = owner.copies(method)
        seen = [Numbers.of(copy[folds.rows].T) for copy in copies]
        if method in LINEAR:
            noises = (np.array(copies) - owner.values) / owner.values.std(axis=0)
            covariance[method] = (noises * noises[MIDDLE]).mean(axis=(1, 2))
            best_first[method], best_last[method] = piling_up(seen), piling_up(seen[::-1])
        if method in (Method.ON_DEMAND, Method.RANK):
            aware[method] = np.array([reconstruct(truth, [copy], folds).aware for copy in seen])
    return [covariance, best_first, best_last, aware]


def _train(owner: _Owner, rng: np.random.Generator) -> tuple[dict[Method, Doubles], Doubles]:
    """Every method gets the same split, so that their difference is that of the noise alone."""
    tested = rng.permutation(len(owner.labels)) < TESTED_SHARE * len(owner.labels)

    def scores(copy: Doubles) -> Doubles:
        said = classify(copy[~tested], owner.labels[~tested], owner.values[tested], TREE_DEPTH)
        return metrics(said, owner.labels[tested])

    found = {method: np.array([scores(copy) for copy in owner.copies(method)]) for method in USEFUL}
    return found, scores(owner.values)


def metrics(said: NDArray[np.bool_], true: NDArray[np.bool_]) -> Doubles:
    """`METRICS` by the paper's formulas; one with nothing to divide by is 0."""
    hits, claimed, relevant = np.sum(said & true), said.sum(), true.sum()
    shares = np.array([hits, hits, 2 * hits]) / np.maximum(
        [claimed, relevant, claimed + relevant], 1
    )
    return np.append(shares, np.mean(said == true))
