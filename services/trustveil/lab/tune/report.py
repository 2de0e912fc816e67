"""A search's results as a report, and as settings."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import tomli_w

from trustveil.lab.tune.epsilon import MAE_TOLERANCE, NDCG_TOLERANCE
from trustveil.lab.tune.search import TOLERANCE, Point, Tuning, pareto_front
from trustveil.lab.wording import PAPER_MAE, SYMBOLS, data_fact, fill_label, is_the_papers_data
from trustveil.reports import Chart, Panel, Report, Section, Series, Table
from trustveil.reports.content import Cell, Style

_FINALISTS = {
    "chosen": "Chosen",
    "most_accurate": "Most accurate",
    "standard": "Standard preset",
    "heuristic": "The paper's heuristic",
    "paper_optimum": "The paper's optimum",
}
_UNTRAINED = ", but there are too few users to be sure of training a model"
_ZOOM = 1.02
_COLUMNS = ("Preset", "β", "δ", "f", "n", "t", "Privacy", "Validation MAE")
_STEPS = (
    "Step 1: compare noise levels, and keep the β and δ with the lowest error",
    "Step 2: with that noise, keep the n and t with the lowest error",
    f"Step 3: add as many decoys as raise the error by {TOLERANCE:.0%} at most",
)


def config_text(tuning: Tuning) -> str:
    header = "# Chosen by `trustveil tune`. Use it with `trustveil init DIR --config FILE`.\n"
    return header + tomli_w.dumps(_config(tuning))


def _config(tuning: Tuning) -> dict[str, Any]:
    point = tuning.finalists["chosen"].point
    return {
        "preset": point.preset,
        "disguise": point.disguise.model_dump(include={"beta", "delta", "fill"}),
        "trust": point.trust.model_dump(include={"trustees", "t"}),
        "model": {"epsilon": float(tuning.epsilon)},
    }


def describe(tuning: Tuning, source: str, config_name: str) -> Report:
    facts = {
        "Data": data_fact(source, tuning.users, tuning.ratings, tuning.scale),
        "Method": "64% of the ratings to learn from, 16% to compare settings on (validation), "
        "20% to test the finalists on",
        "Settings": f"{config_name}, for trustveil init --config",
    }
    if tuning.sampled_users < tuning.users:
        facts["Sample"] = f"disguises were compared on {tuning.sampled_users:,} random users"
    return Report(
        "Accuracy against privacy",
        _summary(tuning),
        facts,
        [_trade(tuning), _attacks(tuning), _budgets(tuning), _heuristic(tuning)],
        figures={
            "config": _config(tuning),
            "finalists": {
                name: _record(each.point)
                | {"test_mae": each.test_mae, "item_mean_mae": each.item_mean_mae}
                for name, each in tuning.finalists.items()
            },
            "front": [_record(point) for point in pareto_front(tuning.points)],
            "points": [_record(point) for point in tuning.points],
            "epsilons": [asdict(budget) for budget in tuning.budgets],
            "audit": tuning.audit.to_json(),
        },
    )


def _summary(tuning: Tuning) -> list[str]:
    chosen, optimum = tuning.finalists["chosen"], tuning.finalists["paper_optimum"]
    point, budget = chosen.point, next(b for b in tuning.budgets if b.epsilon == tuning.epsilon)
    demand = (
        "whose disguise is no weaker than the default"
        if tuning.least_privacy is None
        else f"whose privacy score is {tuning.least_privacy:g} or more"
    )
    printed = is_the_papers_data(tuning.users, tuning.ratings)
    return [
        f"To share disguised rows, use the {point.preset} preset with noise beta = "
        f"{point.disguise.beta:g}, decoys fill = {point.disguise.fill:g} and "
        f"{point.trust.trustees} trustees. Of {len(tuning.points)} settings tried, it is the most "
        f"accurate one {demand}. Its predictions are off by {chosen.test_mae:.4f} on average "
        f"(MAE), against {chosen.item_mean_mae:.4f} for each item's mean in the same rows. Its "
        f"privacy score is {point.privacy:.2f} of 1.",
        f"The trust paper's optimum scores MAE {optimum.test_mae:.4f} with privacy "
        f"{optimum.point.privacy:.2f}" + (f"; the paper reports {PAPER_MAE}." if printed else "."),
        f"To share only noised sums, which is the default, use epsilon {tuning.epsilon:g} for a "
        "user's whole life. The MAE of the network's model by itself is "
        f"{budget.mae:.4f}{'' if budget.trained else _UNTRAINED}.",
    ]


def _trade(tuning: Tuning) -> Section:
    front = pareto_front(tuning.points)
    worst = max(front[-1].mae, tuning.finalists["chosen"].point.mae)
    panels = [
        _scatter("Every setting", tuning, front, float("inf")),
        _scatter("Close to the front", tuning, front, worst * _ZOOM),
    ]
    finalists: list[list[Cell]] = [
        [_FINALISTS[name], *_cells(each.point), each.test_mae]
        for name, each in tuning.finalists.items()
    ]
    return Section(
        "Disguised rows: what privacy costs",
        [
            "Each setting is scored twice: by the error of its predictions, and by two attacks on "
            "the rows that it would publish. One attack reads ratings back from their noisy "
            "values; the other tells real ratings from decoys by item popularity. The privacy "
            "score is 1 when neither beats guessing, and 0 when both are always right.",
            Chart(
                "Lower right is best. The Pareto front joins the settings that no other beats in "
                "both error and privacy. The score gives nothing for the number of decoys, so "
                "the chosen setting can lie just above the front.",
                panels,
            ),
            Table("The finalists", ["", *_COLUMNS, "Test MAE"], finalists),
            SYMBOLS,
            Table("The Pareto front", _COLUMNS, [_cells(point) for point in front], folded=True),
        ],
    )


def _scatter(title: str, tuning: Tuning, front: Sequence[Point], highest: float) -> Panel:
    def series(label: str, points: Sequence[Point], style: Style) -> Series:
        shown = [point for point in points if point.mae <= highest]
        return Series(label, [p.privacy for p in shown], [p.mae for p in shown], style)

    tried = [
        series(f"Tried: {preset} preset", [p for p in tuning.points if p.preset == preset], "cloud")
        for preset in ("paper", "standard")
    ]
    marks = [
        series(_FINALISTS[name], [tuning.finalists[name].point], "mark")
        for name in ("heuristic", "paper_optimum", "chosen")
    ]
    drawn = [*tried, series("Pareto front", front, "line"), *marks]
    axes = "Privacy score (higher is better)", "Validation MAE (lower is better)"
    return Panel(*axes, drawn, title)


def _attacks(tuning: Tuning) -> Section:
    rows: list[list[Cell]] = [
        [f.attack.replace("_", " "), f.measure, f.result, f.baseline, f.control, f.control_is]
        for f in tuning.audit.findings
    ]
    return Section(
        "Every attack on the chosen disguise",
        [
            "A high privacy score is not anonymity: a row can still be picked out by a few items "
            "that its owner is known to have rated. In this table higher is worse. The baseline "
            "is an attacker without the attack's clue, and the control is the same attack on "
            "weaker protection, to show that it works. An AUC of 0.5 is guessing, and 1 is "
            "always right.",
            Table(
                "Attacks",
                ["Attack", "Measure", "Result", "Baseline", "Control", "Control has"],
                rows,
            ),
        ],
    )


def _budgets(tuning: Tuning) -> Section:
    budgets, first = tuning.budgets, tuning.budgets[0]

    def matrix(title: str, label: str, figure: str, references: dict[str, float]) -> Panel:
        values = [getattr(budget, figure) for budget in budgets]
        line = Series("Engine model", [budget.epsilon for budget in budgets], values)
        return Panel("epsilon", label, [line], title, references, log_x=True)

    plain = "Without personalisation (item mean, popularity)"
    panels = [
        matrix("Prediction error", "MAE (lower is better)", "mae", {plain: first.item_mean_mae}),
        matrix(
            "Top-10 lists", "nDCG@10 (higher is better)", "ndcg", {plain: first.popularity_ndcg}
        ),
        matrix("Best possible attack", "AUC (0.5 is guessing)", "membership_auc", {}),
    ]
    return Section(
        "Noised sums: what epsilon costs",
        [
            "Engine model publishes no rows, so its privacy is a guarantee rather than a score: "
            "the smaller epsilon is, the less any attacker can tell whether one person took part "
            "in a training. nDCG@10 scores a top-10 list: 1 if the user's held-out favourites "
            "lead it, 0 if it has none. The chosen epsilon is the smallest within "
            f"{MAE_TOLERANCE:.1%} of the default's error and {NDCG_TOLERANCE:.0%} of its nDCG.",
            Chart(
                "Means of three trainings on 80% of the ratings. The right panel is a bound that "
                "holds for an attacker who knows everyone else's ratings.",
                panels,
            ),
        ],
    )


def _heuristic(tuning: Tuning) -> Section:
    tables = [
        Table(
            title,
            [*_COLUMNS[1:], ""],
            [[*_cells(point)[1:], "kept" if point is step.kept else ""] for point in step.points],
            folded=True,
        )
        for title, step in zip(_STEPS, tuning.steps, strict=True)
    ]
    end, chosen = tuning.steps[-1].kept, tuning.finalists["chosen"].point
    return Section(
        "The paper's three-step heuristic",
        [
            "The paper fixes one group of settings at a time and never measures privacy. Here it "
            f"ends at validation MAE {end.mae:.4f} and privacy {end.privacy:.2f}, against "
            f"{chosen.mae:.4f} and {chosen.privacy:.2f} for the chosen settings.",
            *tables,
        ],
    )


def _cells(point: Point) -> list[Cell]:
    disguise = point.disguise
    return [
        point.preset,
        f"{disguise.beta:g}" if disguise.theta < 1 else "",
        f"{disguise.delta:g}" if disguise.theta > 0 else "",
        fill_label(disguise.fill),
        point.trust.trustees,
        point.trust.t,
        point.privacy,
        point.mae,
    ]


def _record(point: Point) -> dict[str, Any]:
    return {
        "preset": point.preset,
        **point.disguise.model_dump(include={"beta", "delta", "theta", "fill"}),
        **point.trust.model_dump(include={"trustees", "t"}),
        "mae": point.mae,
        "privacy": point.privacy,
        **asdict(point.leakage),
    }
