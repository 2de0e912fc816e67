"""Information lost to k-anonymity on public tables, beside Datafly and anjana."""

import numpy as np
import pyarrow as pa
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
from tests.support.tables import appended, release_of
from trustveil.tables.findings import level_figures
from trustveil.tables.levels import Level

KS = (5, 10, 50)
DEMANDS = {"by default": {}, "l = 2": {"l": 2}, "l = 2 and t = 0.3": {"l": 2, "t": 0.3}}
UNIT = "of all detail"


def run(data, scratch):
    for part in (ladders, diversity, returning_people, beside_anjana):
        yield from part(data, scratch)


def ladders(data, _):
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
        both = ladder_of(table, files), ladder_of(table, files, method="datafly")
        for k in KS:
            ours, datafly = (ladder.generalised(k).loss() for ladder in both)
            yield Result(f"{name}, k = {k}", ours, UNIT, "Datafly", datafly)


def diversity(data, _):
    release, rng = adult_release(data), np.random.default_rng(0)
    for name, demand in DEMANDS.items():
        fresh = release.undrawn()
        for k in KS:
            fresh.draw(level := Level(k=k, **demand), rng)
            loss = level_figures(fresh, name, level).loss
            yield Result(f"Adult, salary as a category, {name}, k = {k}", loss, UNIT)


def returning_people(*_):
    """Of 2,000 people, half come each month. An attacker finds a person's class in each batch, and
    names the diagnosis that is in those classes most surprisingly often.
    """
    rng, count, kinds = np.random.default_rng(0), 2000, 8
    everyone = pa.table(
        {
            "who": np.arange(count),
            "id": np.arange(count),
            "age": rng.integers(18, 90, count),
            "town": rng.integers(12, size=count).astype(str),
            "ill": (ill := rng.integers(kinds, size=count)),
        }
    )
    roles = {"who": "identifier", "id": "keep", "age": "quasi", "town": "quasi", "ill": "category"}
    months = [everyone.filter(rng.random(count) < 0.5) for _ in range(13)]
    release = release_of(months[0], roles, person="who")
    for month in months[1:]:
        release = appended(release, month, rng)
    for level in (Level(k=5, replace=0.1), Level(k=10, replace=0.25)):
        release.draw(level, rng)
        evidence = np.zeros((count, kinds))
        for done, (batch, piece) in enumerate(
            zip(release.batches, release.pieces(level), strict=True)
        ):
            classes, ids = release.classes(batch, level), piece["id"].to_numpy()
            held = np.zeros((classes.max() + 1, kinds))
            np.add.at(held, (classes, piece["ill"].to_numpy()), 1)
            evidence[ids] += np.log(held[classes] + 0.05)
            if done in (0, 12):
                seen = evidence.any(axis=1)
                right = np.mean(evidence.argmax(axis=1)[seen] == ill[seen])
                yield Result(f"a diagnosis guessed at {level}, {done} appends", right, "of people")


def beside_anjana(data, scratch):
    adult = adult_table(data).select(ADULT_QUASI)
    grids = {name: semicolon_rows(file) for name, file in adult_files(data).items()}
    ladder = ladder_of(adult, grids)
    pyarrow.csv.write_csv(adult, source := scratch / "adult.csv")
    for k in KS:
        run_anjana(data, source, out := scratch / "anjana.csv", k)
        copy = pyarrow.csv.read_csv(out).to_pydict()
        kept = len(copy["age"]) / len(adult)
        theirs = kept * loss_by_grids(copy, grids) + 1 - kept
        ours = ladder.generalised(k).loss()
        yield Result(f"Adult, ARX's hierarchies, k = {k}", ours, UNIT, "anjana", theirs)
