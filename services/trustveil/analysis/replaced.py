"""Columns of labels: those that are shown as they are, and categories that may be replaced."""

from collections.abc import Mapping, Sequence

import numpy as np

from trustveil.analysis.cells import Coding, Labels, NoValidAnswer, identity, restored
from trustveil.analysis.moments import Block, Draw
from trustveil.errors import InvalidInput, listed
from trustveil.tables.manifest_fields import Replacement
from trustveil.tables.resolution import Doubles

FEWEST_ROWS = 20
"""In a smaller group, the normal approximation behind an interval fails."""


def exact_block(coding: Coding, labels: Labels) -> Block:
    values, counts = coding.encode(labels.texts)
    return Block((coding,), values[labels.codes], counts[labels.codes].astype(float))


def replaced_block(
    codings: Sequence[Coding],
    labels: Mapping[str, Labels],
    replacement: Replacement,
    rng: np.random.Generator,
) -> Block:
    """For some of the columns that `replacement` draws together."""
    rate = require_signal(replacement)
    shown = [exact_block(coding, labels[coding.column]) for coding in codings]
    drawn = [coding.encode(drawn_texts(replacement, coding.column)) for coding in codings]
    values = np.hstack([values for values, _ in drawn])
    chances = np.prod([counts for _, counts in drawn], axis=0) * replacement.chances
    rows = len(shown[0].shown)
    draw = None
    if rate and (complete := chances.sum() / sum(replacement.chances)):
        chances /= chances.sum()
        mean = chances @ values
        draw = Draw(
            np.full(rows, -rate * complete / (1 - rate)),
            mean,
            ((values - mean).T * chances) @ (values - mean),
            values[rng.choice(len(values), rows, p=chances)],
        )
    weight = np.prod([block.weight for block in shown], axis=0) / (1 - rate)
    return Block(tuple(codings), np.hstack([block.shown for block in shown]), weight, draw)


def drawn_texts(replacement: Replacement, column: str) -> list[str | None]:
    at = replacement.columns.index(column)
    return [restored(values[at]) for values in replacement.values]


def require_declared(column: str, labels: Labels, replacement: Replacement) -> None:
    declared = set(map(identity, drawn_texts(replacement, column)))
    if strangers := [text or "" for text in labels.texts if identity(text) not in declared]:
        raise InvalidInput(
            f"{column!r} has {listed(strangers)}, which the manifest does not list; analyse the "
            "copy as it was released, with its own manifest"
        )


def require_signal(replacement: Replacement) -> float:
    if replacement.rate > 0.95:
        raise NoValidAnswer(
            f"{replacement.rate:.0%} of the cells of {listed(replacement.columns)} were drawn at "
            "random, which leaves too little to correct"
        )
    return replacement.rate


def large_groups(coding: Coding, labels: Labels, replacement: Replacement | None) -> list[bool]:
    """Which groups surely have enough true rows, beyond those that replacement put in them."""
    counts: Doubles = np.bincount(labels.codes) @ coding.encode(labels.texts)[0]
    if replacement is None:
        return list(counts >= FEWEST_ROWS)
    rate = require_signal(replacement)
    chances = replacement.chances @ coding.encode(drawn_texts(replacement, coding.column))[0]
    drawn = len(labels.codes) * rate * chances
    return list(counts - drawn >= np.maximum(FEWEST_ROWS * (1 - rate), 5 * np.sqrt(drawn)))
