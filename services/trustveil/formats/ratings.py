"""Files of ratings, and of the pairs to predict."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from trustveil.arrays.rows import Bools, Floats, Ints, Rows, Scale
from trustveil.errors import InvalidInput
from trustveil.formats.grid import Grid, all_match
from trustveil.formats.ids import ITEM_NAMES, USER_NAMES, index_ids, named
from trustveil.formats.layout import Expectation, plain_name
from trustveil.formats.numerals import as_numbers, starts_with_numbers
from trustveil.formats.options import AS_FOUND, ReadOptions
from trustveil.formats.reading import read_grid

_RATING_NAMES = (
    "rating",
    "bookrating",
    "stars",
    "score",
    "overall",
    "grade",
    "vote",
    "value",
    "bewertung",
    "valoración",
    "valutazione",
)
_TIME_NAMES = ("timestamp", "time", "date", "datetime", "ts", "createdat", "ratedat")
_TIME = r"\d{9,13}|\d{4}-\d\d-\d\d.*"
_EXPECTED = Expectation(
    known_names=frozenset(USER_NAMES + ITEM_NAMES + _RATING_NAMES), several_columns=True
)
_MOST_UNNAMED_COLUMNS = 8
_LARGEST_LIKELY_RATING = 100
_JESTER_UNRATED = 99
_PROBE_ROWS = 20


@dataclass(frozen=True, eq=False)
class Pairs:
    """Row k of the file is about `users[user_index[k]]` and `items[item_index[k]]`."""

    users: list[str]
    items: list[str]
    user_index: Ints
    item_index: Ints

    def __len__(self) -> int:
        return len(self.user_index)


@dataclass(frozen=True, eq=False)
class Ratings(Pairs):
    values: Floats
    scale: Scale
    """The scale that was given, or else the one that the values span."""

    def rows(self) -> Rows:
        """A row for each of `users`. Of a pair that is rated twice, the last wins."""
        return Rows.from_cells(
            self.user_index, self.item_index, self.values, len(self.users), len(self.items)
        )


def read_pairs(path: Path, options: ReadOptions = AS_FOUND) -> Pairs:
    """The file's users and items, in its order. Other columns are ignored."""
    grid = read_grid(path, options, _EXPECTED)
    if not len(grid):
        raise InvalidInput(f"{path} has no pairs of user and item")
    user_at, item_at = _positions(grid, options, ("user", "item"))
    (users, user_index), (items, item_index) = index_ids(grid, user_at), index_ids(grid, item_at)
    return Pairs(users, items, user_index, item_index)


def read_ratings(
    path: Path, options: ReadOptions = AS_FOUND, scale: Scale | None = None
) -> Ratings:
    """Every rating in the file, in its order. One bad row refuses them all."""
    grid = read_grid(path, options, _EXPECTED)
    if not len(grid):
        raise InvalidInput(f"{path} has no ratings")
    if not grid.header and (counted := _read_counted(grid, options, scale)) is not None:
        return counted
    if not options.wide:
        return _read_long(grid, options, scale)
    if not grid.header and options.header is None:  # Item numbers, which look like ratings.
        grid = read_grid(path, replace(options, header=True), _EXPECTED)
    cells = _cells(grid, options)
    return _from_wide(grid, cells, _rated(cells, options.unrated), index_ids(grid, 0), scale)


def _read_long(grid: Grid, options: ReadOptions, scale: Scale | None) -> Ratings:
    user_at, item_at, rating_at = _positions(grid, options, ("user", "item", "rating"))
    values = _floats(grid, rating_at, options)
    rated = _rated(values, options.unrated)
    grid, values = grid.where(rated), values[rated]
    grid.refuse(np.isnan(values), rating_at, "is not a rating; mend or delete the row")
    faulty, cause = _implausible(grid, values, scale)
    grid.refuse(faulty, rating_at, cause)
    (users, user_index), (items, item_index) = index_ids(grid, user_at), index_ids(grid, item_at)
    return Ratings(
        users, items, user_index, item_index, values.astype(np.float32), scale or _spanned(values)
    )


def _read_counted(grid: Grid, options: ReadOptions, scale: Scale | None) -> Ratings | None:
    """Jester's layout, if it is that: a row a user, led by the number of items they rated."""
    if len(grid.names) <= _MOST_UNNAMED_COLUMNS or options.rating_column:
        return None
    if not all(map(starts_with_numbers, grid.columns)):
        return None
    cells = _cells(grid, options)
    rated = _rated(cells, _JESTER_UNRATED if options.unrated is None else options.unrated)
    miscounted = _floats(grid, 0, options) != (rated & ~np.isnan(cells)).sum(axis=1)
    if miscounted.mean() > 0.1:
        return None
    grid.refuse(miscounted, 0, "is not the number of ratings in its row")
    users = [str(row + 1) for row in range(len(grid))], np.arange(len(grid))
    return _from_wide(grid, cells, rated, users, scale)


def _cells(grid: Grid, options: ReadOptions) -> Floats:
    if len(grid.names) < 2:
        raise InvalidInput(f"{grid.path} has one column only; give --separator")
    return np.column_stack([_floats(grid, at, options) for at in range(1, len(grid.names))])


def _from_wide(
    grid: Grid, cells: Floats, rated: Bools, ids: tuple[list[str], Ints], scale: Scale | None
) -> Ratings:
    users, row_users = ids
    rated = rated & ~np.isnan(cells)
    rows, item_index = np.nonzero(rated)
    values = cells[rated]
    faulty, cause = _implausible(grid, values, scale)
    if faulty.any():
        raise grid.fault(int(rows[faulty.argmax()]), int(item_index[faulty.argmax()]) + 1, cause)
    items = grid.names[1:] if grid.header else map(str, range(1, len(grid.names)))
    return Ratings(
        users,
        list(items),
        row_users[rows].astype(np.int32),
        item_index.astype(np.int32),
        values.astype(np.float32),
        scale or _spanned(values),
    )


def _positions(grid: Grid, options: ReadOptions, roles: tuple[str, ...]) -> list[int]:
    """Each role's column: as told, or by its name, or by its place if that leaves no doubt."""
    told = {"user": options.user_column, "item": options.item_column}
    told["rating"] = options.rating_column
    names = {"user": USER_NAMES, "item": ITEM_NAMES, "rating": _RATING_NAMES}
    found = {
        role: grid.position(choice, f"--{role}-column")
        for role in roles
        if (choice := told[role]) is not None
    }
    if len(set(found.values())) < len(found):
        raise InvalidInput(f"{grid.path}: one column is named for two of {', '.join(roles)}")
    for role in names:
        at = named(grid, names[role])
        if at is not None and at not in found.values():
            found.setdefault(role, at)
    free = [
        at for at in range(len(grid.names)) if at not in found.values() and not _is_time(grid, at)
    ]
    lacking = [role for role in roles if role not in found]
    # Columns to spare leave doubt unless they follow the usual order, and have no names to go by.
    spare = len(free) > len(lacking) and (
        free[: len(lacking)] != [roles.index(role) for role in lacking]
        or ("rating" in lacking and (grid.header or len(grid.names) > _MOST_UNNAMED_COLUMNS))
    )
    if len(free) < len(lacking) or (spare and lacking):
        role = lacking[-1]
        raise InvalidInput(
            f"{grid.path}: cannot tell which column holds the {role}; it has {grid.listing()}. "
            f"Give --{role}-column, or --separator if the columns are not split"
            + (", or --wide if each column is an item" if "rating" in roles else "")
        )
    found |= zip(lacking, free, strict=False)
    return [found[role] for role in roles]


def _is_time(grid: Grid, at: int) -> bool:
    """Whether a column is named like a time or, coming after the usual three, looks like one."""
    if plain_name(grid.names[at]) in _TIME_NAMES:
        return True
    return at > 2 and all_match(grid.columns[at][:_PROBE_ROWS].cast(pa.string()), _TIME)


def _floats(grid: Grid, at: int, options: ReadOptions) -> Floats:
    numbers = as_numbers(grid, at, options).cast(pa.float64(), safe=False)
    return np.asarray(numbers.to_numpy(), np.float64)


def _rated(values: Floats, unrated: float | None) -> Bools:
    if unrated is not None and math.isnan(unrated):
        return ~np.isnan(values)
    return np.not_equal(values, math.nan if unrated is None else unrated)


def _implausible(grid: Grid, values: Floats, scale: Scale | None) -> tuple[Bools, str]:
    """The values that cannot be ratings, and why."""
    if not len(values):
        raise InvalidInput(f"{grid.path} has no ratings: every cell is marked as unrated")
    cures = "give --unrated if it means 'not rated', or --rating-column if this is the wrong column"
    if scale is not None:
        widening = "If the scale is too narrow, widen it with --scale in `catalogue add`"
        return scale.excludes(values), f"is outside the rating scale, {scale}; {cures}. {widening}"
    usual = _usual_range(values)
    outside = (values < usual.low) | (values > usual.high)
    return outside, f"does not look like a rating; {cures}, or --scale if it is one"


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
