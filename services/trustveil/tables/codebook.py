"""A short codebook in Markdown, written from a manifest alone, for whoever analyses the copy."""

import re
from collections.abc import Iterable, Iterator

from trustveil.tables.manifest_fields import Manifest, Replacement

_MOST_VALUES = 12


def codebook(manifest: Manifest) -> str:
    return "\n\n".join(_paragraphs(manifest)) + "\n"


def _paragraphs(manifest: Manifest) -> Iterator[str]:
    level = manifest.level
    yield f"# Codebook of {_text(manifest.table)}"
    yield (
        f"This is edition {manifest.edition} at the level {_text(level.name)}. It has "
        f"{manifest.rows:,} rows and {len(manifest.columns)} columns."
    )
    if level.epsilon is None:
        yield (
            "Each row stands for a real one, but its cells were changed to protect the people in "
            "it. Ordinary estimates are therefore biased, mostly towards no effect, and ordinary "
            "confidence intervals miss the truth too often. `trustveil analyse` corrects both, "
            "from the copy and its manifest."
        )
    else:
        yield (
            "The rows are synthetic: none stands for a real person. They were sampled from noisy "
            f"counts under differential privacy, with epsilon at most {level.epsilon:g}. Ordinary "
            "confidence intervals leave that noise out; `trustveil analyse` includes it."
        )
    yield "## Columns"
    yield _table(
        ["Column", "Role", "What was done", "What to allow for"],
        ([c.name, c.role, c.treatment, c.correction] for c in manifest.columns),
    )
    if replaced := [*manifest.replacements, *manifest.emptiness]:
        yield "## Replacement"
        yield (
            "With the probability given, a row's cells in these columns were replaced together by "
            "a random draw. For a numeric column, only whether the cell is empty was replaced."
        )
        yield _table(
            ["Columns", "Probability", "What is drawn, with its chance"],
            ([", ".join(each.columns), f"{each.rate:.3g}", _draws(each)] for each in replaced),
        )
    if manifest.notes:
        yield "## Notes"
        yield "\n".join(f"- {_text(note)}" for note in manifest.notes)


def _draws(replacement: Replacement) -> str:
    if len(replacement.values) > _MOST_VALUES:
        return f"one of {len(replacement.values):,} values, which the manifest lists"
    return "; ".join(
        f"{' and '.join(cell or 'empty' for cell in values)} ({chance:.3g})"
        for values, chance in zip(replacement.values, replacement.chances, strict=True)
    )


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _text(words: str) -> str:
    """Users' names and values must stay text wherever the page is shown."""
    return re.sub(r"([\\`*\[\]<>|&]|\b_|_\b)", r"\\\1", " ".join(words.split()))
