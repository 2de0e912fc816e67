"""MovieLens 1M through six peers and two groups, beside LensKit."""

import os
import statistics
from contextlib import closing
from dataclasses import replace

import numpy as np

from tests.benchmarks.harness import Result, peak_megabytes, seconds
from tests.support.clusters import Cluster, cli
from tests.support.environments import run_peer
from tests.support.files import save_ratings
from trustveil.formats.catalogue import Items
from trustveil.formats.ratings import read_ratings

PEERS = {"model": "mf", "neighbours": "knn", "trust": "knn"}
NAMES = {"mf": "LensKit biased MF", "knn": "LensKit user-kNN"}


def run(data, scratch):
    yield Result("`trustveil --help`", min(seconds(lambda: cli("--help")) for _ in range(5)))
    train, test = split(read_ratings(data / "ml-1m/ratings.dat.gz"))
    files = [
        save_ratings(train, scratch / "train.parquet"),
        save_ratings(test, scratch / "test.parquet"),
    ]
    lenskit = {algorithm: fastest_lenskit(algorithm, files) for algorithm in NAMES}
    measured = {}
    for engine, algorithm in PEERS.items():
        ours = measured[engine] = measure(scratch / engine, engine, train, test)
        for key, work, unit in (
            ("seconds", "train, predict the test set, top-10 for all", "s"),
            ("one_ms", "one top-10 from the Python client, median", "ms"),
            ("megabytes", "the largest peer's peak memory", "MB"),
            ("mae", "MAE of those predictions", "stars"),
        ):
            theirs = lenskit[algorithm][key]
            yield Result(f"`{engine}`: {work}", ours[key], unit, NAMES[algorithm], theirs)
    large = measure(scratch / "large", "model", repeated(train, 10), repeated(test, 10))
    for key, unit in (("seconds", "s"), ("megabytes", "MB")):
        work = "`model`: ten times the users and ratings"
        yield Result(work, large[key], unit, "once", measured["model"][key])


def fastest_lenskit(algorithm, files):
    runs = [
        run_peer("lenskit", ["lenskit"], "run_lenskit.py", algorithm, *files, jobs)
        for jobs in {1, os.cpu_count()}
    ]
    return min(runs, key=lambda figures: figures["seconds"])


def measure(root, engine, train, test):
    share = "sums" if engine == "model" else "rows"
    # The default engine's ratings arrive late and wait for `train`, so no fit escapes the clock.
    first, catalogue = (
        (None, Items(train.items, None, None)) if engine == "model" else (train, None)
    )
    plan = {"share": share, "settings": {"home": {"batch_users": len(train.users) + 1}}}
    created = Cluster.create(
        root, first, catalogue, train.scale, owner=False, dashboard=False, **plan
    )
    with closing(created) as cluster:
        client, answers = cluster.up().client, []
        if first is None:
            client.import_ratings(train)
        total = seconds(
            lambda: (
                client.train(engine),
                answers.append(client.predict(test, engine)),
                answers.append(client.recommend_all(10, engine)),
            )
        )
        assert not any(answer.provenance.missing for answer in answers)
        single = [seconds(lambda u=u: client.recommend(u, 10, engine)) for u in train.users[:300]]
        return {
            "seconds": total,
            "one_ms": statistics.median(single) * 1000,
            "megabytes": max(peak_megabytes(cluster.pid(p)) for p in client.session.router.peers),
            "mae": np.abs(answers[0].table["prediction"].to_numpy() - test.values).mean(),
        }


def split(ratings):
    held_out = np.random.default_rng(0).random(len(ratings)) < 0.2
    return [
        replace(
            ratings,
            user_index=ratings.user_index[part],
            item_index=ratings.item_index[part],
            values=ratings.values[part],
        )
        for part in (~held_out, held_out)
    ]


def repeated(ratings, times):
    """Every user again under new ids."""
    users = len(ratings.users)
    return replace(
        ratings,
        users=[f"{copy}-{user}" for copy in range(times) for user in ratings.users],
        user_index=np.concatenate([ratings.user_index + copy * users for copy in range(times)]),
        item_index=np.tile(ratings.item_index, times),
        values=np.tile(ratings.values, times),
    )
