"""A list's conditions are other people's text: they choose the right items or are refused."""

from hypothesis import given, settings
from hypothesis import strategies as st

from trustveil.common.ids import plain_id
from trustveil.common.list_options import ListOptions
from trustveil.errors import InvalidInput
from trustveil.network.catalogue import Catalogue
from trustveil.peer.items import ItemIndex, Stock, StockItem

GENRES = {"1": ("drama", "war"), "2": ("é",), "3": ()}
INDEX = ItemIndex(
    Catalogue(), Stock([StockItem(item, "", {"genre": values}) for item, values in GENRES.items()])
)
PIECES = st.sampled_from(["Drama", "war", "e\u0301", "|", "|", *" =:*\0\ud800"]) | st.text(
    max_size=2
)
TEXTS = st.lists(PIECES, max_size=4).map("".join)
PAIRS = st.tuples(st.sampled_from(["genre", " Genre"]), TEXTS)
ODD = st.none() | st.integers() | TEXTS | st.lists(TEXTS | st.none(), max_size=3)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(PAIRS, min_size=1, max_size=2) | st.lists(ODD, max_size=2) | ODD)
def test_any_filter_chooses_the_items_that_match_or_is_refused(where):
    try:
        options = ListOptions.of(5, where=where)
        allowed = INDEX.allowed(options)
    except InvalidInput:
        return
    wanted = [{plain_id(part).casefold() for part in text.split("|")} for _, text in options.where]
    assert allowed.tolist() == [all(some & {*own} for some in wanted) for own in GENRES.values()]
