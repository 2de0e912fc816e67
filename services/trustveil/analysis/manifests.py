"""A manifest as untrusted input: every figure that an estimate will use is checked here."""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from trustveil.errors import InvalidInput
from trustveil.formats.text import decode, read_bytes
from trustveil.tables.levels import MAX_NOISE
from trustveil.tables.manifest_fields import Manifest, Replacement
from trustveil.tables.synthetic.facts import SyntheticFacts

_MAX_BYTES = 200_000_000
_LARGEST = 1e100
_MANIFEST = TypeAdapter(Manifest)


def load_manifest(source: Manifest | Mapping[str, Any] | Path) -> Manifest:
    name = str(source) if isinstance(source, Path) else "the manifest"
    given: Any = _read_json(source) if isinstance(source, Path) else source
    try:
        manifest = _MANIFEST.validate_python(given)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "its top level"
        raise InvalidInput(f"{name} is damaged at {place}: {fault['msg']}") from None
    if isinstance(given, Mapping) and "replacements" not in given:
        raise InvalidInput(
            f"{name} was written by Trustveil 0.1.0, and lacks the figures that a correction "
            "needs; fetch the copy again, which gives the same rows"
        )
    if problem := next(_problems(manifest), None):
        raise InvalidInput(f"{name} is damaged: {problem}")
    return manifest


def _read_json(path: Path) -> Any:
    try:
        return from_json(decode(read_bytes(path, _MAX_BYTES), path))
    except ValueError as error:
        raise InvalidInput(f"{path} is not JSON: {error}") from None


def _problems(manifest: Manifest) -> Iterator[str]:
    names = {note.name for note in manifest.columns}
    if len(names) < len(manifest.columns):
        yield "two columns have one name"
    if not 1 <= manifest.rows_per_person < _LARGEST:
        yield "`rows_per_person` is out of range"
    for note in manifest.columns:
        if not (0 <= note.noise <= MAX_NOISE and 0 <= (note.deviation or 0) < _LARGEST):
            yield f"the noise of {note.name!r} is out of range"
    for groups in (manifest.replacements, manifest.emptiness):
        grouped = [name for group in groups for name in group.columns]
        if len(set(grouped)) < len(grouped) or not all(map(_is_distribution, groups)):
            yield "a replacement's columns, rate or chances do not add up"
    if rows := manifest.correlation:
        size = sum(note.role == "numeric" for note in manifest.columns)
        if {len(rows), *map(len, rows)} != {size} or not (np.abs(rows) <= 1).all():
            yield "`correlation` is not that of the numeric columns"
    if (manifest.level.epsilon is None) == bool(manifest.synthetic):
        yield "it must have both an epsilon and synthetic measurements, or neither"
    if manifest.synthetic and sum(cohort.rows for cohort in manifest.synthetic) != manifest.rows:
        yield "the synthetic rows do not add up"
    if not all(map(_is_coherent, manifest.synthetic)):
        yield "a synthetic measurement is out of range or has the wrong shape"


def _is_distribution(group: Replacement) -> bool:
    return (
        0 <= group.rate <= 1
        and len(group.values) == len(group.chances)
        and all(len(values) == len(group.columns) for values in group.values)
        and all(0 <= chance <= 1 for chance in group.chances)
        and abs(sum(group.chances) - 1) < 0.01
    )


def _is_coherent(cohort: SyntheticFacts) -> bool:
    return (
        cohort.rows > 0
        and 1 <= cohort.rows_per_person < _LARGEST
        and all(
            marginal.axes
            and 0 < marginal.variance < _LARGEST
            and len(marginal.counts) == math.prod(map(len, marginal.axes))
            and all(abs(count or 0) < _LARGEST for count in marginal.counts)
            and all(
                len(axis.edges) != 1
                and all(-_LARGEST < a < b < _LARGEST for a, b in pairwise(axis.edges))
                for axis in marginal.axes
            )
            for marginal in cohort.marginals
        )
    )
