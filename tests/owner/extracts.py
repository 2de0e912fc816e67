"""Monthly extracts for the tests of editions. `row` is kept, so that a test can follow each row."""

import numpy as np
import pyarrow as pa

COLUMNS = {
    "id": "identifier",
    "age": "quasi",
    "city": "quasi",
    "income": "numeric",
    "diagnosis": "category",
    "row": "keep",
}
LEVELS = {
    "trusted": {"noise": 0.25, "k": 5, "replace": 0.1},
    "partner": {"noise": 1.0, "k": 20, "replace": 0.5},
}
KEYED = {"key": "id", "columns": COLUMNS, "levels": LEVELS}


def patients(start, stop, ages=70, cities=("Oslo", "Lyon", "Graz")):
    rng, count = np.random.default_rng(start), stop - start
    return pa.table(
        {
            "id": [f"id-{row}" for row in range(start, stop)],
            "age": rng.integers(18, 18 + ages, count),
            "city": rng.choice(cities, count),
            "income": rng.lognormal(10, 0.3, count).round(2),
            "diagnosis": rng.choice(["flu", "gout", "none"], count),
            "row": np.arange(start, stop),
        }
    )


def without(table, rows):
    return table.filter(~np.isin(table["row"], rows))


def edited(table, row, /, **cells):
    rows = [each | cells if each["row"] == row else each for each in table.to_pylist()]
    return pa.Table.from_pylist(rows, table.schema)


def by_row(copy):
    return {each["row"]: each for each in copy}
