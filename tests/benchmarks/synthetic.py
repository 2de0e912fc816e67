"""Synthetic copies at epsilon 1: how near they are, and how fast, beside dpmm's MST.

AIM takes five minutes, so it is in a suite of its own, `synthetic_aim`.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

from tests.benchmarks.harness import Result
from tests.benchmarks.tables import release
from tests.support.environments import run_peer
from tests.support.synthetic import adult, copy_of, distance, nhanes

SEEDS = range(5)
ADULT_TARGETS = {2: "0.035; aim 0.025", 3: "0.080; aim 0.065"}


def run(data, scratch):
    yield from accuracy(data)
    yield from beside_dpmm("MST", "10x less", data, scratch)
    yield from million(data, scratch)


def accuracy(data):
    """Means over seeded copies. A resample of the true rows shows what chance alone gives."""
    rng = np.random.default_rng(0)
    for name, (table, columns), bins in (
        ("Adult, values declared", adult(data), None),
        ("NHANES adults, nothing declared", nhanes(data, "adults"), 5),
        ("NHANES whole, nothing declared", nhanes(data, "nhanes"), 5),
    ):
        made = [copy_of(table, columns, seed=seed) for seed in SEEDS]
        resample = table.take(rng.integers(len(table), size=len(table)))
        for ways in (2, 3):
            ours = np.mean([distance(table, each.table, ways, bins, 1000) for each in made])
            chance = distance(table, resample, ways, bins, 1000)
            target = "" if bins else ADULT_TARGETS[ways]
            yield Result(f"{name}: {ways}-way distance", ours, "", "a resample", chance, target)
        left_out = np.mean([len(each.facts.left_out) for each in made])
        yield Result(f"{name}: columns left out, of {len(columns)}", left_out, "")

        outcome = "Diabetes" if bins else "salary-class"
        order = rng.permutation(len(table))
        train, test = (table.take(rows) for rows in np.split(order, [len(table) * 4 // 5]))
        copies = [copy_of(train, columns, seed=seed).table for seed in SEEDS]
        ours = np.mean([auc(copy, test, outcome) for copy in copies])
        work = f"{name}: AUC for {outcome} on true rows, trained on the copy"
        yield Result(work, ours, "", "trained on true rows", auc(train, test, outcome))


def beside_dpmm(method, speed_target, data, scratch):
    table, columns = adult(data)
    pyarrow.csv.write_csv(table, source := scratch / "adult.csv")
    taken = release(scratch, source, {"columns": columns}, epsilon=1)["s"]
    out = scratch / "dpmm.csv"
    theirs = run_peer("dpmm", ["dpmm==0.1.9"], "run_dpmm.py", method, source, out)["seconds"]
    yield Result("Adult through an owner, CSV to CSV", taken, "s", method, theirs, speed_target)
    copies = [pyarrow.csv.read_csv(file) for file in (source.with_stem("copy"), out)]
    for ways, target in ADULT_TARGETS.items():
        ours, peer = (distance(table, copy, ways) for copy in copies)
        yield Result(f"that copy's {ways}-way distance", ours, "", method, peer, target)


def million(data, scratch):
    table, columns = nhanes(data, "nhanes")
    rows = np.random.default_rng(0).integers(len(table), size=1_000_000)
    pq.write_table(table.take(rows), source := scratch / "million.parquet")
    once = release(scratch, source, {"columns": columns}, epsilon=1)
    work = f"1M rows of NHANES's {len(columns)} columns through an owner, Parquet to Parquet"
    yield Result(work, once["s"])
    yield Result("the owner's peak memory", once["MB"], "MB")


def auc(train, test, outcome):
    """Of boosted trees. The age at diagnosis is left out, since it states the outcome."""
    train, test = (table.filter(table[outcome].is_valid()) for table in (train, test))
    names = [
        name
        for name in train.column_names
        if name not in (outcome, "DiabetesAge") and train[name].null_count < len(train)
    ]
    event = max(test[outcome].drop_null().unique().to_pylist())

    def arrays(table):
        columns = []
        for name in names:
            cells = table[name]
            if test[name].type == pa.string():
                cells = pc.index_in(cells, test[name].drop_null().unique())
            columns.append(np.asarray(cells.cast(pa.float64())))
        return np.column_stack(columns), np.asarray(table[outcome]) == event

    is_text = [test[name].type == pa.string() for name in names]
    model = HistGradientBoostingClassifier(categorical_features=is_text, random_state=0)
    features, truth = arrays(test)
    # Its threads spin, which is very slow beside any other work.
    with threadpool_limits(1):
        return roc_auc_score(truth, model.fit(*arrays(train)).predict_proba(features)[:, 1])
