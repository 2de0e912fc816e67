"""Which column holds the users, the items and the rest, and the ids in such a column."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustveil.arrays.rows import Ints
from trustveil.common.ids import MAX_ID_LENGTH
from trustveil.errors import InvalidInput
from trustveil.formats.dates import DATE
from trustveil.formats.grid import Column, Grid, Marks, all_match, matches
from trustveil.formats.layout import Expectation, plain_name
from trustveil.formats.numerals import starts_with_numbers, whole_if_exact, without_placeholders
from trustveil.formats.options import ReadOptions


def _each(nouns: str, *endings: str) -> tuple[str, ...]:
    return tuple(noun + ending for ending in endings or ("",) for noun in nouns.split())


_USERS = (
    "user customer member reader reviewer patron client account person visitor borrower buyer "
    "player listener student kunde benutzer nutzer utilisateur usuario cliente utente gebruiker "
    "klant"
)
_ITEMS = (
    "item movie film book product joke song track article game business album video anime "
    "recipe course app artikel produkt buch produit livre producto produto prodotto libro"
)
_ID = ("id", "", "no", "nr", "number", "code")
ITEM_IDS = (
    *_each(_ITEMS, "id"),
    *_each("artistid iid isbn asin sku lineitemsku stockcode const tconst letterboxduri"),
)
NAMES = {
    "user": (*_each(_USERS, *_ID), *_each(_USERS, "name", "email"), "uid", "email"),
    "item": (*ITEM_IDS, *_each(_ITEMS, *_ID, "title", "name"), "title", "artist"),
    "rating": (
        *_each("my your user book movie star", "rating"),
        *_each("rating stars score overall grade vote value bewertung valoración valutazione"),
    ),
    "time": (
        *_each("timestamp time datetime ts eventtime unixreviewtime createdat ratedat daterated"),
        *_each("event order invoice review purchase loan watched", "date"),
        *_each("date dateread"),
    ),
    "kind": _each("kind eventtype event feedbacktype action behavior behaviour interaction type"),
    "count": _each(
        "count plays playcount quantity lineitemquantity qty weight hours playtime clicks views"
    ),
    "title": (
        *_each("title primarytitle"),
        *_each(_ITEMS, "title", "name"),
        *_each(f"name label bezeichnung nom nombre titel titre título titolo {_ITEMS} description"),
    ),
}
"""Plain names for each purpose, the likeliest first."""
INTERACTIONS = Expectation(
    known_names=frozenset(NAMES["user"] + NAMES["item"] + NAMES["rating"]), several_columns=True
)
MOST_UNNAMED_COLUMNS = 8

_OTHER_ID = re.compile(
    r"(?!order|session|rating|review|event|transaction|invoice|loan|row|u?uid|guid|val).+id"
)
_EPOCH = r"\d{9,13}|\d{16}"
_DATE = r"(\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4})([T ].*)?"
_ENDS_IN_YEAR = r".*\d.* (19|20)\d\d"
_OTHER_DATE = re.compile("releas|publi|birth|born|dob|join|regist|sign|expir|due|return|ship|deliv")
_PROBE_ROWS = 200
_MOST_KINDS = 12
_FEWEST_NUMBERED = 10


def named(grid: Grid, names: Sequence[str], taken: Sequence[int] = ()) -> int | None:
    """The column that has the first of these plain names."""
    own = {plain_name(name): at for at, name in enumerate(grid.names) if at not in taken}
    return next((own[name] for name in names if name in own), None)


def locate(
    grid: Grid, options: ReadOptions, needed: Sequence[str], optional: Sequence[str] = ()
) -> dict[str, int]:
    """Each purpose's column: as told, by its name or, only where there is no header, by place."""
    if options.user is not None:
        needed = [purpose for purpose in needed if purpose != "user"]
        if options.user_column or named(grid, NAMES["user"]) is not None:
            raise InvalidInput(f"{grid.path} names its own users", "read-own-users")
    purposes = (*needed, *optional)
    found = {
        purpose: grid.position(choice, purpose)
        for purpose in purposes
        if (choice := getattr(options, f"{purpose}_column")) is not None
    }
    if len(set(found.values())) < len(found):
        raise InvalidInput(f"{grid.path}: one column is named for two of {', '.join(found)}")
    if not grid.header:
        _add_placed(grid, found, purposes, needed)
    else:
        told = set(found)
        _add_named(grid, found, purposes)
        for purpose in sorted(found.keys() - told):
            _refuse_twin(grid, found[purpose], purpose)
        if options.user is not None and (at := named(grid, ["name"])) is not None:
            found.setdefault("item", at)
    for purpose in needed:
        if purpose not in found:
            raise InvalidInput(
                f"{grid.path}: cannot tell which column holds the {purpose}; "
                f"it has {grid.listing()}",
                "read-separator" if len(grid.names) == 1 else f"read-no-{purpose}",
            )
    return {purpose: found[purpose] for purpose in purposes if purpose in found}


def _add_named(grid: Grid, found: dict[str, int], purposes: Sequence[str]) -> None:
    for purpose in purposes:
        if (at := named(grid, NAMES[purpose], list(found.values()))) is not None:
            found.setdefault(purpose, at)
    free = {at: plain_name(name) for at, name in enumerate(grid.names) if at not in found.values()}
    other_ids = [at for at, name in free.items() if _OTHER_ID.fullmatch(name)]
    if len(other_ids) == 1 and "user" in found:
        found.setdefault("item", other_ids[0])
    for at, name in free.items() if "time" in purposes else ():
        timely = re.search("date|time|stamp|(at|on|ed)$", name)
        pattern = f"{_DATE}|{DATE}" + f"|{_EPOCH}|{_ENDS_IN_YEAR}" * bool(timely)
        if not _OTHER_DATE.search(name) and _begins_with(grid.columns[at], pattern):
            found.setdefault("time", at)


def _refuse_twin(grid: Grid, at: int, purpose: str) -> None:
    own = grid.names[at]
    for name, cells in zip(grid.names, grid.columns, strict=True):
        if (name == f"{own}_2" or plain_name(name) == plain_name(own)) and cells != grid.columns[
            at
        ]:
            raise InvalidInput(
                f"{grid.path}: both {own!r} and {name!r} may hold the {purpose}",
                f"read-column {purpose}-column",
            )


def _begins_with(cells: Column, pattern: str) -> bool:
    head = cells[:_PROBE_ROWS].cast(pa.string())
    return head.null_count < len(head) and all_match(head, pattern)


def _add_placed(
    grid: Grid, found: dict[str, int], purposes: Sequence[str], needed: Sequence[str]
) -> None:
    heads = {
        at: column[:_PROBE_ROWS].cast(pa.string())
        for at, column in enumerate(grid.columns)
        if at not in found.values()
    }
    # Among the first two columns, a long number is an id.
    times = [at for at in heads if _begins_with(heads[at], _DATE + f"|{_EPOCH}" * (at > 1))]
    free = [at for at in heads if at not in times]
    if 0 in free and len(free) > len(set(needed) - set(found)) and _numbers_rows(heads[0]):
        if "user" in needed and "user" not in found:
            raise grid.fault(0, 0, "may be a row's number, not a user", "read-swapped")
        free = free[1:] if "user" in found else free
    for purpose in needed:
        if purpose not in found and free:
            found[purpose] = free.pop(0)
            if purpose == "rating" and (
                len(grid.names) > MOST_UNNAMED_COLUMNS
                or not any(starts_with_numbers(heads[found[purpose]][row:][:1]) for row in range(3))
            ):
                del found[purpose]
    kinds = [
        at
        for at in free
        if _begins_with(heads[at], r"\pL[\pL_ -]*") and len(heads[at].unique()) <= _MOST_KINDS
    ]
    for purpose, candidates in (("time", times), ("kind", kinds)):
        if purpose in purposes and candidates:
            found.setdefault(purpose, candidates[0])


def _numbers_rows(head: Column) -> bool:
    counts = [[str(start + row) for row in range(len(head))] for start in (0, 1)]
    return len(head) >= _FEWEST_NUMBERED and head.to_pylist() in counts


def index_ids(grid: Grid, at: int) -> tuple[list[str], Ints]:
    """A column's distinct ids in order of appearance, and each row's place among them."""
    cells = grid.columns[at]
    if cells.null_count:
        grid.refuse(cells.is_null(), at, "is where an id should be", "read-incomplete")
    if grid.names[at] in grid.nested:
        grid.refuse(cells.is_valid(), at, "is a list or an object, not one id")
    encoded = as_ids(cells).combine_chunks().dictionary_encode()
    distinct: Column = pa.chunked_array([encoded.dictionary])
    index = np.asarray(encoded.indices.to_numpy(), np.int32)
    faults: list[tuple[Marks, str]] = [
        (matches(distinct, r"(?s).*[\x00-\x1f].*"), "is an id with a control character in it"),
        (matches(distinct, r"\d(\.\d+)?[Ee]\+[1-9]\d"), "is an id that a spreadsheet has rounded"),
        (
            pc.greater(pc.utf8_length(distinct), pa.scalar(MAX_ID_LENGTH)),
            f"is an id of more than {MAX_ID_LENGTH} characters",
        ),
    ]
    for faulty, cause in faults:
        if pc.any(faulty).as_py():
            grid.refuse(faulty.take(index), at, cause)
    # Read as an id, an export's mark for none would make one person out of all the guests.
    known = without_placeholders(distinct)
    if 0 < known.null_count < len(known) and all_match(known, r"\d+(\.0)?"):
        grid.refuse(known.is_null().take(index), at, "is not an id like the others", "read-number")
    return [str(name) for name in distinct.to_pylist()], index


def as_ids(cells: Column) -> Column:
    cells = whole_if_exact(cells).cast(pa.string())
    # pandas and spreadsheets write whole numbers so once they have taken them for fractions.
    return pc.utf8_slice_codeunits(cells, 0, -2) if all_match(cells, r"\d+\.0") else cells
