"""How safe and how usable the copies of public tables are under an unedited draft."""

from collections import defaultdict
from statistics import fmean

from tests.benchmarks.harness import Result
from tests.support.risks import assessed_as_drafted

TABLES = (
    "nhanes/nhanes.csv.gz",
    "nhanes/adults.csv.gz",
    "synthea/patients.csv",
    "synthea/encounters.csv.gz",
)
SEEDS = range(5)


def run(data, scratch):
    for table in TABLES:
        runs = defaultdict(list)
        for seed in SEEDS:
            for report in assessed_as_drafted(data / table, seed).levels:
                for figure, value in figures(report).items() if report.attacks else ():
                    runs[f"{table}, {report.level.name}: {figure}"].append(value)
        yield from (Result(work, fmean(values), "of 1") for work, values in runs.items())


def figures(report):
    attacks = report.attacks
    found = {
        "most hidden column": max(column.suppressed for column in report.columns),
        "mean distance": fmean(column.distance for column in report.columns),
        "singling out": attacks.singling_out.risk.value,
        "linkage": attacks.linkage.risk.value,
        "inference": attacks.inference.risk.value,
    }
    if attacks.row_searches:
        found["row found"] = attacks.row_searches[-1].found.value
    return found
