"""Random tables with a column of every role, and what tests want to know about their copies."""

from collections import Counter

import numpy as np
import pyarrow as pa

from trustveil.tables.cells import eligible_rows
from trustveil.tables.policy import Policy
from trustveil.tables.release import prepare

LEVELS = {
    "trusted": {"noise": 0.25, "k": 5, "replace": 0.1},
    "partner": {"noise": 0.5, "k": 10, "replace": 0.3},
    "public": {"noise": 1.0, "k": 50, "replace": 0.5},
}
ROLES = {
    "name": "identifier",
    "age": "quasi",
    "city": "quasi",
    "income": "numeric",
    "weight": "numeric",
    "diagnosis": "category",
    "row": "keep",
}
POLICY = {"columns": ROLES, "levels": LEVELS}
QUASI = ["age", "city"]


def people(seed, rows=400):
    """Tables of different seeds share nobody. `row` lets a test line a copy up with the truth."""
    rng = np.random.default_rng(seed)
    income = rng.lognormal(10, 0.8, rows).round(2)

    def gappy(values):
        return pa.array(values, mask=rng.random(rows) < 0.05)

    return pa.table(
        {
            "name": [f"person-{seed}-{row}" for row in range(rows)],
            "age": gappy(rng.integers(18, 90, rows)),
            "city": gappy(rng.choice(["Oslo", "Lyon", "Graz", "Cork", "Bari"], rows)),
            "income": income,
            "weight": gappy((5 * np.log(income) + rng.normal(20, 6, rows)).round(1)),
            "diagnosis": gappy(rng.choice(["flu", "gout", "none"], rows, p=[0.2, 0.1, 0.7])),
            "row": np.arange(rows),
        }
    )


def release_of(table, roles=None, seed=0, **policy):
    """`roles` is one role for every column, or a policy's [columns]."""
    table = table if isinstance(table, pa.Table) else pa.table(table)
    columns = dict.fromkeys(table.column_names, roles) if isinstance(roles, str) else roles
    parsed = Policy.parse({"columns": columns or ROLES, **policy}, "policy.toml")
    return prepare(eligible_rows(table, parsed, True), parsed, {}, np.random.default_rng(seed))


def appended(release, table, rng):
    return release.extended(eligible_rows(table, release.policy, False), rng)


def numeric_model(release):
    return release.mechanisms["numeric"].model


def matrix(table, names=None):
    return np.column_stack([table[name].to_numpy() for name in names or table.column_names])


def smallest_class(copies, quasi=QUASI):
    """Of the copies joined row by row."""
    cells = [copy[name].to_pylist() for copy in copies for name in quasi]
    return min(Counter(zip(*cells, strict=True)).values())


def linear_error(truth, *observed):
    """What the best linear attacker is left with, in variances, for each column of `truth`."""
    design = np.column_stack([np.ones(len(truth)), *observed])
    fitted = design @ np.linalg.lstsq(design, truth, rcond=None)[0]
    return ((truth - fitted) ** 2).mean(axis=0) / truth.var(axis=0)
