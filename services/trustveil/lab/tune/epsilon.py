"""What each privacy budget costs the network's model in accuracy, before any learning at home."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from trustveil.common.progress import Progress
from trustveil.lab import baselines, metrics
from trustveil.lab.runs import model
from trustveil.lab.splits import Split
from trustveil.privacy.accounting import epsilon_of
from trustveil.recommend.answers import Recommender
from trustveil.recommend.model import ModelSettings
from trustveil.recommend.model.fallback import Fallback
from trustveil.recommend.settings import Settings

MAE_TOLERANCE = 0.005
NDCG_TOLERANCE = 0.02
"""The shares by which a smaller epsilon may do worse than the usual one, and still be chosen."""

_DRAWS = 3


@dataclass(frozen=True)
class EpsilonOutcome:
    epsilon: float
    mae: float
    ndcg: float
    membership_auc: float
    """The best that any attack can do at telling whether one user took part."""
    item_mean_mae: float
    popularity_ndcg: float
    lifetime_epsilon: float
    """Over all the trainings that one user may take part in."""
    trained: bool
    """False if there were too few users for this much noise, so that the fallback was scored."""


def sweep_epsilon(
    split: Split, epsilons: Sequence[float], rng: np.random.Generator, progress: Progress
) -> list[EpsilonOutcome]:
    liked = metrics.liked_from(split.scale)

    def score(recommender: Recommender) -> tuple[float, float]:
        ranked = metrics.ranking(recommender, split.train, split.test, liked)
        return metrics.mae(recommender, split), ranked.ndcg

    plain = score(baselines.item_mean(split.train, split.scale))
    budgets: list[EpsilonOutcome] = []
    for epsilon in epsilons:
        progress("trying each epsilon", len(budgets), len(epsilons))
        settings = Settings(model=ModelSettings(epsilon=epsilon))
        models = [model.fit(split.train, split.scale, settings, rng) for _ in range(_DRAWS)]
        mae, ndcg = np.mean([score(each) for each in models], axis=0).tolist()
        trained = not any(isinstance(each, Fallback) for each in models)
        mu_squared = settings.model.lifetime_mu_squared
        # The AUC between two unit Gaussians that are mu apart.
        auc = NormalDist().cdf((mu_squared / 2) ** 0.5)
        lifetime = epsilon_of(mu_squared, settings.model.delta)
        budgets.append(EpsilonOutcome(epsilon, mae, ndcg, auc, *plain, lifetime, trained))
    return budgets


def choose_epsilon(budgets: Sequence[EpsilonOutcome], usual: float) -> float:
    """The smallest epsilon that does about as well as the usual one; never a larger one."""
    allowed = [budget for budget in budgets if budget.epsilon <= usual]
    mark = max(allowed, key=lambda budget: budget.epsilon)
    # The fallback scores the same at every epsilon, which is no reason to lower it.
    as_good = (
        budget.epsilon
        for budget in allowed
        if budget.trained
        and budget.mae <= mark.mae * (1 + MAE_TOLERANCE)
        and not budget.ndcg < mark.ndcg * (1 - NDCG_TOLERANCE)
    )
    return min(as_good, default=mark.epsilon)
