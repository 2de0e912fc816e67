"""The masked sums in one process: the same sums and noise variance as a network, without masks."""

from collections.abc import Callable

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows, Scale
from trustveil.lab.runs import PEERS
from trustveil.privacy.clipping import UNIT
from trustveil.privacy.masking import share_variance, total_deviation
from trustveil.privacy.pair_counts import count_pairs
from trustveil.recommend.answers import Profiles, Recommender
from trustveil.recommend.model import training
from trustveil.recommend.model.fallback import Fallback
from trustveil.recommend.model.item_model import ItemModel
from trustveil.recommend.model.pairs import PairCounts, items_to_count
from trustveil.recommend.model.queries import ItemQuery, among_items, clipped_sum, on_unit_scale
from trustveil.recommend.model.totals import Totals
from trustveil.recommend.settings import Settings

_NOISELESS_MU_SQUARED = 1e6


def fit(
    train: Rows, scale: Scale, settings: Settings, rng: np.random.Generator, private: bool = True
) -> Recommender:
    """The network's model of these ratings by itself, with nothing learned at home."""
    users = Profiles(np.arange(len(train)), train)
    model = network_model(users, scale, settings, rng, private=private)
    return model or Fallback(scale, "there are too few users for a training at this epsilon")


def network_model(
    users: Profiles,
    scale: Scale,
    settings: Settings,
    rng: np.random.Generator,
    members: int = PEERS,
    private: bool = True,
) -> ItemModel | None:
    """The model after one training, or None if the head count finds too few users."""
    try:
        totals = noised_totals(users, scale, settings, rng, members, private)
    except training.TooFewUsers:
        return None
    return ItemModel.from_totals(totals, scale)


def noised_totals(
    users: Profiles,
    scale: Scale,
    settings: Settings,
    rng: np.random.Generator,
    members: int = PEERS,
    private: bool = True,
    earlier: Totals | None = None,
) -> Totals:
    users, clip_norms = on_unit_scale(users, scale), np.ones(len(users.slots))

    def run(query: ItemQuery, mu_squared: float) -> tuple[Floats, float]:
        deviation = total_deviation(mu_squared, members)
        noise = rng.normal(0, deviation if private else 0, query.size)
        return clipped_sum(query, users, clip_norms) / UNIT + noise, deviation

    budget = settings.model.training_mu_squared if private else _NOISELESS_MU_SQUARED
    return training.train(earlier or Totals.nothing(users.ratings.item_count), budget, run)


def pair_counts(
    users: Profiles,
    member_of_user: Ints,
    model: ItemModel,
    settings: Settings,
    rng: np.random.Generator,
) -> Callable[[int], PairCounts]:
    """One sum of pair counts. The result gives what the member with a given number holds."""
    items = items_to_count(model, settings.model.pair_items)
    events, members = among_items(users.chosen, items), int(member_of_user.max()) + 1
    variance = share_variance(settings.model.pairs_mu_squared, members) / UNIT**2
    total = count_pairs(events)
    # The other members' noise is drawn as one, which no single member could tell from a sum.
    noise = rng.standard_normal(len(total), np.float32) * ((members - 1) * variance) ** 0.5

    def held_by(member: int) -> PairCounts:
        own = count_pairs(events.take(np.flatnonzero(member_of_user == member)))
        return PairCounts.from_total(items, (total - own) / UNIT + noise, (members - 1) * variance)

    return held_by
