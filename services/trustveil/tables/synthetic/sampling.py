"""Rows drawn from a fitted mixture, and written in each column's form."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.stats import qmc

from trustveil.tables.cells import infer_type
from trustveil.tables.resolution import Doubles
from trustveil.tables.synthetic.mixture import COMPONENTS, Singles
from trustveil.tables.synthetic.steps import Domain

OTHER = "*"
"""Stands for the values that too few people hold for them to be named."""
_CALENDAR = np.array(["0001-01-01", "9999-12-31"], "datetime64[D]").astype(float)


def sample(
    domains: Mapping[str, Domain],
    chances: Mapping[str, Singles],
    rows: int,
    rng: np.random.Generator,
) -> pa.Table:
    """Each component gives an equal run of Sobol points, which are more even than random ones."""
    sobol = qmc.Sobol(len(domains), seed=int(rng.integers(2**63)))
    groups = np.empty((len(domains), rows), np.int32)
    ends = {name: np.cumsum(table, axis=0, dtype=float) for name, table in chances.items()}
    sobol.fast_forward(1)
    for component, places in enumerate(np.array_split(rng.permutation(rows), COMPONENTS)):
        points = sobol.random(len(places))
        for at, name in enumerate(domains):
            upper = ends[name][:, component]
            groups[at, places] = np.searchsorted(upper, points[:, at] * upper[-1], "right")
    return pa.table(
        {
            name: (_numbers if domain.axis.edges else _values)(domain, groups[at], rng)
            for at, (name, domain) in enumerate(domains.items())
        }
    )


def _values(domain: Domain, groups: Any, rng: np.random.Generator) -> "pa.Array[Any]":
    labels = [None, *domain.axis.values, OTHER if domain.has_others else None]
    return infer_type(pa.array(labels, pa.string())).take(groups)


def _numbers(domain: Domain, groups: Any, rng: np.random.Generator) -> "pa.Array[Any]":
    form, empty = domain.form, groups == 0
    edges = np.rint(np.array(domain.axis.edges) * form.ticks)
    low, high = edges[(groups - 1).clip(min=0)], edges[groups]
    ticks: Doubles = np.floor(low + rng.random(len(groups)) * (high - low))
    if form.kind != "number":
        ticks = ticks.clip(*(_CALENDAR * form.ticks))
    elif form.decimals or np.abs(edges).max() > 2**53:
        return pa.array(ticks / form.ticks, mask=empty)
    if form.kind == "date":
        return pa.array(ticks.astype(np.int32), pa.int32(), mask=empty).cast(pa.date32())
    whole = pa.array(ticks.astype(np.int64), mask=empty)
    return whole.cast(pa.timestamp("s")) if form.kind == "time" else whole
