"""The report's charts, and the words around them."""

from collections.abc import Mapping, Sequence

from trustveil.lab.multilevel.data import Data
from trustveil.lab.multilevel.experiments import (
    LEVELS,
    MIDDLE,
    PROMISES,
    TESTED_SHARE,
    TREE_DEPTH,
    USEFUL,
    Method,
    Results,
    means,
)
from trustveil.reports import Chart, Panel, Section, Series, Table
from trustveil.tables.resolution import Doubles

_NAMES = {
    Method.SEQUENTIAL: "Sequential",
    Method.ON_DEMAND: "On demand",
    Method.INDEPENDENT: "Independent noise",
    Method.RANK: "Trustveil's rank scale",
}
_METRICS = ("Precision", "Recall", "F1", "Accuracy")
_NOISE = "Noise level (higher is less trusted)"
_ERROR = "Attacker's error (higher is more private)"


def sections_of(data: Data, results: Results) -> list[Section]:
    return [_pooling(results), _generators(results), _use(data, results), _skew(data, results)]


def _lines(x: Sequence[float], found: Mapping[Method, Doubles]) -> list[Series]:
    """On demand is dashed, or it would hide the sequential line that it lies on."""
    return [
        Series(_NAMES[method], x, y.tolist(), "dashed" if method == Method.ON_DEMAND else "line")
        for method, y in found.items()
    ]


def _generators(results: Results) -> Section:
    middle = LEVELS[MIDDLE]
    series = _lines(LEVELS, means(results.covariance))
    chart = Chart(
        f"How much of its noise each copy shares with the copy at level {middle:g}. Pooling is "
        "useless when two copies share all the noise of the less noisy one: a line that rises to "
        f"{middle:g} and stays there. Independent copies share none; the spike is that copy with "
        "itself.",
        [Panel(_NOISE, f"Covariance with the noise at level {middle:g}", series)],
    )
    return Section("Sequential against on-demand generation", [chart])


def _pooling(results: Results) -> Section:
    held = list(range(1, len(LEVELS) + 1))
    orders = {
        "Best copy first, then noisier ones": results.best_first,
        "Noisiest copy first, then better ones": results.best_last,
    }
    allowed = {f"Promised at level {LEVELS[0]:g}": PROMISES[0]}
    panels = [
        Panel("Copies pooled", _ERROR, _lines(held, means(found)), title, allowed)
        for title, found in orders.items()
    ]
    text = (
        "An attacker joins copies row by row and makes the best linear estimate of the true "
        "values. The error is the mean squared error as a share of the column's variance."
    )
    caption = (
        "Independent noise averages out as copies pile up. With either of the paper's generators "
        "the error should be that of the best copy held, so those two lines differ only by chance."
    )
    return Section("The diversity attack", [text, Chart(caption, panels)])


def _use(data: Data, results: Results) -> Section:
    scores, true = means(results.scores), results.true_scores.mean(axis=0)
    text = (
        f"A decision tree of depth {TREE_DEPTH} learns from a copy whether {data.target!r} is "
        f"above {data.threshold:g}, as it is in {data.labels.mean():.0%} of the rows. It is "
        f"tested on the true values of a random {TESTED_SHARE:.0%} of the rows, which it did not "
        "learn from. Precision is the share of its yeses that are right, recall the share of "
        "true yeses that it finds, and F1 their harmonic mean. In a time series a tested row has "
        "near twins among the rest, so the scores compare copies and say nothing of forecasting."
    )

    def panel(metric: int) -> Panel:
        series = _lines(LEVELS, {method: found[:, metric] for method, found in scores.items()})
        unprotected = {"Trained on the true rows": float(true[metric])}
        return Panel(_NOISE, "Score (higher is better)", series, _METRICS[metric], unprotected)

    rows = [
        [f"{level:g}", _NAMES[method], *scores[method][at].tolist()]
        for at, level in enumerate(LEVELS)
        for method in USEFUL
    ]
    return Section(
        "Figure 3: a classifier trained on each copy",
        [
            text,
            Chart("The paper's two generators differ only by chance.", [panel(0), panel(1)], True),
            Chart(
                "The paper's noise is as wide for small values as for large ones, and drowns the "
                "small values of a skewed column. The rank scale, explained below, does not.",
                [panel(2), panel(3)],
                True,
            ),
            Table(
                "Every score",
                ["Noise level", "Copy", *_METRICS],
                [["none", "The true rows", *true.tolist()], *rows],
                folded=True,
            ),
        ],
    )


def _skew(data: Data, results: Results) -> Section:
    text = (
        "The paper's guarantee is against linear estimates. Where a column is skewed, its few "
        "large values stand out above the noise, and an attacker who knows how it is distributed "
        "does better. Trustveil's default, the rank scale, adds the same noise to each value's "
        "rank, expressed as a normal score, and then maps it back to a plausible value."
    )
    aware = means(results.aware)
    titles = {Method.ON_DEMAND: "The paper's noise", Method.RANK: _NAMES[Method.RANK]}
    panels = [
        Panel(
            _NOISE,
            _ERROR,
            [
                Series("Promised by the level", LEVELS, PROMISES, "dashed"),
                *(
                    Series(f"Column {name}", LEVELS, errors.tolist())
                    for name, errors in zip(data.names, aware[method].T, strict=True)
                ),
            ],
            title,
        )
        for method, title in titles.items()
    ]
    caption = "One copy, attacked. A column below the dashed line is less private than intended."
    return Section("Beyond the paper: a better attacker", [text, Chart(caption, panels, True)])
