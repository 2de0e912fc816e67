"""Columns of user and item ids, and how a header names them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.rows import Ints
from trustveil.common.validation import MAX_ID_LENGTH
from trustveil.formats.grid import Column, Grid, Marks, all_match, matches
from trustveil.formats.layout import plain_name


def _with_id_forms(nouns: str) -> tuple[str, ...]:
    return tuple(noun + ending for ending in ("id", "") for noun in nouns.split())


# Plain names, the likeliest first.
USER_NAMES = (
    *_with_id_forms("user customer member reader reviewer patron client account person"),
    *("uid", "username"),
    *_with_id_forms("kunde benutzer nutzer utilisateur usuario cliente utente gebruiker klant"),
)
ITEM_NAMES = (
    *_with_id_forms("item movie film book product joke song track article game business"),
    *("iid", "isbn", "asin", "sku"),
    *_with_id_forms("artikel produkt buch produit livre producto produto prodotto libro"),
)


def named(grid: Grid, names: Sequence[str]) -> int | None:
    """The column that has the first of these plain names."""
    own = [plain_name(name) for name in grid.names]
    return next((own.index(name) for name in names if name in own), None)


def as_ids(grid: Grid, at: int) -> Column:
    cells = grid.columns[at]
    if cells.null_count:
        grid.refuse(cells.is_null(), at, "is where an id should be")
    if pa.types.is_floating(cells.type) and pc.all(pc.equal(pc.floor(cells), cells)).as_py():
        cells = cells.cast(pa.int64(), safe=False)
    cells = cells.cast(pa.string())
    # pandas and spreadsheets write whole numbers so once they have taken them for fractions.
    return pc.utf8_slice_codeunits(cells, 0, -2) if all_match(cells, r"\d+\.0") else cells


def index_ids(grid: Grid, at: int) -> tuple[list[str], Ints]:
    """A column's distinct ids in order of appearance, and each row's place among them."""
    cells = as_ids(grid, at)
    encoded = cells.combine_chunks().dictionary_encode()
    distinct: Column = pa.chunked_array([encoded.dictionary])
    index = np.asarray(encoded.indices.to_numpy(), np.int32)
    faults: list[tuple[Marks, str]] = [
        (matches(distinct, r"(?s).*[\x00-\x1f].*"), "is an id with a control character in it"),
        (matches(distinct, r"\d(\.\d+)?E\+[1-9]\d"), "is an id that a spreadsheet has rounded"),
        (
            pc.greater(pc.utf8_length(distinct), pa.scalar(MAX_ID_LENGTH)),
            f"is an id of more than {MAX_ID_LENGTH} characters",
        ),
    ]
    for faulty, cause in faults:
        if pc.any(faulty).as_py():
            grid.refuse(faulty.take(index), at, cause)
    return [str(name) for name in distinct.to_pylist()], index
