import pytest

from tests.support.files import refused, saved
from trustveil.formats.catalogue import read_items
from trustveil.formats.options import ReadOptions

TITLES = ['"Up" (2009)', "Misérables, Les"]


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ('007::"Up" (2009)::A|B\n8::Misérables, Les::C|D\n', "cp1252"),
        ('movieId,title,genres\n007,"""Up"" (2009)",A|B\n8,"Misérables, Les",C\n', "utf-8"),
        ('Name;Year;ID\n"""Up"" (2009)";2009;007\nMise\u0301rables, Les;1995;8\n', "utf-16"),
        ('007|"""Up"" (2009)"|01-Jan-2009||0|1\n8|Misérables, Les|||1|0\n', "latin-1"),
    ],
)
def test_ids_and_titles_are_found(tmp_path, content, encoding):
    items = read_items(saved(tmp_path, content, encoding=encoding), ReadOptions(encoding=encoding))
    assert (items.ids, items.titles, items.popularity) == (["007", "8"], TITLES, None)


@pytest.mark.parametrize("header", ["", "item\n"])
def test_a_bare_list_has_ids_only(tmp_path, header):
    items = read_items(saved(tmp_path, header + "Toy Story\nDune\nMad Max\n"))
    assert (items.ids, items.titles) == (["Toy Story", "Dune", "Mad Max"], None)


def test_only_a_column_so_named_is_popularity(tmp_path):
    assert read_items(saved(tmp_path, "a,10\nb,20\n")).popularity is None
    items = read_items(saved(tmp_path, "item,popularity\na,1\nb,20\na,10\n"))
    assert (items.ids, items.titles, items.popularity.tolist()) == (["a", "b"], None, [10, 20])
    with refused(r"line 3.*'-2' is not a popularity"):
        read_items(saved(tmp_path, "item,popularity\na,1\nb,-2\n"))


def test_a_total_is_not_an_item(tmp_path):
    with refused(r"line 4.*--skip-footer"):
        read_items(saved(tmp_path, "item,popularity\na,1\nb,20\nTotal,21\n"))


def test_another_encoding_is_read_when_named(tmp_path):
    path = saved(tmp_path, "id,title\n1,Солярис Сталкер\n", encoding="cp1251")
    assert read_items(path, ReadOptions(encoding="cp1251")).titles == ["Солярис Сталкер"]
    with refused("--encoding"):
        read_items(path, ReadOptions())


@pytest.mark.parametrize(
    ("name", "count"),
    [("ml-100k/u.item", 1682), ("ml-1m/movies.dat", 3883), ("ml-latest-small/movies.csv", 9742)],
)
def test_public_catalogues_are_read(data_dir, name, count):
    items = read_items(data_dir / name, ReadOptions(encoding=None if "csv" in name else "latin-1"))
    assert len(items.ids) == count
    assert "Misérables, Les (1995)" in items.titles
