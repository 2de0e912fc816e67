"""The trust paper's Optimal Privacy Set, by its heuristic and by trying every combination.

Settings are compared on a validation part. The few that are named in the end are then scored on a
test part that the search never saw, since the best of many validation errors flatters itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, product

import numpy as np

from trustveil.arrays.parallel import on_all_cores
from trustveil.arrays.rows import Rows, Scale
from trustveil.common.progress import Progress, no_progress
from trustveil.common.validation import Preset
from trustveil.errors import InvalidInput
from trustveil.lab.audit import Audit, Leakage, audit, leakage
from trustveil.lab.splits import Split, random_split, sample_users
from trustveil.lab.trials import GAUSSIAN, UNIFORM, paper_disguise, paper_trust, run_trial
from trustveil.lab.tune.epsilon import EpsilonOutcome, choose_epsilon, sweep_epsilon
from trustveil.privacy.disguise import DisguiseSettings
from trustveil.recommend.rows.trust import TrustSettings
from trustveil.recommend.settings import Settings

MOST_USERS = 3000
MOST_RATINGS = 120_000
"""Beyond these, the disguises are compared on a sample of the users."""
TOLERANCE = 0.01
"""The share by which error may grow and still be what the paper calls consistent accuracy."""

_TEST_SHARE = 0.2
_FINAL_DRAWS = 3


@dataclass(frozen=True)
class Space:
    """The values that are tried: first with the paper's preset, then with the standard one."""

    betas: Sequence[float] = (0.5, 1, 2, 4)
    deltas: Sequence[float] = (1, 2, 3, 4)
    fills: Sequence[float] = (0, 0.5, 1, 2)
    trustees: Sequence[int] = (3, 5, 20, 50)
    ts: Sequence[int] = (0, 100)
    standard_betas: Sequence[float] = (0.25, 0.5, 0.75, 1, 1.5, 2, 3)
    standard_fills: Sequence[float] = (0.5, 1, 2)
    standard_trustees: Sequence[int] = (20, 50, 100, 200)
    epsilons: Sequence[float] = (0.5, 1, 2, 4, 8, 16)

    def paper_lists(self) -> list[TrustSettings]:
        return [paper_trust(n, t) for n, t in product(self.trustees, self.ts)]


FULL = Space()


@dataclass(frozen=True)
class Point:
    preset: Preset
    disguise: DisguiseSettings
    trust: TrustSettings
    leakage: Leakage
    mae: float
    """On the validation part."""

    @property
    def privacy(self) -> float:
        return self.leakage.privacy


@dataclass(frozen=True)
class SearchStep:
    """One step of the heuristic: what it compared, and what it kept."""

    points: list[Point]
    kept: Point


@dataclass(frozen=True)
class Finalist:
    point: Point
    test_mae: float
    item_mean_mae: float


@dataclass(frozen=True)
class Tuning:
    users: int
    ratings: int
    scale: Scale
    sampled_users: int
    least_privacy: float | None
    points: list[Point]
    steps: list[SearchStep]
    finalists: dict[str, Finalist]
    audit: Audit
    """Of the chosen settings."""
    budgets: list[EpsilonOutcome]
    epsilon: float


def tune(
    rows: Rows,
    scale: Scale,
    rng: np.random.Generator,
    least_privacy: float | None = None,
    progress: Progress = no_progress,
    space: Space = FULL,
) -> Tuning:
    sample = sample_users(rows, MOST_USERS, MOST_RATINGS, rng)
    final = random_split(sample, scale, _TEST_SHARE, rng)
    search = _Search(random_split(final.train, scale, _TEST_SHARE, rng), final.train, rng)
    points = search.everything(space, progress)
    chosen = choose(points, least_privacy)
    steps = search.heuristic(space, progress)
    named = {
        "chosen": chosen,
        "most_accurate": _most_accurate(points),
        "standard": search.measure("standard", DisguiseSettings(), [TrustSettings()])[0],
        "heuristic": steps[-1].kept,
        "paper_optimum": search.measure("paper", paper_disguise(), [paper_trust(3, 100)])[0],
    }
    finalists: dict[str, Finalist] = {}
    for name, point in named.items():
        progress("testing the finalists", len(finalists), len(named))
        outcome = run_trial(final, point.disguise, [point.trust], rng, _FINAL_DRAWS)
        finalists[name] = Finalist(point, outcome.maes[0], outcome.item_mean)
    budgets = sweep_epsilon(
        random_split(rows, scale, _TEST_SHARE, rng), space.epsilons, rng, progress
    )
    return Tuning(
        users=len(rows),
        ratings=len(rows.items),
        scale=scale,
        sampled_users=len(sample),
        least_privacy=least_privacy,
        points=points,
        steps=steps,
        finalists=finalists,
        audit=audit(sample, scale, chosen.disguise, rng, progress),
        budgets=budgets,
        epsilon=choose_epsilon(budgets, Settings().model.epsilon),
    )


def pareto_front(points: Sequence[Point]) -> list[Point]:
    """The points that no other beats in both error and privacy, from the most accurate up."""
    front: list[Point] = []
    for point in sorted(points, key=lambda point: (point.mae, -point.privacy)):
        if not front or point.privacy > front[-1].privacy:
            front.append(point)
    return front


def choose(points: Sequence[Point], least_privacy: float | None) -> Point:
    """The most accurate point that is private enough.

    Unless told a score, that means the standard disguise or a stronger one: the score rests on two
    attacks only, and a weaker disguise can match it by chance.
    """
    usual = DisguiseSettings()

    def is_private_enough(point: Point) -> bool:
        if least_privacy is not None:
            return point.privacy >= least_privacy
        given = point.disguise
        return point.preset == "standard" and given.beta >= usual.beta and given.fill >= usual.fill

    allowed = list(filter(is_private_enough, points))
    if not allowed:
        best = max(point.privacy for point in points)
        raise InvalidInput(f"no settings reach that privacy; the most is {best:.3f} (--privacy)")
    return _most_accurate(allowed)


@dataclass(frozen=True)
class _Search:
    split: Split
    exposed: Rows
    """The ratings that the attacks are run on."""
    rng: np.random.Generator

    def measure(
        self, preset: Preset, disguise: DisguiseSettings, trusts: Sequence[TrustSettings]
    ) -> list[Point]:
        leaked = leakage(self.exposed, self.split.scale, disguise, self.rng)
        maes = run_trial(self.split, disguise, trusts, self.rng).maes
        return [
            Point(preset, disguise, trust, leaked, mae)
            for trust, mae in zip(trusts, maes, strict=True)
        ]

    def everything(self, space: Space, progress: Progress) -> list[Point]:
        lists = space.paper_lists()
        longer = [
            TrustSettings(trustees=n, t=t) for n, t in product(space.standard_trustees, space.ts)
        ]
        plan: list[tuple[Preset, DisguiseSettings, list[TrustSettings]]] = [
            ("paper", paper_disguise(beta=beta, delta=delta, fill=fill), lists)
            for beta, delta, fill in product(space.betas, space.deltas, space.fills)
        ]
        plan += [
            ("standard", DisguiseSettings(beta=beta, fill=fill), longer)
            for beta, fill in product(space.standard_betas, space.standard_fills)
        ]
        # A generator for each trial, so that the result does not depend on which runs first.
        generators, begun = self.rng.spawn(len(plan)), count()

        def measure(trial: int) -> list[Point]:
            progress("trying every combination", next(begun), len(plan))
            return replace(self, rng=generators[trial]).measure(*plan[trial])

        return list(chain.from_iterable(on_all_cores(measure, range(len(plan)))))

    def heuristic(self, space: Space, progress: Progress) -> list[SearchStep]:
        """Section 4.3 of the paper: fix the noise, then the trust settings, then the decoys."""
        stage = "following the paper's heuristic"
        lists = space.paper_lists()
        progress(stage, 0, 3)
        # The paper's search space starts at beta = 1.
        noises = [{"beta": beta, **GAUSSIAN} for beta in space.betas if beta >= 1]
        noises += [{"delta": delta, **UNIFORM} for delta in space.deltas]
        first = [
            point
            for noise in noises
            for point in self.measure("paper", paper_disguise(fill=0, **noise), lists[:1])
        ]
        beta, delta = (
            _most_accurate([point for point in first if point.disguise.theta == theta]).disguise
            for theta in (GAUSSIAN["theta"], UNIFORM["theta"])
        )
        noise = {"beta": beta.beta, "delta": delta.delta}
        progress(stage, 1, 3)
        second = self.measure("paper", paper_disguise(fill=0, **noise), lists)
        best = _most_accurate(second)
        progress(stage, 2, 3)
        third = [best] + [
            self.measure("paper", paper_disguise(fill=fill, **noise), [best.trust])[0]
            for fill in space.fills
            if fill
        ]
        consistent = [point for point in third if point.mae <= best.mae * (1 + TOLERANCE)]
        kept = next(point for point in second if point.trust == lists[0])
        return [
            SearchStep([*first, kept], kept),
            SearchStep(second, best),
            SearchStep(third, max(consistent, key=lambda point: point.disguise.fill)),
        ]


def _most_accurate(points: Sequence[Point]) -> Point:
    return min(points, key=lambda point: point.mae)
