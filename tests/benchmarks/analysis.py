"""How often `analyse`'s 95% intervals cover the truth, over resamples of NHANES adults.

Each resample is released afresh. A level takes a few minutes, so LEVELS=trusted,public and
POLICIES=drafted run only some.
"""

import os
import tomllib
from itertools import product

import numpy as np

from tests.benchmarks.harness import Result
from tests.support.coverage import (
    LEVELS,
    NHANES_COLUMNS,
    NHANES_QUESTIONS,
    Question,
    coverage,
    trials,
)
from tests.support.synthetic import nhanes, policy_of
from trustveil.tables.drafting.draft import draft

RESAMPLES = 200


def studies(table):
    """By the policy's name: a table, its columns' roles and the questions."""
    drafted = tomllib.loads(draft(table, {}, {}))["columns"]
    score, error = np.random.default_rng(2).normal(size=(2, len(table)))
    skewed = table.append_column("Income", [np.exp(10 + 0.8 * score).round()])
    skewed = skewed.append_column("Spending", [(score + error).round(2)])
    roles = NHANES_COLUMNS | {"Income": "quasi", "Spending": "numeric"}
    asked = [Question("mean", ("Income",)), Question("ols", ("Spending ~ Income",))]
    return {
        "banded": (table, NHANES_COLUMNS, NHANES_QUESTIONS),
        "drafted": (table, drafted, NHANES_QUESTIONS),
        "skewed": (skewed, roles, asked),
    }


def run(data, scratch):
    found = studies(nhanes(data, "adults")[0])
    names = os.environ.get("POLICIES", ",".join(found)).split(",")
    for name, level in product(names, os.environ.get("LEVELS", ",".join(LEVELS)).split(",")):
        table, columns, questions = found[name]
        policy, label = policy_of(columns, levels=LEVELS), f"{name}, {level}"
        rng = np.random.default_rng(list(LEVELS).index(level))
        errors, refusals = trials(table, policy, questions, RESAMPLES, rng, [level])
        target = "90 or more" if "epsilon" in LEVELS[level] else "90 to 99"
        shares = {f"{key[1]}: {key[2]}": 100 * coverage(values) for key, values in errors.items()}
        lowest, highest = (end(shares, key=shares.get) for end in (min, max))
        mean = np.mean(list(shares.values()))
        yield Result(f"{label}: coverage, mean of {len(shares)} terms", mean, "%", target=target)
        for word, term in (("lowest", lowest), ("highest", highest)):
            yield Result(f"{label}: {word}, {term}", shares[term], "%", target=target)
        yield Result(f"{label}: terms under 90%", sum(s < 90 for s in shares.values()), "terms")
        yield Result(f"{label}: terms over 99%", sum(s > 99 for s in shares.values()), "terms")
        asked = RESAMPLES * len(questions)
        yield Result(f"{label}: questions refused, of {asked:,}", refusals.total(), "")
