"""The source that is public: TF-IDF over titles and attributes, and any published popularity."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trustveil.arrays.rows import Floats, Rows
from trustveil.arrays.sparse import Matrix, matrix_of
from trustveil.recommend.home.own_users import BROAD
from trustveil.recommend.home.preferences import Preferences
from trustveil.recommend.home.signals import Signal, Source, constant_signal

_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+")
"""Chinese and Japanese put no spaces between words, so each of their characters is a term."""
_IDF_POWER = 1.5
_LENGTH_POWER = 0.7
"""Under 1, because an item that is described at length is also more likely to be chosen."""


def text_signals(
    titles: Sequence[str],
    attributes: Mapping[str, Sequence[Sequence[str]]],
    popularity: Floats | None = None,
) -> list[Signal]:
    signals = []
    terms = _weighted_terms(titles, attributes)
    if len(terms.items):
        lengths = np.sqrt(terms.row_sums(terms.values**2))[terms.row_of_cell]
        described = np.flatnonzero(terms.sizes)
        outputs = terms.with_values(terms.values / lengths**_LENGTH_POWER).take(described)
        text = _Text(terms.with_values(terms.values / lengths), matrix_of(outputs))
        signals += [
            Signal("text", Source.TEXT, 0.25, described, text.scores),
            Signal("text of suggestions", Source.TEXT, 0.1, described, text.scores, follows=BROAD),
        ]
    if popularity is not None:
        signals.append(constant_signal("published popularity", Source.TEXT, 0.3, popularity))
    return signals


@dataclass(frozen=True, eq=False)
class _Text:
    inputs: Rows
    """Items x terms, each row of length 1."""
    outputs: Matrix

    def scores(self, askers: Preferences) -> Floats:
        rows = askers.rows
        terms = self.inputs.take(rows.items)
        cells = terms.items * np.int64(len(rows)) + np.repeat(rows.row_of_cell, terms.sizes)
        weights = terms.values * np.repeat(rows.values, terms.sizes)
        profiles = np.bincount(cells, weights, terms.item_count * len(rows)).astype(np.float32)
        return np.ascontiguousarray((self.outputs @ profiles.reshape(-1, len(rows))).T)


def _weighted_terms(
    titles: Sequence[str], attributes: Mapping[str, Sequence[Sequence[str]]]
) -> Rows:
    """Items x the terms that some items share, but not all."""
    numbers: dict[object, int] = {}
    sizes: list[int] = []
    cells: list[int] = []
    for item, title in enumerate(titles):
        terms: list[object] = _WORD.findall(title.casefold())
        terms += [(name, v.casefold()) for name, column in attributes.items() for v in column[item]]
        own = {numbers.setdefault(term, len(numbers)) for term in terms}
        sizes.append(len(own))
        cells += sorted(own)
    rows = Rows.from_sizes(sizes, cells, np.ones(len(cells)), len(numbers))
    counts = rows.item_sizes()
    useful = (counts > 1) & (counts < len(titles))
    rows = rows.where(useful[rows.items])
    weights = np.log(len(titles) / counts[rows.items]) ** _IDF_POWER
    renumbered = (np.cumsum(useful) - 1)[rows.items]
    return Rows.from_sizes(rows.sizes, renumbered, weights, int(useful.sum()))
