"""A file as it is read under a policy."""

from tests.support.files import refused, saved
from trustveil.client.table_files import load_policy, load_rows
from trustveil.formats.options import ReadOptions

STAFF = "name;age;pay\nAl;31;45.000\nBo;Unknown;52.500\nCy;47;61.000\nDi;28;unknown\n"
COLUMNS = {
    "name": "identifier",
    "age": {"role": "quasi", "missing": ["unknown"]},
    "pay": {"role": "numeric", "missing": ["unknown"]},
}


def test_a_word_for_empty_leaves_the_other_cells_to_be_read_as_numbers(tmp_path):
    path, (policy, _) = saved(tmp_path, STAFF), load_policy({"columns": COLUMNS})
    rows = load_rows(path, policy, ReadOptions(decimal=","))
    assert rows["age"].to_pylist() == [31, None, 47, 28]
    assert rows["pay"].to_pylist() == [45000, 52500, 61000, None]
    with refused("--decimal"):
        load_rows(path, policy, ReadOptions())
