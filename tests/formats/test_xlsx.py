import tempfile

import pyarrow as pa
import pytest
from xlsxwriter import Workbook

from trustveil.formats.writing import write_table


def test_a_workbook_that_fails_leaves_no_row_in_the_temporary_folder(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    held = []

    def fail(book):
        held.extend(path for path in scratch.rglob("*") if path.is_file())
        raise MemoryError

    monkeypatch.setattr(Workbook, "close", fail)
    with pytest.raises(MemoryError):
        write_table(pa.table({"diagnosis": ["flu"] * 1000}), tmp_path / "copy.xlsx")
    assert held, "the rows should have been in the temporary folder when the write failed"
    assert list(tmp_path.rglob("*")) == [scratch]
