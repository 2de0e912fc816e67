"""How safe and how usable the copies of public tables are under an unedited draft."""

from statistics import fmean

from tests.benchmarks.harness import Result
from tests.support.risks import assessed_as_drafted

TABLES = (
    "nhanes/nhanes.csv.gz",
    "nhanes/adults.csv.gz",
    "synthea/patients.csv",
    "synthea/encounters.csv.gz",
)


def run(data, scratch):
    for table in TABLES:
        for report in assessed_as_drafted(data / table).levels:
            if attacks := report.attacks:
                figures = {
                    "most hidden column": max(column.suppressed for column in report.columns),
                    "mean distance": fmean(column.distance for column in report.columns),
                    "singling out": attacks.singling_out.risk.value,
                    "linkage": attacks.linkage.risk.value,
                    "inference": attacks.inference.risk.value,
                }
                for search in attacks.row_searches[-1:]:
                    figures["row found"] = search.found.value
                for figure, value in figures.items():
                    yield Result(f"{table}, {report.level.name}: {figure}", value, "of 1")
