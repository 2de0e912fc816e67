"""Files in which each row is about a user and an item."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from trustveil.arrays.interactions import Pairs
from trustveil.arrays.rows import Bools, Ints
from trustveil.common.ids import check_ids, plain_id
from trustveil.errors import InvalidInput
from trustveil.formats.columns import INTERACTIONS, index_ids, locate
from trustveil.formats.grid import Grid, flags
from trustveil.formats.options import AS_FOUND, ReadOptions
from trustveil.formats.reading import read_grid
from trustveil.formats.summary import ReadSummary


@dataclass(frozen=True, eq=False)
class FilePairs(Pairs):
    summary: ReadSummary | None = field(default=None, kw_only=True)
    """None for rows that come from no file."""


class PairRows:
    """A file's rows while they are being read, with a count of those that are left out."""

    def __init__(self, grid: Grid, options: ReadOptions, at: Mapping[str, int]) -> None:
        self.grid, self.at = grid, dict(at)
        self._options, self._rows, self._left_out = options, len(grid), dict[str, int]()
        for purpose in ("user", "item") if options.skip_incomplete else ():
            if purpose in at:
                self.keep(flags(self.grid.columns[at[purpose]].is_valid()), f"with no {purpose}")

    def keep(self, kept: Bools, others: str) -> None:
        if not kept.any():
            raise InvalidInput(f"{self.grid.path} has only rows {others}")
        self._left_out[others] = int((~kept).sum())
        self.grid = self.grid.where(kept)

    def ids(self) -> tuple[list[str], list[str], Ints, Ints]:
        """The fields of `Pairs`."""
        items, item_index = index_ids(self.grid, self.at["item"])
        if (user := self._options.user) is not None:
            check_ids("user", [user])
            return [plain_id(user)], items, np.zeros_like(item_index), item_index
        users, user_index = index_ids(self.grid, self.at["user"])
        return users, items, user_index, item_index

    def summary(self, left_out: Mapping[str, int] | None = None) -> ReadSummary:
        return ReadSummary(
            self.grid.path,
            self._rows,
            {purpose: self.grid.label(at) for purpose, at in self.at.items()},
            {**self._left_out, **(left_out or {})},
            by_position=not (self.grid.header or self._options.user_column),
        )


def read_interactions(path: Path, options: ReadOptions, what: str) -> Grid:
    grid = read_grid(path, options, INTERACTIONS)
    if not len(grid):
        raise InvalidInput(f"{path} has no {what}")
    return grid


def read_pairs(path: Path, options: ReadOptions = AS_FOUND) -> FilePairs:
    """The file's users and items, in its order. Other columns are ignored."""
    grid = read_interactions(path, options, "pairs of user and item")
    rows = PairRows(grid, options, locate(grid, options, ("user", "item")))
    return FilePairs(*rows.ids(), summary=rows.summary())


def refuse_swapped(pairs: FilePairs, listed: Collection[str]) -> None:
    """Refuse a file whose users are in the catalogue and whose items are not."""
    if pairs.summary is None:
        return
    # Numbered users are found among numbered items by chance, so there a header is believed.
    if not pairs.summary.by_position and all(map(str.isdigit, pairs.users)):
        return
    known = set(listed)
    users, items = (len(known.intersection(ids)) / len(ids) for ids in (pairs.users, pairs.items))
    if users > 0.5 and items < 0.1:
        used = pairs.summary.columns
        raise InvalidInput(
            f"{pairs.summary.path}: users and items seem to be swapped. The catalogue lists "
            f"{users:.0%} of the ids read as users ({used.get('user')}), and {items:.0%} of "
            f"those read as items ({used.get('item')})",
            "read-swapped",
        )
