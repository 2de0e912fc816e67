import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from tests.support.files import save_ratings
from trustveil.cluster import supervisor
from trustveil.cluster.generated import generate_ratings, generate_table
from trustveil.formats.writing import write_table


@pytest.fixture
def run(tmp_path):
    ratings, items = generate_ratings(400, 60)
    save_ratings(ratings, tmp_path / "ratings.csv")
    write_table(pa.table({"item": items.ids, "title": items.titles}), tmp_path / "items.csv")
    patients = generate_table(3000).select(["member", "age", "region", "income", "plan"])
    names = ["name", "age", "city", "income", "diagnosis"]
    write_table(patients.rename_columns(names), tmp_path / "patients.xlsx")

    def script(lines):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        result = subprocess.run(
            ["bash", "-euc", "".join(lines)],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    yield script
    for operator in tmp_path.glob("*/operator"):
        supervisor.down(operator.parent)
