"""Statistics from a released copy, for its recipient."""

from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from trustveil.cli import output
from trustveil.cli.output import existing_file, json_option, out_option, say

if TYPE_CHECKING:
    from trustveil.analysis import Estimates, ReleasedCopy


@click.group()
@click.argument("copy", type=existing_file)
def analyse(copy: Path) -> None:
    """Estimate what the true table would give, from a copy and its manifest.

    The estimates are corrected for the copy's noise, and come with 95% intervals. No cluster is
    needed.
    """


def _question(ask: Callable[..., "Estimates"]) -> Callable[..., None]:
    """Adds the options that all questions share, opens the copy, and prints the answer."""

    @click.option("--weight", metavar="COLUMN", help="Weigh the rows by this survey weight.")
    @click.option("--manifest", type=existing_file, help="Unless it is COPY.manifest.json.")
    @json_option
    @out_option
    @wraps(ask)
    def command(manifest: Path | None, as_json: bool, out: Path | None, **given: Any) -> None:
        from trustveil.analysis import ReleasedCopy

        parent = click.get_current_context().parent
        assert parent is not None
        copy = ReleasedCopy.read(parent.params["copy"], manifest)
        estimates = ask(copy, **given)
        if as_json:
            output.emit_json(asdict(estimates))
        if out or not as_json:
            output.emit(estimates.to_arrow(), out)
        for note in estimates.notes:
            say(f"Note: {note}")
        if not given["weight"] and any(note.role == "weight" for note in copy.manifest.columns):
            say("To use the survey weights, name their column with --weight.")

    return command


@analyse.command()
@click.argument("column")
@click.option("--by", metavar="COLUMN", help="Give a mean for each value of this column.")
@_question
def mean(copy: "ReleasedCopy", column: str, by: str | None, weight: str | None) -> "Estimates":
    """The mean of a column, or its mean in each group."""
    return copy.mean(column, by, weight=weight)


@analyse.command()
@click.argument("columns", nargs=2, metavar="COLUMN COLUMN")
@_question
def table(copy: "ReleasedCopy", columns: tuple[str, str], weight: str | None) -> "Estimates":
    """The share of the rows in each combination of two columns' values."""
    return copy.table(*columns, weight=weight)


@analyse.command()
@click.argument("formula")
@_question
def ols(copy: "ReleasedCopy", formula: str, weight: str | None) -> "Estimates":
    """A linear regression, such as "BPSysAve ~ Age + BMI"."""
    return copy.ols(formula, weight=weight)


@analyse.command()
@click.argument("formula")
@_question
def logit(copy: "ReleasedCopy", formula: str, weight: str | None) -> "Estimates":
    """A logistic regression, such as "Diabetes ~ Age + BMI", in log odds."""
    return copy.logit(formula, weight=weight)


SECTION = "Tables"
COMMANDS = [analyse]
REMEDIES = {
    "name-manifest": "ask the owner for it, or name it with --manifest",
    "raise-epsilon": "to grant that, use --epsilon {}",
}
