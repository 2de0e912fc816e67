"""Files that list items."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Floats
from trustveil.errors import InvalidInput
from trustveil.formats.annotations import refuse_footer
from trustveil.formats.grid import Grid
from trustveil.formats.ids import ITEM_NAMES, index_ids, named
from trustveil.formats.layout import Expectation
from trustveil.formats.numerals import as_numbers, starts_with_numbers
from trustveil.formats.options import AS_FOUND, ReadOptions
from trustveil.formats.reading import read_grid

_ID_NAMES = (*(name for name in ITEM_NAMES if name.endswith("id")), "id", *ITEM_NAMES)
_TITLE_NAMES = ("title", "movietitle", "booktitle", "name", "itemname", "productname", "label")
_POPULARITY_NAMES = ("popularity",)
_EXPECTED = Expectation(known_names=frozenset(_ID_NAMES + _TITLE_NAMES + _POPULARITY_NAMES))


@dataclass(frozen=True, eq=False)
class Items:
    """Distinct ids, in the file's order."""

    ids: list[str]
    titles: list[str] | None
    """Empty for an item that has none."""
    popularity: Floats | None


def read_items(path: Path, options: ReadOptions = AS_FOUND) -> Items:
    """Popularity comes only from a column of that name. A repeated id's last row wins."""
    grid = read_grid(path, options, _EXPECTED)
    if not len(grid):
        raise InvalidInput(f"{path} lists no items")
    refuse_footer(grid, options, notes=False)
    told = options.item_column
    id_at = grid.position(told, "--item-column") if told else named(grid, _ID_NAMES) or 0
    ids, index = index_ids(grid, id_at)
    last_rows = np.zeros(len(ids), np.int64)
    np.maximum.at(last_rows, index, np.arange(len(grid)))
    titles = popularity = None
    if (at := _title_position(grid, id_at)) is not None:
        cells = grid.columns[at].cast(pa.string()).take(last_rows).to_pylist()
        titles = [" ".join((cell or "").split()) for cell in cells]
    if (at := named(grid, _POPULARITY_NAMES)) is not None:
        counts = as_numbers(grid, at, options).cast(pa.float64(), safe=False).to_numpy()
        grid.refuse(~(counts >= 0), at, "is not a popularity, which is a number from 0 up")
        popularity = counts[last_rows]
    return Items(ids, titles, popularity)


def _title_position(grid: Grid, id_at: int) -> int | None:
    """The column so named or, in a file with no known names, the words that follow the id."""
    at = named(grid, _TITLE_NAMES)
    if at is not None or id_at + 1 == len(grid.names):
        return at
    return None if starts_with_numbers(grid.columns[id_at + 1]) else id_at + 1
