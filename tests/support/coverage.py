"""How often `analyse`'s intervals cover what statsmodels finds on the whole true table."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import statsmodels.api as sm
import statsmodels.formula.api as smf

from tests.support.synthetic import policy_of
from trustveil.analysis import NoValidAnswer, ReleasedCopy
from trustveil.tables.cells import eligible_rows
from trustveil.tables.manifest import manifest
from trustveil.tables.release import prepare
from trustveil.tables.synthetic import copies
from trustveil.tables.synthetic.manifest import synthetic_manifest

LEVELS = {
    "trusted": {"noise": 0.25, "k": 5, "replace": 0.1},
    "partner": {"noise": 0.5, "k": 10, "replace": 0.25},
    "distant": {"noise": 1.0, "k": 50, "replace": 0.5},
    "public": {"epsilon": 1},
}
NHANES_COLUMNS = {
    "Sex": "quasi",
    "Age": {"role": "quasi", "bands": 5},
    "Race1": "quasi",
    **dict.fromkeys(
        ["Education", "MaritalStatus", "Diabetes", "Smoke100", "PhysActive"], "category"
    ),
    **dict.fromkeys(["BMI", "BPSysAve", "TotChol", "DirectChol", "Poverty"], "numeric"),
    "WTMEC2YR": "weight",
}


@dataclass(frozen=True)
class Question:
    kind: str
    arguments: tuple
    weight: str | None = None

    def __str__(self):
        joined = {"mean": " by ", "table": " x "}.get(self.kind, "").join(self.arguments)
        return f"{self.kind} {joined}" + (", weighted" if self.weight else "")

    def ask(self, copy):
        return getattr(copy, self.kind)(*self.arguments, weight=self.weight)

    def truth(self, table):
        """By statsmodels and pandas, under the names that `analyse` gives its terms."""
        frame = table.to_pandas()
        frame["w"] = frame[self.weight] if self.weight else 1.0
        if self.kind in ("ols", "logit"):
            return self._regression(frame)
        frame = frame.dropna(subset=list(self.arguments))
        if self.kind == "table":
            shares = frame.groupby(list(self.arguments))["w"].sum() / frame["w"].sum()
            return {
                "{}={}, {}={}".format(*sum(zip(self.arguments, cell, strict=True), ())): share
                for cell, share in shares.items()
            }
        column, *by = self.arguments
        groups = (
            {f"{by[0]}={g}": rows for g, rows in frame.groupby(by[0])} if by else {column: frame}
        )
        return {name: np.average(rows[column], weights=rows["w"]) for name, rows in groups.items()}

    def _regression(self, frame):
        formula = self.arguments[0]
        if self.kind == "ols":
            return smf.wls(formula, frame, weights=frame["w"]).fit().params.to_dict()
        outcome = formula.split("~")[0].strip()
        frame = frame.dropna(subset=[outcome])
        frame[outcome] = (frame[outcome] == frame[outcome].max()).astype(float)
        model = smf.glm(formula, frame, family=sm.families.Binomial(), var_weights=frame["w"])
        return model.fit().params.to_dict()


NHANES_QUESTIONS = [
    Question("mean", ("BMI",)),
    Question("mean", ("BMI", "Diabetes")),
    Question("mean", ("BPSysAve", "Sex")),
    Question("mean", ("Poverty", "Education")),
    Question("mean", ("Age", "Smoke100")),
    Question("mean", ("BMI", "Race1"), "WTMEC2YR"),
    Question("table", ("Diabetes", "PhysActive")),
    Question("table", ("Sex", "Smoke100"), "WTMEC2YR"),
    Question("ols", ("BPSysAve ~ Age + BMI",)),
    Question("ols", ("DirectChol ~ BMI + TotChol + Sex + Diabetes",)),
    Question("ols", ("BPSysAve ~ Age + BMI + Smoke100",), "WTMEC2YR"),
    Question("logit", ("Diabetes ~ Age + BMI",)),
    Question("logit", ("Diabetes ~ Age + BMI + Sex + PhysActive",), "WTMEC2YR"),
]


def released(table, policy, rng, names=None):
    """A fresh release: for each level, its copy and its manifest."""
    rows, levels = eligible_rows(table, policy, True), policy.complete_levels()
    release, steps = None, {}
    for name in names or levels:
        if epsilon := levels[name].epsilon:
            people = np.asarray(rows[policy.person]) if policy.person else None
            copies.measure(rows, people, policy, epsilon, steps, rng)
            made = copies.synthesise(steps, policy, epsilon, rng)
            yield name, made.table, synthetic_manifest("t", name, epsilon, policy, [made.facts])
        else:
            release = release or prepare(rows, policy, {}, rng)
            copy = release.copy(levels[name], rng)
            yield name, copy, manifest("t", release, name, levels[name])


def copy_at(table, columns, level, **policy):
    """The copy at one level, as a table and ready to analyse."""
    policy = policy_of(columns, levels={"it": level}, **policy)
    ((_, copy, manifest),) = released(table, policy, np.random.default_rng(0))
    return copy, ReleasedCopy(copy, manifest)


def trials(table, policy, questions, resamples, rng, names=None):
    """Each interval's error in half-widths, by (level, question, term), and the refusals."""
    truths = {question: question.truth(table) for question in questions}
    errors, refusals = defaultdict(list), Counter()
    for _ in range(resamples):
        resample = table.take(pa.array(rng.integers(len(table), size=len(table))))
        for level, copy, notes in released(resample, policy, rng, names):
            analysed = ReleasedCopy(copy, notes)
            for question, truth in truths.items():
                try:
                    terms = question.ask(analysed).terms
                except NoValidAnswer:
                    refusals[level, question] += 1
                    continue
                for term in terms:
                    if term.name in truth:
                        error = term.estimate - truth[term.name]
                        margin = (
                            term.estimate - term.low if error > 0 else term.high - term.estimate
                        )
                        errors[level, question, term.name].append(error / margin)
    return {key: np.array(values) for key, values in errors.items()}, refusals


def coverage(errors):
    return float(np.mean(np.abs(errors) <= 1))
