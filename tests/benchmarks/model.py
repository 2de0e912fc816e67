"""The accuracy of engine `model`: `python -m tests.benchmarks.model`, with TRUSTVEIL_DATA set."""

import os
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from tests.support.clusters import Cluster
from tests.support.model_accuracy import DATA_SETS, measure
from tests.support.year import Year
from trustveil.formats.ratings import read_ratings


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
    plan = {"items": year.first_items(), "scale": ratings.scale, "owner": False, "dashboard": False}
    print("\n| Month | Users | Items | In the training | MAE | Own mean | Most spent |")
    print("|---" * 7 + "|")
    with closing(Cluster.create(scratch / "year", **plan)) as cluster:
        for m in year.run(cluster.up()):
            print(
                f"| {m.number} | {m.users:,} | {m.items:,} | {m.joined:,} | {m.mae:.3f} "
                f"| {m.own_mean_mae:.3f} | {m.most_spent:.2f} |",
                flush=True,
            )
        counts = np.bincount([each.trainings for each in year.standings(cluster.client)])
    print(f"\nUsers by their number of trainings, from 0: {counts.tolist()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for table in (accuracy_table, year_table):
            table(Path(os.environ["TRUSTVEIL_DATA"]), Path(folder))
