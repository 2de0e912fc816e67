"""Files saved the way people save them."""

import openpyxl
import pyarrow as pa

from trustveil.formats.writing import write_table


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
