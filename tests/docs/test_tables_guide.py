import json
import re
import tomllib

import numpy as np
import pyarrow as pa
import pytest

from tests.support.environments import ROOT
from tests.support.manual import steps
from trustveil.formats.writing import write_table

GUIDE = "docs/guides/tables.md"


def write_extracts(folder):
    """February lacks ten of January's patients, has 300 more, and has five corrected cells."""
    rng, count = np.random.default_rng(0), 3300
    age, bmi = rng.integers(18, 90, count), rng.normal(27, 4, count).round(1)
    columns = {
        "patient_id": [f"P{number:05}" for number in range(count)],
        "age": age,
        "city": rng.choice(["Oslo", "Lyon", "Graz"], count),
        "bmi": bmi,
        "pressure": (80 + 0.4 * age + bmi + rng.normal(0, 8, count)).round(),
        "diagnosis": rng.choice(["asthma", "diabetes", "none"], count, p=[0.3, 0.3, 0.4]),
    }
    write_table(pa.table(columns)[:3000], folder / "january.xlsx")
    columns["bmi"] = bmi + np.isin(np.arange(count), range(100, 105))
    write_table(pa.table(columns)[10:], folder / "february.xlsx")


@pytest.mark.extended
def test_two_months_an_erasure_and_a_regression(run, tmp_path):
    write_extracts(tmp_path)
    printed = run(steps(GUIDE))
    assert "300 added, 5 changed, 10 gone" in printed
    assert re.search(r"outdated.*university.*holds edition 1", printed)
    slope = re.search(r'^"?bmi"?,([-\d.]+)', printed, re.M)
    assert 0.6 < float(slope[1]) < 1.4
    manifest = json.loads((tmp_path / "university.parquet.manifest.json").read_text())
    assert manifest["edition"] == 3 and manifest["rows"] + manifest["missing_rows"] == 3300
    assert "bmi" in (tmp_path / "auditor.xlsx.codebook.md").read_text()

    shown = tomllib.loads(re.search(r"```toml\n(.*?)```", (ROOT / GUIDE).read_text(), re.S)[1])
    drafted = tomllib.loads((tmp_path / "policy.toml").read_text())
    assert {part: drafted[part] for part in shown} == shown
