"""Information lost to k-anonymity on public tables, beside Datafly and anjana."""

import numpy as np
import pyarrow.csv

from tests.benchmarks.harness import Result
from tests.support.ladders import (
    ADULT_QUASI,
    adult_files,
    adult_release,
    adult_table,
    ladder_of,
    loss_by_grids,
    run_anjana,
    semicolon_rows,
)
from trustveil.tables.findings import level_figures
from trustveil.tables.levels import Level

KS = (5, 10, 50)
DEMANDS = {"by default": {}, "l = 2": {"l": 2}, "l = 2 and t = 0.3": {"l": 2, "t": 0.3}}
UNIT = "of all detail"


def run(data, scratch):
    adult = adult_table(data).select(ADULT_QUASI)
    grids = {name: semicolon_rows(file) for name, file in adult_files(data).items()}
    unnamed = pyarrow.csv.ReadOptions(autogenerate_column_names=True)
    census = pyarrow.csv.read_csv(data / "adult/adult.data", unnamed)
    shiller = pyarrow.csv.read_csv(data / "shiller/data.csv")
    transplants = pyarrow.csv.read_csv(data / "heart-transplant/jasa.csv")
    for name, table, files in (
        ("Adult, ARX's hierarchies", adult, grids),
        ("Adult, built hierarchies", adult, None),
        ("Adult, five numbers and two texts", census.select([0, 2, 4, 7, 9, 10, 12]), None),
        ("Shiller, the date and three numbers", shiller.select([0, 1, 4, 5]), None),
        ("Heart transplants, three dates and a flag", transplants.select([0, 1, 2, 5]), None),
    ):
        ladders = ladder_of(table, files), ladder_of(table, files, method="datafly")
        for k in KS:
            ours, datafly = (ladder.generalised(k).loss() for ladder in ladders)
            yield Result(f"{name}, k = {k}", ours, UNIT, "Datafly", datafly)

    release, rng = adult_release(data), np.random.default_rng(0)
    for name, demand in DEMANDS.items():
        fresh = release.undrawn()
        for k in KS:
            fresh.draw(level := Level(k=k, **demand), rng)
            loss = level_figures(fresh, name, level).loss
            yield Result(f"Adult, salary as a category, {name}, k = {k}", loss, UNIT)

    ladder = ladder_of(adult, grids)
    pyarrow.csv.write_csv(adult, source := scratch / "adult.csv")
    for k in KS:
        run_anjana(data, source, out := scratch / "anjana.csv", k)
        copy = pyarrow.csv.read_csv(out).to_pydict()
        kept = len(copy["age"]) / len(adult)
        theirs = kept * loss_by_grids(copy, grids) + 1 - kept
        ours = ladder.generalised(k).loss()
        yield Result(f"Adult, ARX's hierarchies, k = {k}", ours, UNIT, "anjana", theirs)
