"""Made-up ratings, events and a table, for the demo and for tests. No real person is in them."""

import itertools

import numpy as np
import pyarrow as pa

from trustveil.arrays.interactions import Interactions
from trustveil.arrays.rows import Scale
from trustveil.formats.catalogue import Items
from trustveil.formats.ratings import Ratings

_MOODS = ("Silent", "Golden", "Last", "Hidden", "Burning", "Distant", "Frozen", "Paper")
_THINGS = ("Harbour", "Orchard", "Signal", "Winter", "Garden", "Voyage", "Lantern", "Comet")
_PARTS = ("", " II", " III", " Returns")
_TASTES = 4
_GENRES = (
    "Comedy",
    "Drama",
    "Thriller",
    "Romance",
    "Documentary",
    "Horror",
    "Animation",
    "Western",
)
"""One for each end of each taste."""
_FIRST_DAY = 1_704_067_200
_YEAR = 365 * 86_400
_REGIONS = ("North", "East", "South", "West", "Centre")
_JOBS = ("clerk", "driver", "engineer", "farmer", "nurse", "teacher")
_PLANS = ("basic", "family", "premium")

TABLE_POLICY = """\
[columns]
member = { role = "identifier" }
age = { role = "quasi" }
region = { role = "quasi" }
job = { role = "quasi" }
income = { role = "numeric" }
spending = { role = "numeric" }
plan = { role = "category" }

[levels]
auditor = { noise = 0.25, k = 5, replace = 0.1 }
partner = { noise = 0.5, k = 10, replace = 0.25 }
vendor = { noise = 1.0, k = 50, replace = 0.5 }
"""


def generate_ratings(users: int = 1200, items: int = 200, seed: int = 0) -> tuple[Ratings, Items]:
    """Users choose popular items that suit their taste, and rate them by quality and taste.

    The popularity is the generator's own parameter, so publishing it reveals no rating.
    """
    rng = np.random.default_rng(seed)
    popularity = 1 / (5 + rng.permutation(items))
    traits = rng.normal(size=(items, _TASTES))
    quality = rng.normal(0, 0.45, items)
    sizes = np.clip(rng.lognormal(3.3, 0.4, users).astype(int), 8, items // 2)
    chosen, values = [], []
    for size in sizes:
        liking = traits @ rng.normal(size=_TASTES) / np.sqrt(_TASTES)
        appeal = np.log(popularity) + liking + rng.gumbel(size=items)
        picks = np.argpartition(-appeal, size)[:size]
        stars = rng.normal(3.1, 0.35) + quality[picks] + 0.6 * liking[picks]
        chosen.append(picks)
        values.append(np.clip(np.rint(stars + rng.normal(0, 0.5, size)), 1, 5))
    ids = [f"film-{number:03}" for number in range(1, items + 1)]
    ratings = Ratings(
        users=[f"user-{number}" for number in range(1, users + 1)],
        items=ids,
        user_index=np.repeat(np.arange(users, dtype=np.int32), sizes),
        item_index=np.concatenate(chosen).astype(np.int32),
        values=np.concatenate(values).astype(np.float32),
        scale=Scale(1.0, 5.0),
    )
    names = [f"The {mood} {thing}{part}" for mood in _MOODS for thing in _THINGS for part in _PARTS]
    titles = list(itertools.islice(itertools.cycle(rng.permutation(names).tolist()), items))
    leanings = np.hstack((traits, -traits))
    genres = [
        tuple(_GENRES[at] for at in np.flatnonzero(row >= min(row.max(), 1))) for row in leanings
    ]
    decades: list[tuple[str, ...]] = [
        (f"{decade}s",) for decade in rng.choice(range(1970, 2030, 10), items)
    ]
    attributes = {"genres": genres, "decade": decades}
    return ratings, Items(ids, titles, popularity / popularity.max(), attributes)


def generate_events(
    users: int = 1200, items: int = 200, seed: int = 0
) -> tuple[Interactions, Items]:
    """A year of a film shop: users view what they choose, and buy what they would rate well."""
    ratings, listed = generate_ratings(users, items, seed)
    rng = np.random.default_rng([seed, 1])
    viewed = _FIRST_DAY + rng.integers(_YEAR, size=len(ratings))
    bought = ratings.values >= 3
    views = Interactions.of(
        ratings,
        kinds=["view"],
        counts=rng.geometric(0.6, len(ratings)).astype(np.float32),
        times=viewed,
    )
    purchases = Interactions.of(ratings, kinds=["purchase"], times=viewed + 600).take(bought)
    return Interactions.concatenated([views, purchases]), listed


def generate_table(rows: int = 3000, seed: int = 0) -> pa.Table:
    """The columns that TABLE_POLICY names."""
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 80, rows)
    job = rng.integers(len(_JOBS), size=rows)
    income = np.exp(rng.normal(10 + 0.008 * age + 0.08 * job, 0.35))
    plan = np.digitize(np.log(income) + rng.normal(0, 0.3, rows), [10.5, 11])
    return pa.table(
        {
            "member": [f"M{number:07}" for number in range(1, rows + 1)],
            "age": age,
            "region": rng.choice(_REGIONS, rows),
            "job": np.array(_JOBS)[job],
            "income": np.round(income, -2).astype(np.int64),
            "spending": np.round(income * rng.uniform(0.3, 0.7, rows), -1).astype(np.int64),
            "plan": np.array(_PLANS)[plan],
        }
    )
