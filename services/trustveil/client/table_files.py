"""An owner's files: a table, its policy, and the hierarchies that the policy names."""

import glob
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from trustveil.arrays.parallel import on_all_cores
from trustveil.common.validation import Validated
from trustveil.errors import InvalidInput, listed
from trustveil.formats.layout import plain_name
from trustveil.formats.options import AS_FOUND, LAYOUT, ReadOptions
from trustveil.formats.summary import ReadSummary
from trustveil.formats.tables import read_hierarchy, read_table
from trustveil.formats.text import read_toml
from trustveil.tables.cells import Cells, column_array, distinct, infer_type
from trustveil.tables.policy import ColumnRole, Policy


class _FileSection(Validated):
    file: ReadOptions


def draft_policy(
    path: Path,
    options: ReadOptions = AS_FOUND,
    on_read: Callable[[ReadSummary], None] | None = None,
) -> str:
    """A policy for the file, to check and edit. It records `options`, so `add` needs none."""
    from trustveil.tables.drafting.draft import draft

    table = read_table(path, options)
    if on_read:
        on_read(ReadSummary(path, len(table), {"columns": listed(table.column_names)}))
    return draft(table, _hierarchies_beside(path, table, options), _given(options))


def load_policy(source: Path | Mapping[str, Any]) -> tuple[Policy, dict[str, list[list[str]]]]:
    """The policy, and the rows of each of its hierarchy files by column."""
    if isinstance(source, Path):
        policy, folder = Policy.parse(read_toml(source), str(source)), source.parent
    else:
        policy, folder = Policy.parse(source, "the policy"), Path()
    grids = {}
    for name, column in policy.columns.items():
        if column.hierarchy_file is not None:
            path = folder / column.hierarchy_file
            if not path.is_file():
                raise InvalidInput(
                    f"the hierarchy of the column {name!r} should be at {path}, which is not a "
                    "file; its path is relative to the policy"
                )
            grids[name] = read_hierarchy(path, _recorded(policy, only=["encoding"]))
    return policy, grids


def load_rows(
    source: Path | pa.Table,
    policy: Policy,
    options: ReadOptions,
    text_columns: Collection[str] | None = None,
) -> pa.Table:
    """The rows, ready to send. For an append, `text_columns` are those stored as text."""
    table = source if isinstance(source, pa.Table) else _read(source, policy, options, text_columns)
    table = table.rename_columns(_policy_names(table.column_names, policy))
    policy.check_columns(table.column_names)
    if not len(table):
        raise InvalidInput("the table has no rows")

    def packed(name: str) -> Any:
        repetitive = policy.columns[name].role in (ColumnRole.QUASI, ColumnRole.CATEGORY)
        column = table[name]
        return column.dictionary_encode() if repetitive and column.type == pa.string() else column

    return pa.table(on_all_cores(packed, table.column_names), names=table.column_names)


def _read(
    path: Path, policy: Policy, options: ReadOptions, text_columns: Collection[str] | None
) -> pa.Table:
    # A layout is true of one file only: skipping a footer that is not there would lose a row.
    lasting = [key for key in policy.file if text_columns is None or key not in LAYOUT]
    options = replace(_recorded(policy, only=lasting), **_given(options))
    numbers, text = [], list(text_columns or ())
    for name, column in policy.columns.items():
        if column.role.reads == "number" or column.censored:
            numbers.append(name)
        elif column.role.reads == "text" or column.hierarchy is not None:
            text.append(name)
    is_synthesised = any(level.synthetic for level in policy.levels.values())
    table = read_table(
        path,
        options,
        numbers,
        text,
        missing={name: list(map(str, column.missing)) for name, column in policy.columns.items()},
        date_formats={n: c.date_format for n, c in policy.columns.items() if c.date_format},
        censored=[name for name, column in policy.columns.items() if column.censored],
        # One person's cell must not decide how everyone else's is read, which epsilon forbids.
        of_one_type=policy.named(ColumnRole.QUASI) if is_synthesised else (),
    )
    if path.suffix.lower() == ".parquet":
        return table
    as_written = {*policy.named(ColumnRole.CATEGORY), *policy.named(ColumnRole.KEEP)} - {
        *(text_columns or ())
    }
    for at, ruled in enumerate(_policy_names(table.column_names, policy)):
        if ruled in as_written and (field := table.field(at)).type == pa.string():
            cells = infer_type(column_array(table, field.name))
            table = table.set_column(at, field.name, pa.chunked_array([cells]))
    return table


def _recorded(policy: Policy, only: Collection[str]) -> ReadOptions:
    recorded = {key: value for key, value in policy.file.items() if key in only}
    return _FileSection.parse({"file": recorded}, "the policy").file


def _policy_names(names: Sequence[str], policy: Policy) -> list[str]:
    """Each header as the policy spells it, where they differ only in case or spacing."""
    unused: dict[str, list[str]] = {}
    for name in policy.columns.keys() - set(names):
        unused.setdefault(plain_name(name), []).append(name)
    fitting = ([] if name in policy.columns else unused.get(plain_name(name), []) for name in names)
    return [fit[0] if len(fit) == 1 else name for name, fit in zip(names, fitting, strict=True)]


def _given(options: ReadOptions) -> dict[str, Any]:
    values = {field.name: getattr(options, field.name) for field in fields(options)}
    return {key: value for key, value in values.items() if value != getattr(AS_FOUND, key)}


def _hierarchies_beside(path: Path, table: pa.Table, options: ReadOptions) -> dict[str, str]:
    """Files named as ARX names them, NAME_hierarchy_COLUMN.csv, that list the column's values."""
    prefix = f"{path.stem}_hierarchy_"
    found = {
        file.stem.removeprefix(prefix): file.resolve()
        for file in path.parent.glob(f"{glob.escape(prefix)}*.csv")
    }
    return {
        name: str(file)
        for name, file in found.items()
        if name in table.column_names
        and _lists_all(file, column_array(table, name), options.encoding)
    }


def _lists_all(file: Path, cells: Cells, encoding: str | None) -> bool:
    values = distinct(cells).drop_null().cast(pa.string()).to_pylist()
    return {row[0] for row in read_hierarchy(file, ReadOptions(encoding=encoding))}.issuperset(
        values
    )
