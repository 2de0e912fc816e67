"""Section 4 of Dokoohaki, Kaleli, Polat and Matskin, "Achieving Optimal Privacy in Trust-Aware
Social Recommender Systems": Figures 2 to 4, and the optimum."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import count, product

import numpy as np

from trustveil.arrays.rows import Rows, Scale
from trustveil.common.progress import Progress, no_progress
from trustveil.lab import wording
from trustveil.lab.audit import leakage
from trustveil.lab.splits import Split, random_split, sample_users
from trustveil.lab.trials import GAUSSIAN, UNIFORM, Outcome, paper_disguise, paper_trust, run_trial
from trustveil.privacy.disguise import DisguiseSettings
from trustveil.recommend.rows.trust import TrustSettings
from trustveil.reports import Chart, Claim, Panel, Report, Section, Series, Table, verdict

MOST_USERS = 6100
MOST_RATINGS = 1_100_000
"""Beyond these, a sample of the users is taken."""

_BETAS, _DELTAS, _FILLS = (0.5, 1, 2, 4), (1, 2, 3, 4), (0, 0.5, 1, 2)
_LENGTHS, _TS = (2, 3, 5, 10, 20, 50), (0, 100)
_UNMASKED = list(product(_LENGTHS, _TS))
_MASKED = list(product((2, 3, 5), _TS))
_OPTIMUM = (3, 100)
_PAPER_UNMASKED_MAE = 0.881
_CLOSE = 0.02
_DRAWS = 3
_MAE = "MAE (lower is better)"


@dataclass(frozen=True)
class TrustResults:
    unmasked: Outcome
    gaussian: list[Outcome]
    uniform: list[Outcome]
    filled: list[Outcome]
    privacy_by_fill: list[float]
    optimum: Outcome
    paper_preset: Outcome
    standard_preset: Outcome

    def unmasked_at(self, lists: tuple[int, int]) -> float:
        return self.unmasked.maes[_UNMASKED.index(lists)]


def reproduce(
    rows: Rows,
    scale: Scale,
    source: str,
    rng: np.random.Generator,
    progress: Progress = no_progress,
) -> Report:
    sample = sample_users(rows, MOST_USERS, MOST_RATINGS, rng)
    results = _run(sample, scale, rng, progress)
    claims = _claims(results)
    if wording.is_the_papers_data(len(rows), len(rows.items)):
        claims = _printed_figures(results) + claims
    facts = {
        "Data": wording.data_fact(source, len(rows), len(rows.items), scale),
        "Paper": "Dokoohaki, Kaleli, Polat and Matskin, Achieving Optimal Privacy in Trust-Aware "
        "Social Recommender Systems. It used MovieLens 100K.",
        "Method": f"random 80/20 split, and 60/40 for Figure 4; each error is a mean of {_DRAWS} "
        "disguises",
        "Departures": "Equation 3 is given the absolute value that it lacks in print. The T-index "
        "is defined in another paper, and this is our reading of it.",
    }
    if len(sample) < len(rows):
        facts["Sample"] = f"{len(sample):,} random users"
    summary = [
        "The paper hides each user's ratings behind noise and decoys, predicts ratings from the "
        "people each user trusts, and reports that this is more accurate than hiding nothing.",
        f"Here its optimum has a mean absolute error (MAE) of {results.optimum.maes[0]:.4f}, "
        f"against {results.unmasked_at(_OPTIMUM):.4f} with no disguise. Simply taking each "
        f"item's mean in the same disguised rows scores {results.optimum.item_mean:.4f}, and "
        f"Trustveil's standard preset {results.standard_preset.maes[0]:.4f}.",
    ]
    title = "The trust paper's experiments"
    return Report(title, summary, facts, _sections(results), claims, asdict(results))


def _run(rows: Rows, scale: Scale, rng: np.random.Generator, progress: Progress) -> TrustResults:
    usual, sparse = (random_split(rows, scale, share, rng) for share in (0.2, 0.4))
    fillings = [paper_disguise(fill=fill, **GAUSSIAN) for fill in _FILLS]
    privacy = [leakage(sparse.train, scale, each, rng).privacy for each in fillings]
    done, total = count(), len(_BETAS + _DELTAS + _FILLS) + 4

    def trial(
        disguise: DisguiseSettings | None, trusts: Sequence[TrustSettings], split: Split = usual
    ) -> Outcome:
        progress("running the experiments", next(done), total)
        return run_trial(split, disguise, trusts, rng, _DRAWS)

    masked, optimum = [paper_trust(*lists) for lists in _MASKED], [paper_trust(*_OPTIMUM)]
    return TrustResults(
        unmasked=trial(None, [paper_trust(*lists) for lists in _UNMASKED]),
        gaussian=[trial(paper_disguise(fill=0, beta=beta, **GAUSSIAN), masked) for beta in _BETAS],
        uniform=[trial(paper_disguise(fill=0, delta=d, **UNIFORM), masked) for d in _DELTAS],
        filled=[trial(each, optimum, sparse) for each in fillings],
        privacy_by_fill=privacy,
        optimum=trial(paper_disguise(), optimum),
        paper_preset=trial(paper_disguise(), [TrustSettings(**TrustSettings.PAPER)]),
        standard_preset=trial(DisguiseSettings(), [TrustSettings()]),
    )


def _printed_figures(results: TrustResults) -> list[Claim]:
    figures = [
        ("With its optimum", wording.PAPER_MAE, results.optimum.maes[0]),
        ("With no disguise, n = 3 and t = 100", _PAPER_UNMASKED_MAE, results.unmasked_at(_OPTIMUM)),
    ]
    return [
        Claim(f"{what}, MAE is {theirs}.", f"{ours:.4f}", verdict(abs(ours - theirs) < _CLOSE))
        for what, theirs, ours in figures
    ]


def _claims(results: TrustResults) -> list[Claim]:
    optimum, bare = results.optimum.maes[0], results.unmasked_at(_OPTIMUM)
    best = min(results.unmasked.maes)
    gaussian, uniform = (
        np.array([each.maes for each in noises]) for noises in (results.gaussian, results.uniform)
    )
    by_beta, by_delta = gaussian.mean(axis=1), uniform.mean(axis=1)
    by_lists = np.concatenate((gaussian, uniform)).mean(axis=0).reshape(-1, len(_TS))
    by_length, by_t = by_lists.mean(axis=1), by_lists.mean(axis=0)
    filled, privacy = [each.maes[0] for each in results.filled], results.privacy_by_fill
    return [
        Claim(
            "The disguised optimum is more accurate than the same settings with no disguise, and "
            "than the best settings with no disguise.",
            f"{optimum:.4f} disguised, against {bare:.4f} and {best:.4f}.",
            verdict(optimum < bare, optimum < best),
        ),
        Claim(
            "More noise costs accuracy.",
            f"From β = 0.5 to 4, MAE goes from {by_beta[0]:.4f} to {by_beta[-1]:.4f}; from δ = 1 "
            f"to 4, from {by_delta[0]:.4f} to {by_delta[-1]:.4f}.",
            verdict(by_beta[0] < by_beta[-1], by_delta[0] < by_delta[-1]),
        ),
        Claim(
            "Gaussian noise is more accurate than uniform noise.",
            f"{by_beta[1]:.4f} against {by_delta[0]:.4f} at β = δ = 1, where their variances are "
            f"equal; {by_beta[-1]:.4f} against {by_delta[-1]:.4f} at 4.",
            verdict(by_beta[1] < by_delta[0], by_beta[-1] < by_delta[-1]),
        ),
        Claim(
            "A middling list, n = 3, does best.",
            "MAE is {:.4f}, {:.4f} and {:.4f} for n = 2, 3 and 5.".format(*by_length),
            verdict(by_length.argmin() == 1),
        ),
        Claim(
            "t = 100 does better than t = 0.",
            f"{by_t[1]:.4f} against {by_t[0]:.4f}.",
            verdict(by_t[1] < by_t[0]),
        ),
        Claim(
            "More decoys give more privacy and less accuracy.",
            f"From none to [0, 2d], MAE goes from {filled[0]:.4f} to {filled[-1]:.4f}, and the "
            f"privacy score from {privacy[0]:.2f} to {privacy[-1]:.2f}.",
            verdict(filled[0] < filled[-1], privacy[0] < privacy[-1]),
        ),
    ]


def _sections(results: TrustResults) -> list[Section]:
    by_length = [
        Series(f"t = {t}", _LENGTHS, [results.unmasked_at((n, t)) for n in _LENGTHS]) for t in _TS
    ]
    plain = {"Item mean (no trust at all)": results.unmasked.item_mean}
    unmasked = Panel("Trust list length n", _MAE, by_length, references=plain, log_x=True)
    noises = [
        _noise_panel("Gaussian noise", "β", _BETAS, results.gaussian),
        _noise_panel("Uniform noise", "δ", _DELTAS, results.uniform),
    ]
    fills, axis = [wording.fill_label(fill) for fill in _FILLS], "Decoys f"
    errors = [
        Series("n = 3, t = 100", fills, [each.maes[0] for each in results.filled]),
        Series("Item mean, same rows", fills, [each.item_mean for each in results.filled]),
    ]
    privacy = [Series("Privacy score", fills, results.privacy_by_fill)]
    settings = {
        "The paper's optimum: β = δ = 1, f in [0, d], n = 3, t = 100": results.optimum,
        "Trustveil's paper preset: the same with a longer list": results.paper_preset,
        "Trustveil's standard preset": results.standard_preset,
    }
    optimum = Table(
        "Errors on the 80/20 split",
        ["Settings", "MAE", "Item mean in the same rows"],
        [[name, each.maes[0], each.item_mean] for name, each in settings.items()],
    )
    return [
        Section("The optimum", [optimum, wording.SYMBOLS]),
        Section(
            "Figure 2: no disguise",
            [Chart("Error against the number of people whom each user trusts.", [unmasked])],
        ),
        Section(
            "Figure 3: noise",
            [Chart("Error as noise grows, with no decoys.", noises, same_y=True)],
        ),
        Section(
            "Figure 4: decoys",
            [
                Chart(
                    "Gaussian noise with β = 1. The paper does not measure privacy; our score is 1 "
                    "when attacks on the rows do no better than guessing, and 0 when they are "
                    "always right.",
                    [Panel(axis, _MAE, errors), Panel(axis, "Privacy (higher is better)", privacy)],
                )
            ],
        ),
    ]


def _noise_panel(title: str, axis: str, levels: Sequence[float], found: list[Outcome]) -> Panel:
    series = [
        Series(f"n = {n}, t = {t}", levels, [o.maes[at] for o in found], "line" if t else "dashed")
        for at, (n, t) in enumerate(_MASKED)
    ]
    series.append(Series("Item mean, same rows", levels, [each.item_mean for each in found]))
    return Panel(f"Noise level {axis}", _MAE, series, title)
