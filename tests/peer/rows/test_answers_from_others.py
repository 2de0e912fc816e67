"""What other peers answer is checked as strictly as what they ask."""

import numpy as np
import pytest

from tests.support.row_engines import dicts, random_rows, rows_of
from trustveil.errors import InvalidInput, Refused, Unavailable
from trustveil.recommend.rows.evidence import ItemSummary
from trustveil.transport.fan_out import FanOut
from trustveil.wire import evidence
from trustveil.wire.arrays import pack_rows


def page(askers=2, items=3, value=0.5):
    planes = np.full((1, askers, items), value, np.float32)
    return evidence.pack_page(planes, np.ones((askers, items), np.float32))


def test_pages_keep_three_digits_and_exact_support():
    rng = np.random.default_rng(0)
    planes = (rng.normal(size=(2, 5, 7)) * 10.0 ** rng.integers(-4, 4, (2, 5, 7))).astype(
        np.float32
    )
    support = rng.integers(60_000, size=(5, 7)).astype(np.float32)
    pages = (evidence.pack_page(planes[:, s].copy(), support[s]) for s in (slice(3), slice(3, 5)))
    rows, items = np.divmod(np.arange(35), 7)
    found = evidence.read_pairs(pages, (2, 5, 7), rows, items)
    assert found[:2] == pytest.approx(planes.reshape(2, -1), rel=2**-8)
    assert np.array_equal(found[2], support.ravel())


@pytest.mark.parametrize(
    "pages",
    [
        [],
        [page(askers=1)],
        [page(askers=3)],
        [page(askers=0), page()],
        [page(items=4)],
        [page(value=np.nan)],
        [page(value=np.inf)],
        [page(value=1e30)],
    ],
)
def test_a_malformed_answer_is_refused(pages):
    with pytest.raises(InvalidInput):
        evidence.read_pairs(iter(pages), (1, 2, 3), np.array([0, 1]), np.array([2, 0]))
    with pytest.raises(InvalidInput):
        evidence.read_shares(iter(pages), 2, 3)


def test_rows_cross_in_pages_and_must_be_as_announced(monkeypatch):
    monkeypatch.setattr(evidence, "_PAGE_CELLS", 50)
    rows = random_rows(np.random.default_rng(0), 20)
    pages = list(evidence.row_pages(rows))
    assert len(pages) > 3
    assert dicts(evidence.read_rows(iter(pages), 20, 30)) == dicts(rows)
    for sent, announced in ((pages, 21), (pages, 1), ([pack_rows(rows_of([{0: 1e20}], 30))], 1)):
        with pytest.raises(InvalidInput):
            evidence.read_rows(iter(sent), announced, 30)


@pytest.mark.parametrize(("total", "count"), [(0, -1), (0, 6), (1e9, 2), (np.nan, 2)])
def test_an_impossible_summary_is_refused(total, count):
    summary = evidence.pack_summary(ItemSummary(np.array([total]), np.array([count]), users=5))
    with pytest.raises(InvalidInput):
        evidence.unpack_summary(summary, 1)


def test_one_peers_failure_spoils_only_its_own_answer():
    failures = {"down": Unavailable, "garbled": InvalidInput, "closed": Refused}

    def ask(name):
        if name in failures:
            raise failures[name]("no")
        return name.upper()

    outcome = FanOut.of(["fine", *failures], ask)
    assert outcome == FanOut({"fine": "FINE"}, ["down", "garbled"], ["closed"])
