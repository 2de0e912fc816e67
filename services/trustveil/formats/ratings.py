"""Files of ratings."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.interactions import Interactions
from trustveil.arrays.rows import Bools, Floats, Ints, Rows, Scale
from trustveil.errors import InvalidInput
from trustveil.formats.annotations import refuse_footer
from trustveil.formats.columns import MOST_UNNAMED_COLUMNS, index_ids, locate, named
from trustveil.formats.dates import as_seconds, whole_seconds
from trustveil.formats.grid import Grid
from trustveil.formats.numerals import as_floats, starts_with_numbers
from trustveil.formats.options import AS_FOUND, ReadOptions
from trustveil.formats.pairs import FilePairs, PairRows, read_interactions
from trustveil.formats.summary import ReadSummary

_LARGEST_LIKELY_RATING = 100
_JESTER_UNRATED = 99


@dataclass(frozen=True, eq=False)
class Ratings(FilePairs):
    values: Floats
    scale: Scale
    """The scale that was given, or else the one that the values span."""
    times: Ints | None = None

    def interactions(self) -> Interactions:
        return Interactions.of(self, ratings=self.values, times=self.times)

    def rows(self) -> Rows:
        """A row for each of `users`. Of a pair that is rated twice, the last wins."""
        return Rows.from_cells(
            self.user_index, self.item_index, self.values, len(self.users), len(self.items)
        )


def read_ratings(
    path: Path, options: ReadOptions = AS_FOUND, scale: Scale | None = None
) -> Ratings:
    """The latest rating of each pair, in the file's order. One bad row refuses them all."""
    grid = read_interactions(path, options, "ratings")
    if not grid.header and (counted := _read_counted(grid, options, scale)) is not None:
        return counted
    if not options.wide:
        return _read_long(grid, options, scale)
    if not grid.header and options.header is None:  # Item numbers, which look like ratings.
        grid = read_interactions(path, replace(options, header=True), "ratings")
    refuse_footer(grid, options, notes=False)
    cells = _cells(grid, options)
    return _from_wide(grid, cells, _rated(cells, options.unrated), index_ids(grid, 0), scale)


def _read_long(grid: Grid, options: ReadOptions, scale: Scale | None) -> Ratings:
    at = locate(grid, options, ("user", "item", "rating"), ("time",))
    rows = PairRows(grid, options, at)
    values = as_floats(rows.grid, at["rating"], options)
    rated = _rated(values, options.unrated)
    if options.user is not None:
        # A person's export also lists what they have not rated. Goodreads writes 0 for that.
        rated &= ~np.isnan(values) & ((values != 0) | (named(grid, ["myrating"]) != at["rating"]))
    rows.keep(rated, "marked as not rated")
    grid, values = rows.grid, values[rated]
    grid.refuse(np.isnan(values), at["rating"], "is not a rating", "read-empty-rating")
    faulty, cause, remedy = _implausible(grid, values, scale)
    grid.refuse(faulty, at["rating"], cause, remedy)
    users, items, user_index, item_index = rows.ids()
    pairs = user_index.astype(np.int64) * len(items) + item_index
    ordered = np.sort(pairs)
    repeats = ordered[1:][np.diff(ordered) == 0]
    try:
        times = as_seconds(grid, at["time"], options) if "time" in at else None
    except InvalidInput:
        if len(repeats) or options.time_column:
            raise
        times = None  # No rating depends on them.
    if times is None:
        rows.at.pop("time", None)
    kept = _latest(pairs, repeats, times) if len(repeats) else slice(None)
    return Ratings(
        users,
        items,
        user_index[kept],
        item_index[kept],
        values[kept].astype(np.float32),
        scale or _spanned(values),
        None if times is None else whole_seconds(times[kept]),
        summary=rows.summary({"replaced by a later rating of the same item": len(repeats)}),
    )


def _latest(pairs: Ints, repeats: Ints, times: Floats | None) -> Bools:
    """The row of each pair that has the latest time or, among equal times, comes last."""
    kept = ~np.asarray(pc.is_in(pa.array(pairs), pa.array(repeats)))
    rows = np.flatnonzero(~kept)
    by_time = [] if times is None else [np.nan_to_num(times[rows], nan=-np.inf)]
    rows = rows[np.lexsort([*by_time, pairs[rows]])]
    kept[rows[np.append(np.diff(pairs[rows]) != 0, True)]] = True
    return kept


def _read_counted(grid: Grid, options: ReadOptions, scale: Scale | None) -> Ratings | None:
    """Jester's layout, if it is that: a row a user, led by the number of items they rated."""
    if len(grid.names) <= MOST_UNNAMED_COLUMNS or options.rating_column:
        return None
    if not all(map(starts_with_numbers, grid.columns)):
        return None
    cells = _cells(grid, options)
    rated = _rated(cells, _JESTER_UNRATED if options.unrated is None else options.unrated)
    miscounted = as_floats(grid, 0, options) != (rated & ~np.isnan(cells)).sum(axis=1)
    if miscounted.mean() > 0.1:
        return None
    grid.refuse(miscounted, 0, "is not the number of ratings in its row")
    users = [str(row + 1) for row in range(len(grid))], np.arange(len(grid))
    return _from_wide(grid, cells, rated, users, scale)


def _cells(grid: Grid, options: ReadOptions) -> Floats:
    if len(grid.names) < 2:
        raise InvalidInput(f"{grid.path} has one column only", "read-separator")
    return np.column_stack([as_floats(grid, at, options) for at in range(1, len(grid.names))])


def _from_wide(
    grid: Grid, cells: Floats, rated: Bools, ids: tuple[list[str], Ints], scale: Scale | None
) -> Ratings:
    users, row_users = ids
    rated = rated & ~np.isnan(cells)
    rows, item_index = np.nonzero(rated)
    values = cells[rated]
    faulty, cause, remedy = _implausible(grid, values, scale)
    if faulty.any():
        first = faulty.argmax()
        raise grid.fault(int(rows[first]), int(item_index[first]) + 1, cause, remedy)
    items = grid.names[1:] if grid.header else map(str, range(1, len(grid.names)))
    return Ratings(
        users,
        list(items),
        row_users[rows].astype(np.int32),
        item_index.astype(np.int32),
        values.astype(np.float32),
        scale or _spanned(values),
        summary=ReadSummary(grid.path, len(grid), {"items": f"{cells.shape[1]:,} columns"}),
    )


def _rated(values: Floats, unrated: float | None) -> Bools:
    if unrated is not None and math.isnan(unrated):
        return ~np.isnan(values)
    return np.not_equal(values, math.nan if unrated is None else unrated)


def _implausible(grid: Grid, values: Floats, scale: Scale | None) -> tuple[Bools, str, str]:
    """The values that cannot be ratings, why, and the remedy."""
    if not len(values):
        raise InvalidInput(f"{grid.path} has no ratings: every cell is marked as unrated")
    if scale is not None:
        return scale.excludes(values), f"is outside the rating scale, {scale}", "read-off-scale"
    usual = _usual_range(values)
    outside = (values < usual.low) | (values > usual.high)
    zeros, next_worst = values == 0, (values > 0) & (values <= max(1, usual.high / 5))
    if usual.low == 0 and usual.high > 1 and zeros.sum() > max(3 * next_worst.sum(), 4):
        share = f"{zeros.mean():.0%} of the ratings are 0, far more than the next worst"
        return zeros, f"may mean 'not rated': {share}", f"read-zeros {usual.high:g}"
    return outside, "does not look like a rating", "read-implausible"


def _usual_range(values: Floats) -> Scale:
    """The values' range, less any that stand far from the rest, as 99 or -1 do from 1 to 5."""
    low, high = float(values.min()), float(values.max())
    small = values[np.abs(values) <= 10]
    if len(small) and max(-low, high) > 10:
        beyond = np.abs(values[np.abs(values) > 10])
        rare = len(beyond) * 100 < len(values) and beyond.min() > 2 * np.abs(small).max()
        if rare or beyond.min() == beyond.max() > 20:
            low, high = float(small.min()), float(small.max())
    if low == -1 and high >= 3 and (values[values > -1] >= 0.5).all():
        low = 0
    return Scale(max(low, -_LARGEST_LIKELY_RATING), min(high, _LARGEST_LIKELY_RATING))


def _spanned(values: Floats) -> Scale:
    """The values' range, widened to whole halves."""
    return Scale(math.floor(values.min() * 2) / 2, math.ceil(values.max() * 2) / 2)
