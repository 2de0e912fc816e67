"""Public tables with policies for synthetic levels, and how far a copy is from its table."""

from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from trustveil.tables.policy import Policy
from trustveil.tables.synthetic.copies import synthetic_copy


def policy_of(columns, **rest):
    return Policy.parse({"columns": columns, **rest}, "policy.toml")


def copy_of(table, columns, epsilon=1, seed=0, people=None):
    return synthetic_copy(table, people, policy_of(columns), epsilon, np.random.default_rng(seed))


def adult(data):
    """The table, and columns whose values are all declared. Age has its 72 single years."""
    options = pyarrow.csv.ParseOptions(delimiter=";")
    table = pyarrow.csv.read_csv(data / "adult/adult.csv", parse_options=options)
    return table, {
        name: {"role": "category", "values": sorted(table[name].unique().to_pylist())}
        for name in table.column_names
    }


def nhanes(data, name):
    """ "nhanes" or "adults" without its ids, and columns of which nothing is declared."""
    options = pyarrow.csv.ConvertOptions(strings_can_be_null=True, null_values=[""])
    table = pyarrow.csv.read_csv(data / f"nhanes/{name}.csv.gz", convert_options=options)
    table = table.drop_columns("ID")
    roles = {f.name: "category" if f.type == pa.string() else "numeric" for f in table.schema}
    return table, roles | {name: "weight" for name in roles if name.startswith("WT")}


def distance(truth, copy, ways, bins=None, most=None):
    """The mean total variation over sets of so many columns, or a seeded sample of `most` sets.

    Numbers are compared in `bins` ranges of equal true share, if that is given. An empty cell is a
    value like any other, and a column that the copy lacks counts as all empty.
    """
    codes = [_codes(truth, copy, name, bins) for name in truth.column_names]
    sets = list(combinations(codes, ways))
    if most and most < len(sets):
        sets = [sets[at] for at in np.random.default_rng(0).choice(len(sets), most, replace=False)]
    weights = np.repeat([1 / len(truth), -1 / len(copy)], [len(truth), len(copy)])
    cells = (np.ravel_multi_index(some, [column.max() + 1 for column in some]) for some in sets)
    return np.mean([np.abs(np.bincount(cell, weights)).sum() / 2 for cell in cells])


def _codes(truth, copy, name, bins):
    both = [truth[name], copy[name] if name in copy.column_names else pa.nulls(len(copy))]
    if bins and truth[name].type != pa.string():
        true, made = (np.asarray(cells.cast(pa.float64())) for cells in both)
        edges = np.unique(np.nanquantile(true, np.arange(1, bins) / bins, method="lower"))
        values = np.concatenate([true, made])
        return np.where(np.isnan(values), 0, np.searchsorted(edges, values) + 1)
    texts = pa.chunked_array([cells.cast(pa.string()) for cells in both]).combine_chunks()
    return np.asarray(pc.dictionary_encode(texts, "encode").indices)


PATIENT_COLUMNS = {
    "age": "quasi",
    "city": "quasi",
    "income": "numeric",
    "pressure": "numeric",
    "smoker": "category",
    "ill": "category",
    "weight": "weight",
}


def patients(rows, seed=0):
    """Skewed, related columns. Income is empty far more often for the young."""
    rng = np.random.default_rng(seed)
    age = rng.integers(20, 80, rows)
    city = rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    smoker = rng.random(rows) < 0.2 + 0.1 * city
    pressure = 100 + 0.5 * age + 8 * smoker + 10 * rng.gamma(4, 0.5, rows)
    income = rng.lognormal(9.5 + 0.01 * age + 0.2 * city - 0.3 * smoker, 0.5).round(2)
    ill = rng.random(rows) < 1 / (1 + np.exp(8 - 0.04 * pressure - 0.02 * age - 0.6 * smoker))
    return pa.table(
        {
            "age": age,
            "city": np.array(["Oslo", "Lyon", "Graz", "Cork"])[city],
            "income": pa.array(income, mask=rng.random(rows) < np.where(age < 35, 0.4, 0.05)),
            "pressure": pressure.round(1),
            "smoker": np.where(smoker, "yes", "no"),
            "ill": pa.array(np.where(ill, "yes", "no"), mask=rng.random(rows) < 0.05),
            "weight": (rng.uniform(50, 150, rows) * (1 + 2 * smoker)).round(1),
        }
    )
