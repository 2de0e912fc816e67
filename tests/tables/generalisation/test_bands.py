from datetime import date, datetime, time
from decimal import Decimal
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest

from tests.support.ladders import METHODS, ladder_of
from trustveil.errors import InvalidInput

pytestmark = pytest.mark.rule("R10")


def labels(values, k=2, **rule):
    return ladder_of({"x": values}, rule=rule).generalised(k).labels()["x"].to_pylist()


def spans(texts, parse=float):
    ends = ([parse(end) for end in text.split(" to ")] for text in set(texts) - {"*"})
    return [(both[0], both[-1]) for both in ends]


@pytest.mark.parametrize(
    ("values", "rule", "first", "second"),
    [
        ([-10, -9, 31, 37], {}, "-10 to -6", "30 to 39"),
        ([30, 34, 35, 35], {"bands": 5}, "30 to 34", "35 to 39"),
        ([0.3, 0.35, 0.7, 0.7], {"bands": 0.1}, "0.3 to 0.4", "0.7 to 0.8"),
        ([Decimal(n) / 10 for n in (3, 3, 6, 7)], {"bands": 0.1}, "0.3 to 0.4", "0.6 to 0.8"),
        ([-0.0, 0.0, 1e300, float("inf")], {"bands": 1}, "0", "*"),
        ([3, 18, 91, 104], {"bounds": [18, 90]}, "19 or less", "90 or more"),
        ([20, 24, 86, 89], {"censored": True}, "24 or less", "85 or more"),
        ([date(1968, 2, 3), date(1968, 2, 29), None, None], {}, "1968-02-01 to 1968-02-29", None),
        (
            [date(1961, 5, 5), date(1963, 5, 5), date(1971, 1, 1), date(1979, 1, 1)],
            {"bands": 5},
            "1960-01-01 to 1964-12-31",
            "1970-01-01 to 1979-12-31",
        ),
        (
            [date(1900, 5, 5), date(1920, 1, 1), date(2001, 2, 1), date(2001, 3, 1)],
            {"bands": "year", "bounds": [date(1930, 1, 1), "2020-01-01"]},
            "1930-12-31 or less",
            "2001-01-01 to 2001-12-31",
        ),
        (
            [datetime(2020, 1, 1, 1), datetime(2020, 1, 1, 5), *[datetime(2020, 3, 1, 2)] * 2],
            {},
            "2020-01-01",
            "2020-03-01 02:00:00",
        ),
        (
            [time(9, 1), time(9, 14), time(14), time(14, 50)],
            {},
            "09:00:00 to 09:15:00",
            "14:00:00 to 15:00:00",
        ),
    ],
)
def test_ranges_have_round_ends_and_hold_their_edge_values(values, rule, first, second):
    assert labels(values, **rule) == [first, first, second, second]


@pytest.mark.parametrize("method", METHODS)
def test_the_labels_of_all_levels_nest_and_are_few(method):
    rng = np.random.default_rng(0)
    table = {"age": rng.integers(18, 79, 2000), "town": rng.integers(30, size=2000).astype(str)}
    ladder = ladder_of(table, method=method)
    copies = [ladder.generalised(k).labels()["age"].to_pylist() for k in (5, 10, 50)]
    ranges = spans(text for copy in copies for text in copy)
    assert 1 < len(ranges) < 61 + 25
    for (a, b), (c, d) in combinations(sorted(ranges, key=lambda r: (r[0], -r[1])), 2):
        assert b < c or (a <= c and d <= b)


def test_no_end_is_somebody_s_own_value():
    rng = np.random.default_rng(0)
    latitudes = rng.normal(42, 1, 1000)
    assert not np.isin(spans(labels(latitudes, 5)), latitudes).any()
    born = rng.integers(-15_000, 15_000, 1000).astype("datetime64[D]")
    for first, last in spans(labels(born, 5), date.fromisoformat):
        assert first.day == 1 and date.fromordinal(last.toordinal() + 1).day == 1


def test_no_range_stretches_to_an_outlier():
    wages = [*np.random.default_rng(0).integers(20_000, 90_000, 199).tolist(), 5_000_000]
    shown = labels(wages, 5)
    assert shown[-1] == "*"
    assert max(high for _, high in spans(shown)) < 200_000


def test_bands_are_the_finest_labels_even_where_k_asks_for_nothing():
    assert labels([31, 31, 47], 1, bands=5) == ["30 to 34", "30 to 34", "45 to 49"]


@pytest.mark.parametrize(
    ("values", "rule"),
    [(["7", ">89"], {"bands": 5}), ([1, 2], {"bands": "year"}), ([date.min], {"bounds": [0, 1]})],
)
def test_options_that_do_not_suit_the_cells_are_refused(values, rule):
    with pytest.raises(InvalidInput, match=f"`{next(iter(rule))}` of the quasi column 'x'"):
        labels(pa.array(values), **rule)
