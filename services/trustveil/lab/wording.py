"""Words and figures that several reports on ratings share."""

from trustveil.arrays.rows import Scale
from trustveil.reports import Table

PAPER_MAE = 0.7994
"""What the trust paper reports on MovieLens 100K with its disguise."""


def fill_label(fill: float) -> str:
    """The interval of f as the paper writes it; d is the density of the user's row."""
    return {0: "none", 0.5: "[0, d/2]", 1: "[0, d]"}.get(fill, f"[0, {fill:g}d]")


def is_the_papers_data(users: int, ratings: int) -> bool:
    return (users, ratings) == (943, 100_000)


def data_fact(source: str, users: int, ratings: int, scale: Scale) -> str:
    return f"{source}: {ratings:,} ratings from {scale}, by {users:,} users"


SYMBOLS = Table(
    "What the symbols mean",
    ["Symbol", "Setting", "Meaning"],
    [
        ["MAE", "", "Mean absolute error of predicted ratings, in rating points. Lower is better."],
        ["β", "beta", "Gaussian noise added to each rating, in the user's own deviations."],
        ["δ", "delta", "The reach of uniform noise, which the paper gives to half of the users."],
        ["f", "fill", "Decoys (made-up ratings). [0, d] is about one for every two real ratings."],
        ["n", "trustees", "How many trusted people each user keeps."],
        ["t", "t", "The scale of the T-index, which adds widely trusted raters. 0 turns it off."],
    ],
)
