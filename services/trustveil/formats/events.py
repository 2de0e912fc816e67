"""Files of events, such as purchases, plays and loans."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.interactions import Interactions
from trustveil.formats.columns import locate
from trustveil.formats.dates import as_seconds, whole_seconds
from trustveil.formats.numerals import as_floats
from trustveil.formats.options import AS_FOUND, ReadOptions
from trustveil.formats.pairs import FilePairs, PairRows, read_interactions

_LARGEST_COUNT = 1e12


@dataclass(frozen=True, eq=False)
class Events(Interactions, FilePairs):
    """One for each row of the file, so a pair may repeat. Kinds are in lower case."""


def read_events(path: Path, options: ReadOptions = AS_FOUND) -> Events:
    """Every event in the file, in its order. A rating counts as an event, whatever its value."""
    grid = read_interactions(path, options, "events")
    at = locate(grid, options, ("user", "item"), ("kind", "count", "time"))
    rows = PairRows(grid, options, at)
    kinds = [""]
    kind_index = counts = times = None
    if "count" in at:
        counts = np.nan_to_num(as_floats(rows.grid, at["count"], options), nan=1)
        rows.grid.refuse(counts > _LARGEST_COUNT, at["count"], "is too large to be a count")
        rows.keep(counts > 0, "with a count of 0 or less")
        counts = counts[counts > 0].astype(np.float32)
    if "kind" in at:
        cells: Any = pc.utf8_lower(rows.grid.columns[at["kind"]].cast(pa.string()))
        encoded = cells.fill_null("").combine_chunks().dictionary_encode()
        kinds, kind_index = (
            list(map(str, encoded.dictionary.to_pylist())),
            encoded.indices.to_numpy(),
        )
    if "time" in at:
        times = whole_seconds(as_seconds(rows.grid, at["time"], options))
    if times is None:
        rows.at.pop("time", None)
    return Events(
        *rows.ids(),
        kinds=kinds,
        kind_index=kind_index,
        counts=counts,
        times=times,
        summary=rows.summary(),
    )
