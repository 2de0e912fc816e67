"""Files that list items. What they hold becomes public, so a doubtful file is refused."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.rows import Floats
from trustveil.errors import InvalidInput, listed
from trustveil.formats.annotations import refuse_footer
from trustveil.formats.columns import ITEM_IDS, NAMES, as_ids, index_ids, named
from trustveil.formats.grid import Column, Grid, all_match, flags, matches
from trustveil.formats.layout import Expectation, plain_name
from trustveil.formats.numerals import as_floats
from trustveil.formats.options import AS_FOUND, ReadOptions
from trustveil.formats.pairs import FilePairs, refuse_swapped
from trustveil.formats.reading import read_grid
from trustveil.formats.summary import ReadSummary

_ID_NAMES = ("id", *NAMES["item"], "code", "key")
_EXPECTED = Expectation(known_names=frozenset((*_ID_NAMES, *NAMES["title"], "popularity", "alias")))
_WORDS = r".*(\pL.* .*|\pL{3}(\PN.*)?)|.* .*\pL.*|\PN+"


@dataclass(frozen=True, eq=False)
class Items:
    """Distinct ids, in the file's order."""

    ids: list[str]
    titles: list[str] | None
    """Empty for an item that has none."""
    popularity: Floats | None
    """0 for an item that has none."""
    attributes: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)
    summary: ReadSummary | None = None
    aliases: dict[str, str] = field(default_factory=dict)
    """In a member's stock, the item that each of its own ids stands for."""


def read_items(
    path: Path,
    options: ReadOptions = AS_FOUND,
    attributes: Sequence[str] = (),
    used_in: FilePairs | None = None,
) -> Items:
    """A repeated id's last row wins. `used_in` settles which of several ids is the one in use.

    Each of `attributes` is a column, or NAME=COLUMN to call it something else.
    """
    return _items(read_grid(path, options, _EXPECTED), options, attributes, used_in)


def read_stock(
    path: Path, options: ReadOptions = AS_FOUND, attributes: Sequence[str] = ()
) -> Items:
    """As `read_items`. An item may have several rows, each with another `alias`."""
    grid = read_grid(path, options, _EXPECTED)
    items = _items(grid, options, attributes, None)
    if (at := named(grid, ["alias"])) is not None:
        grid = grid.where(flags(grid.columns[at].is_valid()))
        ids, aliases = (as_ids(grid.columns[c]) for c in (_id_position(grid, options, None), at))
        for row, (alias, item) in enumerate(zip(aliases.to_pylist(), ids.to_pylist(), strict=True)):
            if items.aliases.setdefault(str(alias), str(item)) != item:
                raise grid.fault(row, at, "is already the alias of another item")
    return items


def _items(
    grid: Grid, options: ReadOptions, attributes: Sequence[str], used_in: FilePairs | None
) -> Items:
    path = grid.path
    if not len(grid):
        raise InvalidInput(f"{path} lists no items")
    refuse_footer(grid, options, notes=False)
    at = {"id": _id_position(grid, options, used_in)}
    ids, index = index_ids(grid, at["id"])
    if (title_at := _title_position(grid, options, at["id"])) is not None:
        at["title"] = title_at
    _refuse_interactions(grid, options, at, repeats=len(ids) < 0.9 * len(grid))
    if used_in is not None:
        refuse_swapped(used_in, ids)
    last_rows = np.zeros(len(ids), np.int64)
    np.maximum.at(last_rows, index, np.arange(len(grid)))

    def texts(position: int) -> list[str]:
        cells = grid.columns[position].cast(pa.string()).take(last_rows).to_pylist()
        return [" ".join((cell or "").split()) for cell in cells]

    popularity = None
    if (found := named(grid, ["popularity"])) is not None:
        at["popularity"] = found
        counts = np.nan_to_num(as_floats(grid, found, options))
        grid.refuse(counts < 0, found, "is not a popularity, which is a number from 0 up")
        popularity = counts[last_rows]
    values = {}
    for attribute in attributes:
        name, _, column = (
            (attribute, "", "") if attribute in grid.names else attribute.partition("=")
        )
        found = at[f"attribute {name}"] = grid.position(column or name, "attribute")
        values[name] = [split_values(cell) for cell in texts(found)]
    columns = {purpose: grid.label(position) for purpose, position in at.items()}
    columns.setdefault("title", "no column")
    summary = ReadSummary(path, len(grid), columns, {"with a repeated id": len(grid) - len(ids)})
    return Items(ids, None if title_at is None else texts(title_at), popularity, values, summary)


def split_values(cell: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, cell.split("|")))))


def _id_position(grid: Grid, options: ReadOptions, used_in: FilePairs | None) -> int:
    if told := options.id_column or options.item_column:
        return grid.position(told, "id")
    if not grid.header or len(grid.names) == 1:
        return 0
    plain = [plain_name(name) for name in grid.names]
    candidates = [at for at, name in enumerate(plain) if name in ("id", *ITEM_IDS)]
    if not candidates:
        others = [at for at, name in enumerate(plain) if name.endswith("id")]
        at = named(grid, _ID_NAMES)
        is_title = at is None or plain[at].endswith(("title", "name"))
        candidates = others if others and is_title else [] if at is None else [at]
    if used_in is not None:
        wanted = pa.array(used_in.items)
        hits = [flags(pc.is_in(wanted, as_ids(cells).unique())).mean() for cells in grid.columns]
        best = [at for at, share in enumerate(hits) if share == max(hits)]
        if max(hits) > 0.5 and all(hits[at] < 0.5 for at in candidates):
            candidates = best
        candidates = [at for at in candidates if at in best] or candidates
    # Only a file with two ids of its own is in doubt: an ISBN or SKU beside one of them is not.
    candidates = [at for at in candidates if plain[at].endswith("id")] or candidates[:1]
    if not candidates or any(grid.columns[at] != grid.columns[candidates[0]] for at in candidates):
        raise InvalidInput(
            f"{grid.path}: cannot tell which column holds the items' ids; "
            + (f"both {listed([grid.names[at] for at in candidates])} may" if candidates else "")
            + ("" if candidates else f"it has {grid.listing()}"),
            "read-no-id",
        )
    return candidates[0]


def _title_position(grid: Grid, options: ReadOptions, id_at: int) -> int | None:
    """The column so named or, with no header, the one in which most items have words."""
    if options.title_column:
        return grid.position(options.title_column, "title")
    if grid.header:
        return named(grid, NAMES["title"], taken=[id_at])
    wordy = [at for at, cells in enumerate(grid.columns) if at != id_at and _varies(cells, _WORDS)]
    for at in wordy[1:]:
        if _varies(grid.columns[at], r"[^|]*\pL \pL[^|]*"):
            cause = f"may be the title as well as column {wordy[0] + 1}"
            raise grid.fault(0, at, cause, "read-titles")
    return wordy[0] if wordy else None


def _varies(cells: Column, pattern: str) -> bool:
    """Whether most cells match, and most differ."""
    head = cells[:1000].cast(pa.string())
    return bool(flags(matches(head, pattern)).mean() > 0.5 and len(head.unique()) > len(head) / 2)


def _refuse_interactions(
    grid: Grid, options: ReadOptions, at: dict[str, int], repeats: bool
) -> None:
    remedy = ""
    if grid.header:
        user_at = named(grid, NAMES["user"], taken=[at["id"]])
        rated = any(named(grid, NAMES[what]) is not None for what in ("rating", "count", "time"))
        if user_at is None:
            suspect, sign = repeats and rated, "its ids repeat"
        else:
            suspect = repeats or rated or "title" not in at
            sign = f"it has the column {grid.names[user_at]!r}"
    elif repeats:
        suspect, sign = len(grid.names) > 1, "its ids repeat"
    else:
        # With one rating for each item, user names could pass for titles.
        one_word = "title" not in at or all_match(grid.columns[at["title"]], r"\S+")
        rated = len(grid.names) > 2 and all_match(grid.columns[2], r"(\d|10)([.,][05])?")
        suspect = one_word and rated and not options.title_column
        sign, remedy = "column 3 looks like ratings", "read-titles"
    if suspect:
        raise InvalidInput(
            f"{grid.path} looks like ratings or events, not a list of items: {sign}. A catalogue "
            "is public, so make a file that has one row for each item and nothing about users",
            remedy,
        )
