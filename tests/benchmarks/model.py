"""The masked sums, through six real peers.

As a suite of `make benchmark` it gives the figures that have a target, and what a training takes.
`python -m tests.benchmarks.model [accuracy] [year]` prints the tables of
docs/reference/figures/model.md.
"""

import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.benchmarks.harness import Result, peak_megabytes, seconds
from tests.support.clusters import Cluster
from tests.support.model_accuracy import DATA_SETS, TARGETS, measure
from tests.support.sums import train_at
from tests.support.year import Year
from trustveil.arrays.interactions import Interactions
from trustveil.formats.ratings import read_ratings
from trustveil.privacy.discrete_gaussian import discrete_gaussian
from trustveil.privacy.randomness import secure_generator

RECOMMENDERS_ONLY = {"owner": False, "dashboard": False}


def run(data, scratch):
    yield from training_costs(data, scratch)
    for name, (mae, lift) in TARGETS.items():
        got = measure(name, data, scratch)
        yield Result(f"{name}, `model`: MAE", got.mae, "", target=f"at most {mae}")
        yield Result(f"{name}, `model`: nDCG@10", got.lift, "x popularity", target=f"{lift}x")


def training_costs(data, scratch):
    took = seconds(lambda: discrete_gaussian(2**54, 10_000_000, secure_generator()))
    yield Result("10 million exact draws of noise", took)
    events = Interactions.of(read_ratings(data / DATA_SETS["MovieLens 1M"]))
    for share in ("sums", "pairs"):
        with closing(
            Cluster.create(scratch / share, events, share=share, **RECOMMENDERS_ONLY)
        ) as cluster:
            cluster.up()
            work = f"MovieLens 1M as events, the network's part with `{share}`"
            yield Result(work, seconds(lambda cluster=cluster: train_at(cluster, "peer-1")))
            yield Result(f"{work}: the trainer's peak", peak_megabytes(cluster.pid("peer-1")), "MB")


def accuracy_table(data, scratch):
    print("| Data | MAE | Own mean | Item mean | Tail MAE | Tail own mean | nDCG@10 | Tail share |")
    print("|---" * 8 + "|")
    for name in DATA_SETS:
        got = measure(name, data, scratch)
        errors = (got.mae, got.own_mae, got.item_mae, got.tail_mae, got.own_tail_mae)
        cells = [*(f"{error:.3f}" for error in errors), f"{got.lift:.2f}x", f"{got.tail_share:.1%}"]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def year_table(data, scratch):
    ratings = read_ratings(data / DATA_SETS["MovieLens 1M"])
    year = Year(ratings)
    plan = {"items": year.first_items(), "scale": ratings.scale, **RECOMMENDERS_ONLY}
    print("| Month | Users | Items | In the training | MAE | Own mean | Most epsilon spent |")
    print("|---" * 7 + "|")
    with closing(Cluster.create(scratch / "year", **plan)) as cluster:
        for m in year.run(cluster.up(), days_at_once=10):
            print(
                f"| {m.number} | {m.users:,} | {m.items:,} | {m.joined:,} | {m.mae:.3f} "
                f"| {m.own_mean_mae:.3f} | {m.most_spent:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    tables = {"accuracy": accuracy_table, "year": year_table}
    for part in sys.argv[1:] or tables:
        with tempfile.TemporaryDirectory() as folder:
            tables[part](Path(os.environ["TRUSTVEIL_DATA"]), Path(folder))
