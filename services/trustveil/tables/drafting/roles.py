"""One column's role, with the reason for it.

Only a column that is recognised as something that others know about a person becomes `quasi`,
since quasi cells are generalised but never randomised. Anything unrecognised is sensitive (R10).
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from trustveil.tables.drafting.names import ColumnName
from trustveil.tables.drafting.values import ColumnValues
from trustveil.tables.policy import PREFIX, ColumnRole

_CONTACT = r".*\S@\S+\.\S.*|https?://.*|(\d{1,3}\.){3}\d{1,3}|\d{3}-\d\d-\d{4}|\+\d[\d -]{7,}"
_UUID = r"(?i)[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}"
_MOST_CODES = 6
_FEWEST_HOLDERS = 5


@dataclass(frozen=True)
class Guess:
    role: ColumnRole
    reason: str
    options: Mapping[str, object] = field(default_factory=dict)
    is_id: bool = False
    """Whether equal cells mean the same person or thing, which equal names need not."""


def guess(name: ColumnName, values: ColumnValues) -> Guess:
    if pa.types.is_nested(values.cells.type) or not values.filled:
        return Guess(ColumnRole.IDENTIFIER, "empty, or not plain values")
    for recognise in (_as_date, _as_description, _as_identifier):
        if found := recognise(name, values):
            return found
    return _as_number(name, values) if values.is_number else _as_text(name, values)


def _as_date(name: ColumnName, values: ColumnValues) -> Guess | None:
    if pa.types.is_timestamp(values.cells.type) or pa.types.is_date(values.cells.type):
        return Guess(ColumnRole.QUASI, "dates, which others may know")
    if name.is_id or name.is_person_id or name.is_quantity:
        return None
    formats = values.date_formats()
    missing = {"missing": [0, "00000000", 99999999]} if formats and values.share("0+|9+") else {}
    if len(formats) == 1 or "%Y%m%d" in formats:
        return Guess(
            ColumnRole.QUASI, "dates written as digits", {"date_format": formats[0], **missing}
        )
    if name.is_date and values.share(r"(19|20)\d\d(0[1-9]|1[0-2])") == 1:
        return Guess(ColumnRole.QUASI, "months written as digits", {"date_format": "%Y%m"})
    if formats or (name.is_date and values.share(r"\d{5,}") > 0.9):
        reason = 'dates in a doubtful form; to release them, give role = "quasi" and a date_format'
        return Guess(ColumnRole.IDENTIFIER, reason)
    return None


def _as_description(name: ColumnName, values: ColumnValues) -> Guess | None:
    """What others may know about a person."""
    if name.is_postal or (name.is_area_code and values.share(r"\d{4,}") > 0.5):
        return Guess(ColumnRole.QUASI, "area codes, hidden from the right", {"hierarchy": PREFIX})
    if name.is_coordinate and values.is_number:
        return Guess(ColumnRole.QUASI, "a location, by its name")
    if not name.is_description:
        return None
    if values.is_number:
        return _quantity(ColumnRole.QUASI, "others may know it, by its name", values)
    if values.distinct > max(values.filled / _FEWEST_HOLDERS, 20):
        return Guess(
            ColumnRole.IDENTIFIER, "others may know it, and too few share a value to show it"
        )
    return Guess(ColumnRole.QUASI, "others may know it, by its name")


def _as_identifier(name: ColumnName, values: ColumnValues) -> Guess | None:
    measured = values.is_number and (name.is_quantity or (values.numbers % 1).any())
    few = values.distinct <= min(values.filled / _FEWEST_HOLDERS, 2)
    secret = (name.is_sensitive or name.has("drug medication test")) and values.repeats
    if name.is_person_id and not few:
        return Guess(ColumnRole.IDENTIFIER, "a person's id, by its name", is_id=True)
    numbered = name.is_id and not measured and values.share(r".*\d.*") > 0.5
    if (numbered or name.has("id")) and not (few or secret):
        return Guess(ColumnRole.IDENTIFIER, "an id, by its name", is_id=True)
    if name.is_contact and not (measured or few or secret):
        return Guess(ColumnRole.IDENTIFIER, "a name or contact detail, by its name")
    if name.is_only("prefix suffix"):
        return Guess(ColumnRole.IDENTIFIER, "part of a name")
    if values.is_typed_number:
        return None
    if values.share(_UUID) > 0.5:
        return Guess(ColumnRole.IDENTIFIER, "ids, by their form", is_id=True)
    if values.share(_CONTACT) > 0.1:
        return Guess(ColumnRole.IDENTIFIER, "contact details, by their form")
    return None


def _as_number(name: ColumnName, values: ColumnValues) -> Guess:
    numbers, distinct = values.numbers, values.distinct
    if name.is_code and distinct <= values.filled * 0.9:
        return Guess(ColumnRole.CATEGORY, "codes, by its name")
    if values.filled < _FEWEST_HOLDERS:
        return Guess(ColumnRole.IDENTIFIER, "too few numbers to hide")
    if values.is_typed_number and numbers[0] >= 0:
        mean = np.asarray(values.cells.drop_null().cast(pa.float64(), safe=False)).mean()
        if name.is_survey_weight or (name.is_only("weight wt") and abs(mean - 1) < 0.05):
            return Guess(ColumnRole.WEIGHT, "a survey weight, by its name")
    if values.is_whole and distinct <= min(_MOST_CODES, values.filled / 3):
        small = np.abs(numbers).max() < 10 and (not name.is_quantity or numbers[-1] <= 1)
        if small or (values.counts.min() >= _FEWEST_HOLDERS and not name.is_quantity):
            return Guess(ColumnRole.CATEGORY, "a few whole numbers, taken for codes")
    if values.is_typed_number and not name.is_quantity and (found := _as_label(name, values)):
        return found
    return _quantity(ColumnRole.NUMERIC, "a quantity", values)


def _as_label(name: ColumnName, values: ColumnValues) -> Guess | None:
    """Numbers that name something, where the column's name does not say so."""
    numbers, distinct = values.numbers, values.distinct
    one_width = values.is_whole and len(str(int(numbers[0]))) == len(str(int(numbers[-1])))
    years = numbers[0] >= 1800 and numbers[-1] <= 2100
    if distinct >= 10 and values.runs_in_order and not years:
        return Guess(ColumnRole.IDENTIFIER, "serial numbers", is_id=True)
    if name.is_code or (one_width and numbers[0] >= 10**5 and distinct > values.filled / 20 > 0.5):
        return Guess(ColumnRole.IDENTIFIER, "long numbers that look like ids", is_id=True)
    # Measurements lie close together or on round numbers. Codes are scattered, and they repeat.
    scattered = distinct > 2 and numbers[0] >= 10 and np.median(np.diff(numbers)) > 5
    if scattered and distinct <= values.filled / 4 and np.mean(numbers % 5 == 0) < 0.7:
        return Guess(ColumnRole.CATEGORY, "scattered numbers that repeat, taken for codes")
    return None


def _quantity(role: ColumnRole, reason: str, values: ColumnValues) -> Guess:
    options: dict[str, object] = {}
    if values.is_censored:
        options["censored"] = True
        reason += "; a cell with < or > is read as its limit"
    if codes := values.missing_codes():
        options["missing"] = codes
        reason += "; it has customary codes for no answer"
    if values.has_other_words:
        reason += "; some cells are words, which must be listed under `missing`"
    return Guess(role, reason, options)


def _as_text(name: ColumnName, values: ColumnValues) -> Guess:
    coded = name.is_code and values.repeats
    if values.distinct > max(values.filled * (0.9 if coded else 0.5), _MOST_CODES):
        is_id = values.share(r"\S*\d\S*") == 1 and not coded and not values.share(r".*[:%].*")
        return Guess(ColumnRole.IDENTIFIER, "text that is different in most rows", is_id=is_id)
    if name.is_sensitive or name.is_code:
        return Guess(
            ColumnRole.CATEGORY, f"{'sensitive' if name.is_sensitive else 'codes'}, by its name"
        )
    return Guess(ColumnRole.CATEGORY, "not recognised, so treated as sensitive")
