"""What a manifest says of a synthetic copy. All of it is public or was paid for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Axis:
    """How a column's cells were grouped to be counted.

    Group 0 is the empty cells. Each of `values` or each range between two `edges` follows, and
    the last group is all that is left.
    """

    column: str
    values: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()
    """Ascending; a range includes its lower edge. Dates are days since 1970."""
    clamped: bool = False
    """Whether a number beyond the edges was counted in the nearest range."""

    def __len__(self) -> int:
        return 2 + (len(self.edges) - 1 if self.edges else len(self.values))


@dataclass(frozen=True)
class Marginal:
    """Noisy counts of the rows in each combination of groups; the last axis runs fastest."""

    axes: tuple[Axis, ...]
    counts: tuple[int | None, ...]
    """None for a combination that was not counted."""
    variance: float
    """Of the noise in each count."""


@dataclass(frozen=True)
class SyntheticFacts:
    """One cohort, which is a set of people who were measured together, and its run of rows."""

    epsilon: float
    """What was spent: the last point of the grid that the level affords."""
    delta: float
    rows: int
    rows_per_person: int
    """The most rows of one person that were counted."""
    left_out: tuple[str, ...]
    """Columns of which the noise let nothing be learned."""
    marginals: tuple[Marginal, ...]

    def counted_with(self, column: str) -> list[str]:
        """The columns whose relation to this one was measured."""
        groups = ([axis.column for axis in marginal.axes] for marginal in self.marginals)
        return sorted({name for names in groups if column in names for name in names} - {column})
