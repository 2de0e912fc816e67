"""How often `analyse`'s 95% intervals cover the truth, over resamples of NHANES adults.

Each resample is released afresh. A level takes a few minutes; LEVELS=trusted,public runs just two.
"""

import os

import numpy as np

from tests.benchmarks.harness import Result
from tests.support.coverage import LEVELS, NHANES_COLUMNS, NHANES_QUESTIONS, coverage, trials
from tests.support.synthetic import nhanes, policy_of

RESAMPLES = 200


def run(data, scratch):
    table, policy = nhanes(data, "adults")[0], policy_of(NHANES_COLUMNS, levels=LEVELS)
    levels = os.environ.get("LEVELS", ",".join(LEVELS)).split(",")
    for level in levels:
        rng = np.random.default_rng(list(LEVELS).index(level))
        errors, refusals = trials(table, policy, NHANES_QUESTIONS, RESAMPLES, rng, [level])
        target = "90 or more" if "epsilon" in LEVELS[level] else "90 to 99"
        shares = {f"{key[1]}: {key[2]}": 100 * coverage(values) for key, values in errors.items()}
        lowest, highest = (end(shares, key=shares.get) for end in (min, max))
        mean = np.mean(list(shares.values()))
        yield Result(f"{level}: coverage, mean of {len(shares)} terms", mean, "%", target=target)
        for word, term in (("lowest", lowest), ("highest", highest)):
            yield Result(f"{level}: {word}, {term}", shares[term], "%", target=target)
        yield Result(f"{level}: terms under 90%", sum(s < 90 for s in shares.values()), "terms")
        yield Result(f"{level}: terms over 99%", sum(s > 99 for s in shares.values()), "terms")
        asked = RESAMPLES * len(NHANES_QUESTIONS)
        yield Result(f"{level}: questions refused, of {asked:,}", refusals.total(), "")
