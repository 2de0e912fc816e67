"""What the row engines send: disguised rows, and figures for every item, page by page."""

from collections.abc import Iterator

import numpy as np

from trustveil.arrays.rows import Floats, Ints, Rows
from trustveil.arrays.sparse import part, spans
from trustveil.errors import InvalidInput, LimitExceeded
from trustveil.network.catalogue import MAX_ITEMS
from trustveil.recommend.rows.evidence import ItemSummary
from trustveil.recommend.rows.recommender import BLOCK_CELLS, BLOCK_USERS
from trustveil.wire.arrays import bounded, pack, pack_rows, unpack, unpack_indices, unpack_rows
from trustveil.wire.streams import first_of
from trustveil.wire.v1 import common_pb2
from trustveil.wire.v1 import evidence_pb2 as pb

ANSWER_SECONDS = 120.0
LARGEST_CELL = 1e4
"""No disguise gives a z' this large, and sums of smaller ones cannot overflow."""
_LARGEST_SUM = 1e12
_PAGE_CELLS = 1 << 18
_MOST_SUPPORT = np.iinfo(np.uint16).max


def check_block(askers: int, item_count: int) -> None:
    if not 0 < item_count <= MAX_ITEMS:
        raise LimitExceeded(f"this engine takes a catalogue of 1 to {MAX_ITEMS:,} items")
    most = min(BLOCK_USERS, BLOCK_CELLS // item_count)
    if askers > most:
        raise LimitExceeded(f"a request may ask for at most {most:,} users")


def is_ranking(topic: int) -> bool:
    if topic not in (pb.TOPIC_OPINIONS, pb.TOPIC_CHOICES):
        raise InvalidInput("the request names no topic")
    return topic == pb.TOPIC_CHOICES


def unpack_disguised(message: common_pb2.SparseRows, item_count: int) -> Rows:
    rows = unpack_rows(message, item_count)
    bounded(rows.values, -LARGEST_CELL, LARGEST_CELL)
    return rows


def row_pages(rows: Rows) -> Iterator[common_pb2.SparseRows]:
    return (pack_rows(part(rows, span)) for span in spans(rows.sizes + 1, _PAGE_CELLS))


def read_rows(pages: Iterator[common_pb2.SparseRows], row_count: int, item_count: int) -> Rows:
    parts, left = [Rows.empty(0, item_count)], row_count
    while left:
        parts.append(unpack_disguised(first_of(pages), item_count))
        if not 0 < len(parts[-1]) <= left:
            raise InvalidInput("a stream holds a different number of rows than it announced")
        left -= len(parts[-1])
    return Rows.stack(parts)


def pack_summary(summary: ItemSummary) -> pb.ItemSummary:
    return pb.ItemSummary(
        sums=pack(summary.sums, np.float32),
        counts=pack(summary.counts, np.int32),
        users=summary.users,
    )


def unpack_summary(message: pb.ItemSummary, item_count: int) -> ItemSummary:
    counts = unpack_indices(message.counts, message.users + 1, (item_count,))
    sums = unpack(message.sums, np.float32, (item_count,))
    if message.users >= 1 << 24 or np.any(np.abs(sums) > LARGEST_CELL * counts):
        raise InvalidInput("an item summary is impossible")
    return ItemSummary(sums, counts.astype(np.float64), message.users)


def page_spans(picks: Rows, item_count: int) -> Iterator[Rows]:
    """The askers' picks, as many at a time as fit on a page."""
    return (part(picks, span) for span in spans(np.full(len(picks), item_count), _PAGE_CELLS))


def pack_page(planes: Floats, support: Floats | None = None) -> pb.ItemPage:
    """Three digits are plenty beside the disguise's noise, and halve the bytes."""
    bits = planes.view(np.uint32) + np.uint32(1 << 15)
    bits >>= 16
    if support is None:
        return pb.ItemPage(values=pack(bits, np.uint16))
    counts = pack(np.minimum(support, _MOST_SUPPORT), np.uint16)
    return pb.ItemPage(values=pack(bits, np.uint16), support=counts)


def read_pairs(
    pages: Iterator[pb.ItemPage], shape: tuple[int, int, int], rows: Ints, items: Ints
) -> Floats:
    """Each plane of `shape`, then the support, at the pairs asked about; `rows` ascends."""
    found = np.zeros((shape[0] + 1, len(rows)), np.float32)
    for start, page, values in _pages(pages, shape):
        support = unpack(page.support, np.uint16, values.shape[1:])
        pairs = slice(*np.searchsorted(rows, [start, start + len(support)]))
        found[:-1, pairs] = _floats(values[:, rows[pairs] - start, items[pairs]])
        found[-1, pairs] = support[rows[pairs] - start, items[pairs]]
    return bounded(found, -_LARGEST_SUM, _LARGEST_SUM)


def read_shares(pages: Iterator[pb.ItemPage], askers: int, item_count: int) -> Floats:
    """Askers x items, from pages of one plane."""
    shares = np.empty((askers, item_count), np.float32)
    for start, _, (values,) in _pages(pages, (1, askers, item_count)):
        shares[start : start + len(values)] = bounded(_floats(values), 0, LARGEST_CELL)
    return shares


def _pages(
    pages: Iterator[pb.ItemPage], shape: tuple[int, int, int]
) -> Iterator[tuple[int, pb.ItemPage, Ints]]:
    planes, askers, item_count = shape
    start = 0
    while start < askers:
        page = first_of(pages)
        values = unpack(page.values, np.uint16, (planes, None, item_count))
        if not 0 < values.shape[1] <= askers - start:
            raise InvalidInput("an answer is for a different number of users than asked")
        yield start, page, values
        start += values.shape[1]


def _floats(bits: Ints) -> Floats:
    floats: Floats = np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)
    return floats
