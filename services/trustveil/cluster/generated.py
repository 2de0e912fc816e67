"""Made-up ratings and a made-up table, for the demo and for tests. No real person is in them."""

import itertools

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Scale
from trustveil.formats.catalogue import Items
from trustveil.formats.ratings import Ratings

_MOODS = ("Silent", "Golden", "Last", "Hidden", "Burning", "Distant", "Frozen", "Paper")
_THINGS = ("Harbour", "Orchard", "Signal", "Winter", "Garden", "Voyage", "Lantern", "Comet")
_PARTS = ("", " II", " III", " Returns")
_TASTES = 4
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
public = { noise = 1.0, k = 50, replace = 0.5 }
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
    return ratings, Items(ids, titles, popularity / popularity.max())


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
