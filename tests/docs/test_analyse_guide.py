import json
from dataclasses import asdict

import pytest

from tests.support.coverage import LEVELS, copy_at
from tests.support.manual import steps
from tests.support.synthetic import PATIENT_COLUMNS, patients
from trustveil.formats.writing import write_table


@pytest.mark.extended
def test_a_recipient_with_only_the_two_files(run, tmp_path):
    table, copy = copy_at(patients(4000), PATIENT_COLUMNS, LEVELS["trusted"])
    write_table(table, tmp_path / "copy.csv")
    (tmp_path / "copy.csv.manifest.json").write_text(json.dumps(asdict(copy.manifest)))
    printed = run(steps("docs/guides/analyse.md"))
    for name in ("smoker=yes, ill=no", "smoker[T.yes]", '"Intercept"', "city=Oslo"):
        assert name in printed
