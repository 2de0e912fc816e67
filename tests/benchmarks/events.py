"""Events through real peers, beside implicit's ALS: MovieLens 1M on six peers, and one large peer.

`python -m tests.benchmarks.events movielens` (or `large`) runs one part.
"""

import os
import statistics
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from tests.benchmarks.harness import Result, middle_of_three, peak_megabytes, seconds
from tests.benchmarks.joining import als
from tests.support.clusters import Cluster
from tests.support.event_sets import event_set, plain, random_split
from trustveil.arrays.interactions import Interactions
from trustveil.formats.catalogue import Items
from trustveil.lab import metrics
from trustveil.recommend.events import profiles_of

_ALS = "implicit's ALS"
_SERVICES = {"owner": False, "dashboard": False}


def run(data, scratch):
    yield from middle_of_three(movielens, data, scratch)
    yield from large(data, scratch)


def movielens(data, scratch):
    events, items = event_set(data, "ML-1M")
    split = random_split(plain(events))
    rows = split.train.history
    train = Interactions(events.users, events.items, rows.row_of_cell, rows.items)
    theirs, their_lists = als(rows, scratch)
    # The events arrive in a running cluster just before the clock starts, so no fit is done early.
    settings = {"home": {"batch_users": len(events.users) + 1}}
    with closing(
        Cluster.create(scratch / "ml", None, items, settings=settings, **_SERVICES)
    ) as cluster:
        client, answers = cluster.up().client, []
        client.import_events(train)
        work = _cpu_meter(client)
        took = seconds(lambda: (client.train(), answers.append(client.recommend_all(10))))
        job = "ML-1M as events: train, top-10 for all"
        yield Result(job, took, "s", _ALS, theirs["seconds"], "as fast")
        yield Result(job, work(), "s of the services' CPU")
        lists = _lists_of(answers[0], events)
        tested = np.flatnonzero(split.test.sizes)
        ours, als_ndcg = (
            metrics.ndcg_of_each(each[tested], split.test.take(tested)).mean()
            for each in (lists, their_lists)
        )
        yield Result("nDCG@10 of those lists", ours, "", _ALS, als_ndcg, "better")
        yield Result("one top-10 from the client, median", _one_list(client, events.users), "ms")
        peak = max(peak_megabytes(cluster.pid(peer)) for peer in client.session.router.peers)
        yield Result("the largest peer's peak memory", peak, "MB", target="400 MB")


def large(data, scratch):
    """200,000 users, 100,000 items and 10M events on one peer, after a tenth of each."""
    tenth = {}
    for users in (20_000, 200_000):
        events, items = generated_shop(users, users // 2)
        plan = {"peers": 1, "groups": 1, "candidates": 1, **_SERVICES}
        settings = {"home": {"batch_users": users + 1}}
        root = scratch / str(users)
        with closing(Cluster.create(root, None, items, settings=settings, **plan)) as cluster:
            client = cluster.up().client
            figures = {
                ("import", "s"): seconds(partial(client.import_events, events)),
                ("train", "s"): seconds(partial(client.train, network=False)),
                ("one top-10, median", "ms"): _one_list(client, events.users),
                ("forget a user", "s"): seconds(partial(client.forget, events.users[0])),
                ("peak memory", "MB"): peak_megabytes(cluster.pid("peer-1")),
            }
        for (work, unit), figure in figures.items():
            label = f"one peer, {len(events):,} events: {work}"
            yield Result(label, figure, unit, "a tenth", tenth.get(work))
            tenth[work] = figure
    theirs, _ = als(profiles_of(events).history, scratch)
    yield Result("the same: train", tenth["train"], "s", _ALS, theirs["train_seconds"])
    yield Result("the same: memory", tenth["peak memory"], "MB", _ALS, theirs["megabytes"], "3 GB")


def generated_shop(users, items, events_a_user=50):
    """Half of a user's events are in one department and half anywhere, both with a long tail."""
    rng, departments = np.random.default_rng(0), 200
    activity = rng.lognormal(0, 0.8, users)
    user_index = np.repeat(
        np.arange(users), rng.multinomial(users * events_a_user, activity / activity.sum())
    )

    def ranks(count):
        return (10 * ((count / 10 + 1) ** rng.random(len(user_index)) - 1)).astype(np.int64)

    own = ranks(items // departments) * departments + user_index % departments
    item_index = np.where(rng.random(len(own)) < 0.5, own, ranks(items)).astype(np.int32)
    ids, words = [f"item-{item}" for item in range(items)], rng.zipf(1.3, (items, 4)) % 30_000
    titles = [" ".join(f"w{word}" for word in own) for own in words.tolist()]
    attributes = {"department": [(f"d{item % departments}",) for item in range(items)]}
    names = [f"user-{user}" for user in range(users)]
    events = Interactions(names, ids, user_index.astype(np.int32), item_index)
    return events.take(slice(None)), Items(ids, titles, None, attributes)


def _one_list(client, users):
    asked = np.random.default_rng(0).choice(users, 300).tolist()
    return 1000 * statistics.median(seconds(partial(client.recommend, user)) for user in asked)


def _cpu_meter(client):
    processes = [psutil.Process(service["pid"]) for service in client.status()]

    def total():
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    before = total()
    return lambda: total() - before


def _lists_of(answers, events):
    users, items = (
        {name: at for at, name in enumerate(ids)} for ids in (events.users, events.items)
    )
    lists = np.full((len(users), 10), -1)
    for row in answers:
        lists[users[row["user"]], row["rank"] - 1] = items[row["item"]]
    return lists


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        part = {"movielens": movielens, "large": large}[sys.argv[1]]
        for result in part(Path(os.environ["TRUSTVEIL_DATA"]), Path(folder)):
            print(result.line(), flush=True)
