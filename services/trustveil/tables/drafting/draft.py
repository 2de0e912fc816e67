"""The policy as TOML. It holds no cell and no bound, because policies get passed around."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pyarrow as pa
import tomli_w

from trustveil.arrays.parallel import on_all_cores
from trustveil.tables.cells import column_array, decode_dictionary
from trustveil.tables.drafting.names import ColumnName
from trustveil.tables.drafting.roles import Guess, guess
from trustveil.tables.drafting.values import ColumnValues
from trustveil.tables.people import person_column
from trustveil.tables.policy import ColumnRole

_REAL_LEVELS = {"trusted": (0.25, 5, 0.1), "partner": (0.5, 10, 0.25)}
_EPISODES = "record case study"
_FEWEST_PEOPLE = 10
_ROWS_COMPARED = 50_000
_NO_KEY = """\
# No column tells the rows apart, so this table could never be refreshed and nobody could be erased
# from it. To allow that, give the file a column of ids and draft again."""
_HEAD = """\
# These roles are guesses, each with its reason. In doubt, a column is treated as sensitive.
#   identifier  never released
#   quasi       what others may know of a person; generalised until k people look alike
#   numeric     gets Gaussian noise
#   category    some cells are replaced at random, and rare values are hidden
#   weight      a survey weight; gets noise that keeps weighted figures right

scale = "rank"          # or "linear"
method = "partition"    # or "datafly"\
"""


@dataclass
class _DraftedColumn:
    name: ColumnName
    values: ColumnValues
    guess: Guess

    def leave_out(self, reason: str) -> None:
        self.guess = Guess(ColumnRole.IDENTIFIER, reason)


def draft(table: pa.Table, hierarchies: Mapping[str, str], file: Mapping[str, object]) -> str:
    """A policy that is safe unedited, given any hierarchy files by column and the read options."""

    def drafted(header: str) -> _DraftedColumn:
        name, values = (
            ColumnName(header),
            ColumnValues(decode_dictionary(column_array(table, header))),
        )
        guessed = guess(name, values)
        if header in hierarchies and (guessed.role == ColumnRole.QUASI or name.is_description):
            guessed = Guess(
                ColumnRole.QUASI, "others may know it", {"hierarchy": hierarchies[header]}
            )
        return _DraftedColumn(name, values, guessed)

    columns = on_all_cores(drafted, table.column_names)
    person = _person(table, columns)
    _leave_out_finer_forms(columns)
    _leave_out_derived(columns)
    key = _key(columns) or person
    if key and not person and not key.name.is_person_id:
        # Each person has one row so far, but a later extract may bring their second visit.
        person = next(filter(_names_people, columns), None)
    lines = [_HEAD]
    if key:
        lines.append(f"key = {_toml(key.name.text)}    # recognises rows in a later extract")
    else:
        lines.append(_NO_KEY)
    if person:
        lines.append(f"person = {_toml(person.name.text)}    # k and epsilon count these, not rows")
    if file:
        lines += ["", tomli_w.dumps({"file": dict(file)}).rstrip("\n")]
    entries = [_entry(column) for column in columns]
    width = max((len(entry) for entry in entries if len(entry) <= 60), default=0)
    lines += ["", "[columns]"]
    lines += [f"{e:{width}}  # {c.guess.reason}" for e, c in zip(entries, columns, strict=True)]
    lines += ["", "[levels]    # real rows, each at least as strict as the one above"]
    people = person.values.distinct if person else len(table)
    for name, (noise, k, rate) in _REAL_LEVELS.items():
        lines.append(f"{name} = {{ noise = {noise}, k = {min(k, people)}, replace = {rate} }}")
    lines.append("public = { epsilon = 1 }    # synthetic: it holds no real row")
    return "\n".join(lines) + "\n"


def _person(table: pa.Table, columns: list[_DraftedColumn]) -> _DraftedColumn | None:
    """The column that tells people apart, if they have several rows. Every id that repeats is
    either taken for the person, or has the reason why not added to its own.
    """
    ids = [column for column in columns if column.guess.is_id]
    complete = [column for column in ids if column.values.filled >= 0.9 * len(table)]
    complete.sort(key=lambda column: -column.values.distinct)
    repeating = [column for column in complete if column.values.repeats]
    # A record or case that has a row of its own may still be one of a patient's many.
    named = [
        column
        for column in complete
        if column.name.is_person_id
        and (column.values.distinct >= _FEWEST_PEOPLE or not column.name.has(_EPISODES))
    ]
    named.sort(key=lambda column: column.name.has(_EPISODES) and not column.values.repeats)
    if named and (named[0].values.repeats or not named[0].name.has(_EPISODES)):
        person = named[0] if named[0].values.repeats else None
    else:
        enough = (column for column in repeating if column.values.distinct >= _FEWEST_PEOPLE)
        person = _fixing_a_detail(table, columns) or next(enough, None)
    if person and person.guess.role != ColumnRole.IDENTIFIER:
        person.leave_out("each of its values has one age or date of birth, as a person has")
    for column in ids:
        if column.values.repeats and column is not person:
            reason = f"{column.guess.reason}; it repeats, so make it `person` if it names people"
            column.guess = replace(column.guess, reason=reason)
    return person


def _names_people(column: _DraftedColumn) -> bool:
    is_named = column.guess.is_id and column.name.is_person_id and not column.name.has(_EPISODES)
    return is_named and column.values.distinct == len(column.values.cells)


def _fixing_a_detail(table: pa.Table, columns: list[_DraftedColumn]) -> _DraftedColumn | None:
    def names(role: ColumnRole) -> list[str]:
        return [column.name.text for column in columns if column.guess.role == role]

    lifelong = [c for c in columns if c.name.is_lifelong and c.guess.role == ColumnRole.QUASI]
    unexplained = [
        column.name.text
        for column in columns
        if column.guess.role in (ColumnRole.CATEGORY, ColumnRole.NUMERIC)
        and (column.values.is_whole or not column.values.is_number)
        and not column.name.is_quantity
        and not any(_moves_with(column.values, other.values) for other in lifelong)
    ]
    found = person_column(
        table, names(ColumnRole.IDENTIFIER), names(ColumnRole.QUASI)
    ) or person_column(table, unexplained, [column.name.text for column in lifelong])
    return next((column for column in columns if column.name.text == found), None)


def _moves_with(one: ColumnValues, other: ColumnValues) -> bool:
    """As a year of birth does with an age."""
    if not (one.is_typed_number and other.is_typed_number):
        return False
    pair = np.array(
        [np.asarray(each.cells.cast(pa.float64(), safe=False)) for each in (one, other)]
    )
    pair = pair[:, ~np.isnan(pair).any(axis=0)]
    return bool(pair.size and np.ptp(pair, axis=1).all() and abs(np.corrcoef(pair)[0, 1]) > 0.95)


def _leave_out_finer_forms(columns: list[_DraftedColumn]) -> None:
    """Every quasi column takes detail from the others, so one that adds only precision goes."""
    quasi = [column for column in columns if column.guess.role == ColumnRole.QUASI]
    postal = any(column.name.is_postal for column in quasi)
    placed = postal or any(column.name.is_place for column in quasi)
    aged = any(column.name.is_lifelong and not column.name.has("months") for column in quasi)
    for column in quasi:
        other_code = postal and column.name.is_area_code and not column.name.is_postal
        if other_code or (placed and column.name.is_coordinate):
            column.leave_out("another column gives the place")
        elif aged and column.name.is_lifelong and column.name.has("months"):
            column.leave_out("another column gives the age")
        elif column.name.is_description and any(
            other.name.words == column.name.words
            and column.values.filled < 0.9 * other.values.filled
            for other in quasi
        ):
            column.leave_out("another column gives the same for more rows")


def _leave_out_derived(columns: list[_DraftedColumn]) -> None:
    """A column that restates another, and is disguised apart from it, would undo its disguise."""
    quasi, categories, numbers = (
        [column for column in columns if column.guess.role == role]
        for role in (ColumnRole.QUASI, ColumnRole.CATEGORY, ColumnRole.NUMERIC)
    )
    for number, category in product(numbers, categories):
        if number.values.distinct == category.values.distinct and _determines(category, number):
            number.leave_out(f"it says the same as {category.name.text!r}")
    for category, known in product(categories, quasi):
        varied = category.values.distinct > 1 and category.values.counts.min() > 4
        if varied and not category.name.is_sensitive and _determines(known, category):
            category.leave_out(f"it follows from {known.name.text!r}")


def _determines(one: _DraftedColumn, other: _DraftedColumn) -> bool:
    step = len(one.values.cells) // _ROWS_COMPARED + 1
    pairs = pa.table([each.values.cells[::step] for each in (one, other)], ["one", "other"])
    values = len(pairs["one"].unique())
    return values <= len(pairs) / 5 and values == len(
        pairs.group_by(["one", "other"]).aggregate([])
    )


def _key(columns: list[_DraftedColumn]) -> _DraftedColumn | None:
    """An id that every row has to itself. A row number changes from one extract to the next."""
    unique = [
        column
        for column in columns
        if column.guess.is_id
        and column.values.distinct == len(column.values.cells)
        and not column.name.is_row_number
    ]
    return max(
        unique, key=lambda column: column.name.is_id or column.name.is_person_id, default=None
    )


def _entry(column: _DraftedColumn) -> str:
    options = {"role": column.guess.role.value, **column.guess.options}
    inline = ", ".join(f"{option} = {_toml(value)}" for option, value in options.items())
    key = tomli_w.dumps({column.name.text: 0}).removesuffix(" = 0\n")
    return f"{key} = {{ {inline} }}"


def _toml(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return tomli_w.dumps({"_": value}).removeprefix("_ = ").removesuffix("\n")
