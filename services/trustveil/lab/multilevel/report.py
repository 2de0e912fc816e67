"""The findings in words, beside what the paper says."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from trustveil.errors import listed
from trustveil.lab.multilevel.data import PAPER_ROWS, Data
from trustveil.lab.multilevel.experiments import (
    ATTACKS,
    LEVELS,
    METRICS,
    MIDDLE,
    PAPERS,
    PROMISES,
    TRAININGS,
    Method,
    Results,
    means,
)
from trustveil.lab.multilevel.sections import sections_of
from trustveil.reports import Claim, Report, verdict
from trustveil.tables.resolution import Doubles

_F1 = METRICS.index("f1")
_CLOSE = 0.1
"""Figures within this share of each other count as the same."""
_SIGMAS = 3


def describe(data: Data, results: Results, source: str) -> Report:
    pooled = means(results.best_first)
    gain, margin = _advantage(results, _F1)
    aware = {method: errors[-1].min() for method, errors in means(results.aware).items()}
    summary = [
        "The paper gives each recipient a copy of a table with more noise the less they are "
        "trusted, and draws the noises so that recipients who pool their copies learn nothing "
        "more. It makes the copies either all at once (sequential) or as they are asked for (on "
        "demand), and reports that on demand is better.",
        "Here too, pooling gains nothing. An attacker's error is "
        f"{pooled[Method.ON_DEMAND][0]:.3f} with the best copy and "
        f"{pooled[Method.ON_DEMAND][-1]:.3f} with all {len(LEVELS)}; with independent noise it "
        f"falls to {pooled[Method.INDEPENDENT][-1]:.3f}. An error of 0 gives the true values, and "
        "1 no more than their mean."
        if all(_pooling_holds(results))
        else "Pooling did not behave here as the paper says; see the claims below.",
        f"On demand changes a classifier's F1 score by {gain:+.3f} ± {margin:.3f} against "
        "sequential. The two draw from one distribution, so any difference is chance.",
        f"The paper's guarantee covers linear attackers only. At noise level {LEVELS[-1]:g}, "
        f"which is meant to leave an error of {PROMISES[-1]:.2f}, one who knows how the columns "
        f"are distributed has {aware[Method.ON_DEMAND]:.2f} on the weakest. With Trustveil's "
        f"default way of adding the noise, the rank scale, they have {aware[Method.RANK]:.2f}.",
    ]
    sections = sections_of(data, results)
    claims = [*_claims(data, results), *_about_shillers(data)]
    facts = dict(_facts(data, source))
    return Report(
        "The multilevel paper's experiments",
        summary,
        facts,
        sections,
        claims,
        _figures(data, results),
    )


def _advantage(results: Results, metric: int) -> tuple[float, float]:
    """What on demand gains over sequential across the levels, and how much chance could give."""
    gains = (results.scores[Method.ON_DEMAND] - results.scores[Method.SEQUENTIAL])[..., metric]
    each = gains.mean(axis=1)
    return float(each.mean()), float(_SIGMAS * each.std(ddof=1) / math.sqrt(len(each)))


def _pooling_holds(results: Results) -> tuple[bool, bool]:
    """Whether pooling pays under independent noise, and whether the paper's generators stop it."""
    kept = {method: errors[-1] / errors[0] for method, errors in means(results.best_first).items()}
    return kept[Method.INDEPENDENT] < 1 - _CLOSE, all(kept[m] > 1 - _CLOSE for m in PAPERS)


def _facts(data: Data, source: str) -> Iterator[tuple[str, str]]:
    sample = f", of which {len(data.values):,} random ones are used"
    yield (
        "Data",
        f"{source}: {data.rows_in_file:,} rows, {data.complete_rows:,} with no empty cell in the "
        f"columns used{sample if len(data.values) < data.complete_rows else ''}",
    )
    yield "Columns given noise", listed(data.names)
    if data.clocks:
        yield "Left out as dates or row numbers", listed(data.clocks)
    if data.padded:
        yield (
            "Zeros read as empty",
            f"those before the start or after the end of {listed(data.padded)}",
        )
    yield (
        "Paper",
        "Joshi and Nuli, Integration of Partial Information Hiding Technology with Multi-level "
        "Trust Privacy Preserving Data Mining. It used 10 to 100 rows of Shiller's stock market "
        "data.",
    )
    yield (
        "Method",
        f"{len(LEVELS)} noise levels from {LEVELS[0]:g} to {LEVELS[-1]:g}, each the noise's "
        "variance as a multiple of the column's; attacks are cross-validated and are means of "
        f"{ATTACKS} draws, and classifier scores of {TRAININGS}",
    )
    yield (
        "Departures",
        "The paper names no noise levels, classifier or label, so these are ours. Its on-demand "
        "formula is misprinted, and the usual conditional Gaussian takes its place.",
    )


def _claims(data: Data, results: Results) -> Iterator[Claim]:
    pooled, (pays, stopped) = means(results.best_first), _pooling_holds(results)

    def change(method: Method) -> str:
        return f"from {pooled[method][0]:.3f} to {pooled[method][-1]:.3f}"

    yield Claim(
        "Copies with independent noise can be combined to reconstruct the data better than any "
        "one allows: the diversity attack.",
        f"From the best copy to all {len(LEVELS)}, the error goes {change(Method.INDEPENDENT)}.",
        verdict(pays),
    )
    yield Claim(
        "Correlating the noise across levels prevents that attack.",
        f"The error goes {change(Method.SEQUENTIAL)} (sequential) and {change(Method.ON_DEMAND)} "
        f"(on demand); the best copy is meant to allow {PROMISES[0]:.3f}.",
        verdict(stopped),
    )
    wanted = np.minimum(LEVELS, LEVELS[MIDDLE])
    off = np.abs(means(results.covariance)[Method.ON_DEMAND] / wanted - 1).max()
    yield Claim(
        "Copies can be made on demand, at any levels and in any order.",
        f"Asked for in random order, their noises' covariances are within {off:.1%} of those "
        "needed.",
        verdict(off < _CLOSE),
    )
    advantages = [_advantage(results, metric) for metric in range(_F1 + 1)]
    yield Claim(
        "On-demand generation gives better precision, recall and F1 than sequential generation.",
        "On demand minus sequential: {}, {} and {}".format(
            *(f"{gain:+.3f} ± {margin:.3f}" for gain, margin in advantages)
        )
        + f" (± is {_SIGMAS} standard errors).",
        verdict(*(gain > margin for gain, margin in advantages)),
    )
    aware = means(results.aware)
    linear, ranked = aware[Method.ON_DEMAND][-1], aware[Method.RANK][-1]
    yield Claim(
        "Data cannot be reconstructed more accurately than the owner allows.",
        f"Level {LEVELS[-1]:g} is meant to leave an error of {PROMISES[-1]:.2f}. A linear attacker "
        f"has {means(results.best_last)[Method.ON_DEMAND][0]:.2f}; one who knows the distributions "
        f"has {linear.min():.2f} on {data.names[linear.argmin()]!r}. On Trustveil's rank scale, "
        f"that attacker's lowest is {ranked.min():.2f}.",
        verdict(stopped, linear.min() > (1 - _CLOSE) * PROMISES[-1]),
    )


def _about_shillers(data: Data) -> Iterator[Claim]:
    if not data.is_shillers:
        return
    yield Claim(
        "The data set has one million rows.",
        f"It has {data.rows_in_file:,}, one for each month.",
        verdict(math.isclose(data.rows_in_file, 1e6, rel_tol=_CLOSE)),
    )
    if data.flat_at_first:
        yield Claim(
            f"Table 2 shows protected copies of the first {PAPER_ROWS} rows.",
            f"Constant in those rows, and so given no noise: {listed(data.flat_at_first)}. That "
            "table prints their true values.",
            verdict(*(name not in data.flat_at_first for name in data.names)),
        )


def _figures(data: Data, results: Results) -> dict[str, object]:
    def plain(found: Mapping[Method, Doubles]) -> dict[str, object]:
        return {method.value: mean.tolist() for method, mean in means(found).items()}

    return {
        "rows": len(data.values),
        "columns": data.names,
        "target": data.target,
        "levels": LEVELS,
        "metrics": METRICS,
        "covariance_with_middle_level": plain(results.covariance),
        "pooled_error_best_first": plain(results.best_first),
        "pooled_error_best_last": plain(results.best_last),
        "aware_error": plain(results.aware),
        "scores": plain(results.scores),
        "true_scores": results.true_scores.mean(axis=0).tolist(),
    }
