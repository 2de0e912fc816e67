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
