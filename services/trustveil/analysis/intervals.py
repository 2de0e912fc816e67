"""Standard errors that count sampling, the noise, and what the corrections leave unknown."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from trustveil.analysis import synthetic
from trustveil.analysis.cells import Labels
from trustveil.analysis.design import Design
from trustveil.analysis.estimators import Fit
from trustveil.errors import listed
from trustveil.tables.manifest_fields import Manifest
from trustveil.tables.resolution import Doubles


def standard_errors(
    table: pa.Table, manifest: Manifest, design: Design, fit: Fit
) -> tuple[Doubles, Doubles]:
    """The final estimates, and their standard errors."""
    if cohorts := manifest.synthetic:
        columns = [*design.columns, *filter(None, [design.weight])]
        shift, variance = synthetic.correct(table, cohorts, columns, fit.influences)
        estimates, doubts = (
            fit.estimates + shift,
            synthetic.doubts(table, cohorts[0], design.moments),
        )
    else:
        variance = _sandwich(table, manifest, fit.influences)
        estimates, doubts = fit.estimates, design.doubts()
    return estimates, np.sqrt(variance + sum(fit.response(error) ** 2 for error in doubts))


def caveats(manifest: Manifest, design: Design) -> Iterator[str]:
    notes = {note.name: note for note in manifest.columns}
    weights = [name for name, note in notes.items() if note.role == "weight"]
    if design.weight is not None:
        yield "The intervals allow for the weights, but not for a survey's strata or clusters."
    elif weights:
        yield f"Every row counts alike. The copy has survey weights in {listed(weights)}."
    numbers = [name for name in design.columns if design.moments.coding(name).groups is None]
    if manifest.synthetic:
        if ranged := [name for name in numbers if synthetic.is_in_ranges(manifest.synthetic, name)]:
            yield f"Values of {listed(ranged)} beyond the copy's range count as if at its ends."
    elif ranked := [name for name in numbers if notes[name].scale == "rank" and notes[name].noise]:
        yield f"The few most extreme values of {listed(ranked)} were pulled in before release."
    if censored := [name for name in numbers if notes[name].censored]:
        yield f"A censored value of {listed(censored)} counts as its limit."
    if manifest.rows_per_person > 1:
        yield "A person may have several rows, and the intervals are widened for that."
    if manifest.missing_rows:
        yield f"This edition lacks {manifest.missing_rows:,} earlier rows, and describes the rest."
    if manifest.waiting:
        yield "The table has newer rows that are not in this copy yet, so they are not counted."


def _sandwich(table: pa.Table, manifest: Manifest, influences: Doubles) -> Doubles:
    """A person's rows are summed first if a pseudonym shows whose they are."""
    for note in manifest.columns if manifest.rows_per_person > 1 else ():
        if note.role == "pseudonym" and note.name in table.column_names:
            codes = Labels.of(table[note.name]).codes
            sizes = np.bincount(codes)
            # One that repeats less is a visit's, and one with few values is a clinic's.
            if sizes @ sizes / len(codes) > manifest.rows_per_person - 1 and len(sizes) >= 100:
                sums = np.array([np.bincount(codes, column) for column in influences.T])
                return np.asarray(np.square(sums).sum(axis=1))
    # At worst, all of a person's rows are the same.
    return np.asarray(manifest.rows_per_person * np.square(influences).sum(axis=0))
