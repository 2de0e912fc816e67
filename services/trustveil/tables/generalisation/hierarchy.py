"""How a quasi column may be generalised: by an ARX file, or by a rule that suits its values."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.rows import Ints
from trustveil.errors import InvalidInput, listed
from trustveil.tables import policy
from trustveil.tables.cells import decode_dictionary, number_values
from trustveil.tables.generalisation.bands import Bands, is_ordered, unit_of
from trustveil.tables.generalisation.tree import HIDDEN, Texts, Tree

Column: TypeAlias = "pa.ChunkedArray[Any]"
Line: TypeAlias = tuple[str, ...]
MOST_LEVELS = 32


class Kind(StrEnum):
    FILE = "file"
    RANGES = "ranges"
    PREFIX = "prefix"
    FLAT = "flat"


@dataclass(frozen=True, eq=False)
class Hierarchy:
    column: str
    kind: Kind
    levels: tuple[Texts, ...] = ()
    """A file's values and then each level of their labels, short of the top."""
    bands: Bands | None = None

    def encode(self, cells: Column) -> tuple[Tree, Ints]:
        """The leaves that these cells can be, and each cell's leaf."""
        values, codes = number_values(cells)
        if self.kind == Kind.FILE:
            tree, leaves = self._listed(values)
        elif self.bands:
            tree, leaves = self._ranges(values, self.bands)
        else:
            names = values.cast(pa.string())
            prefixes = _prefixes(names) if self.kind == Kind.PREFIX else []
            tree, leaves = Tree.from_levels([names, *prefixes])
        return tree, leaves.astype(np.int32).take(codes)

    def _ranges(self, values: Texts, bands: Bands) -> tuple[Tree, Ints]:
        if values.null_count == len(values):
            values = pa.nulls(len(values), pa.float64())
        elif not is_ordered(values.type) or unit_of(values.type) != bands.unit:
            raise InvalidInput(
                f"the quasi column {self.column!r} held {bands.unit}s when the table was added, "
                f"and now holds others, among {listed(values.to_pylist())}; correct those cells"
            )
        names = values.cast(pa.string())
        temporal = pa.types.is_temporal(values.type)
        return bands.tree(values, _without_zero_fraction(names) if temporal else names)

    def _listed(self, values: Texts) -> tuple[Tree, Ints]:
        levels = self.levels
        if values.null_count and not levels[0].null_count:
            levels = tuple(pa.concat_arrays([level, pa.nulls(1, level.type)]) for level in levels)
        trimmed = pc.utf8_trim_whitespace(values.cast(pa.string()))
        lines: Any = pc.index_in(trimmed, levels[0])
        if values.type == pa.string():
            # Programs write 18 as 18.0 in a column that has an empty cell.
            lines = lines.fill_null(pc.index_in(_without_zero_fraction(trimmed), levels[0]))
        elif lines.null_count:
            # Typed cells have lost their spelling: the number 2138 is the file's 02138.
            with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
                lines = pc.index_in(values, levels[0].cast(values.type))
        if lines.null_count:
            raise InvalidInput(
                f"the column {self.column!r} has values that its hierarchy does not list: "
                f"{listed(trimmed.filter(lines.is_null()).to_pylist())}; give each a line in the "
                "hierarchy file, or correct the cells"
            )
        tree, leaves = Tree.from_levels(levels)
        return tree, leaves[lines.to_numpy()]


def hierarchy_for(name: str, values: Column, rule: policy.Column) -> Hierarchy:
    """Ranges for numbers and dates; text is shown or hidden, or loses characters from the right."""
    if rule.hierarchy == policy.PREFIX:
        return Hierarchy(name, Kind.PREFIX)
    cells = decode_dictionary(values.combine_chunks())
    is_date = unit_of(cells.type) == "date"
    is_number = is_ordered(cells.type) and unit_of(cells.type) == "number"
    if cells.null_count < len(cells):
        if rule.bands and not (is_date or (is_number and not isinstance(rule.bands, str))):
            raise InvalidInput(_unsuited(name, "bands", cells))
        if rule.bounds and not (is_date if isinstance(rule.bounds[0], str) else is_number):
            raise InvalidInput(_unsuited(name, "bounds", cells))
    elif rule.bands or rule.bounds:
        raise InvalidInput(f"the quasi column {name!r} is empty; remove its bands and bounds")
    if not is_ordered(cells.type):
        return Hierarchy(name, Kind.FLAT)
    return Hierarchy(
        name, Kind.RANGES, (), Bands.fit(cells, rule.bands, rule.bounds, rule.censored)
    )


def _unsuited(name: str, option: str, cells: Texts) -> str:
    return (
        f"the `{option}` of the quasi column {name!r} do not suit its cells, which are of type "
        f"{cells.type}; list cells that are not numbers or dates under `missing`, or remove them"
    )


def hierarchy_from_grid(column: str, grid: Sequence[Sequence[str | None]]) -> Hierarchy:
    """The rows of an ARX file: each is a value followed by its ever wider labels."""
    lines = list(dict.fromkeys(filter(None, map(_tidied, grid))))
    if fault := _fault_in_shape(lines) or _fault_in_nesting(lines):
        raise InvalidInput(f"the hierarchy of the column {column!r} {fault}")
    values, *labels = zip(*lines, strict=True)
    if labels and len(set(labels[-1])) == 1:
        labels.pop()
    levels = [pa.array([value or None for value in values], pa.string())]
    for level in labels:
        # `*` stands for every value, so one that reaches it early keeps its label until the top.
        names = pa.array(level, pa.string())
        levels.append(pc.if_else(pc.equal(names, pa.scalar(HIDDEN)), levels[-1], names))
    return Hierarchy(column, Kind.FILE, tuple(levels))


def _tidied(row: Sequence[str | None]) -> Line:
    cells = [(cell or "").strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return tuple(cells)


def _fault_in_shape(lines: Sequence[Line]) -> str | None:
    if not lines:
        return "is empty; it needs a line for each value, such as 34;30-39;*"
    if len(lines[0]) > MOST_LEVELS:
        return f"has {len(lines[0])} levels, and may have {MOST_LEVELS} at most"
    for line in lines:
        if len(line) != len(lines[0]):
            return (
                f"gives {line[0]!r} {len(line) - 1} labels but {lines[0][0]!r} "
                f"{len(lines[0]) - 1}; every line needs as many, so repeat a label to fill a level"
            )
        if "" in line[1:]:
            return f"gives {line[0]!r} an empty label; repeat the one before it to fill that level"
    return None


def _fault_in_nesting(lines: Sequence[Line]) -> str | None:
    for level in range(len(lines[0]) - 1):
        firsts: dict[str, Line] = {}
        for line in lines:
            first = firsts.setdefault(line[level], line)
            if first[level + 1] != line[level + 1]:
                where = f" (on the lines of {first[0]!r} and {line[0]!r})" if level else ""
                return (
                    f"puts {line[level]!r} under both {first[level + 1]!r} and "
                    f"{line[level + 1]!r}{where}; it can be under only one label"
                )
    return None


def _without_zero_fraction(texts: Any) -> Texts:
    shorter: Texts = pc.replace_substring_regex(texts, r"(\d)\.0+(Z|[-+]\d{4})?$", r"\1\2")
    return shorter


def _prefixes(codes: Any) -> list[Texts]:
    """1305*, 130**, 13***, 1****. A short code stays as it is until a level cuts into it."""
    lengths = pc.utf8_length(codes)
    width = min(pc.max(lengths).as_py() or 0, MOST_LEVELS)
    return [
        pc.if_else(
            pc.less(lengths, pa.scalar(kept)),
            codes,
            pc.utf8_rpad(pc.utf8_slice_codeunits(codes, 0, kept), width, HIDDEN),
        )
        for kept in range(width - 1, 0, -1)
    ]
