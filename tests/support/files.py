"""Files saved the way people save them."""

import re
from contextlib import contextmanager
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest

from trustveil.cli.main import advice
from trustveil.errors import InvalidInput
from trustveil.formats.writing import write_table

EXPORTS = Path(__file__).parents[1] / "formats" / "exports"
"""Invented data in the layouts that other programs export."""


@contextmanager
def refused(match):
    """Expect a refusal whose words, as the command line gives them, match."""
    with pytest.raises(InvalidInput) as raised:
        yield
    assert re.search(match, advice(raised.value)), advice(raised.value)
    assert " --" not in str(raised.value)


def saved(folder, content, name="data.csv", encoding="utf-8"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def workbook(folder, name="data.xlsx", **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(folder / name)
    return folder / name


def save_ratings(ratings, path):
    columns = {
        "user": pa.array(ratings.users).take(ratings.user_index),
        "item": pa.array(ratings.items).take(ratings.item_index),
        "rating": ratings.values,
    }
    write_table(pa.table(columns), path)
    return path
