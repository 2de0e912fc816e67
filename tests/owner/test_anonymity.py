"""k, l and t on the files that recipients write, as judged by pycanon."""

import pyarrow.csv
import pytest

from tests.support.ladders import (
    ADULT_QUASI,
    METHODS,
    adult_files,
    adult_policy,
    loss_by_grids,
    run_anonymiser,
    semicolon_rows,
)
from tests.support.tables import QUASI, ROLES, people

pytestmark = [pytest.mark.extended, pytest.mark.rule("R7")]


def fetched(tables, name, levels, folder):
    """A file for each k, granted and fetched in the order given. No category is replaced."""
    files = {k: folder / f"{k}.csv" for k in levels}
    for k, file in files.items():
        tables.grant(name, f"reader-{k}", noise=k / 50, k=k, replace=0, **levels[k])
        tables.fetch(name, file, f"reader-{k}")
    return files


def judged(quasi, sensitive, *files):
    return run_anonymiser("run_pycanon.py", ",".join(quasi), sensitive, *files)


def check_with_pycanon(files, levels, quasi, sensitive):
    *each, pooled = judged(quasi, sensitive, *files.values())
    for found, k in [*zip(each, files, strict=True), (pooled, min(files))]:
        assert found["k"] >= k
        assert found["l"] >= levels[k].get("l", 1)
        assert found["t"] <= levels[k].get("t", 1)


@pytest.mark.rule("R18")
@pytest.mark.parametrize("method", METHODS)
def test_copies_granted_in_any_order_meet_their_levels_alone_and_pooled(
    tables, seed, method, tmp_path
):
    roles = ROLES | {"diagnosis": {"role": "category", "values": ["flu", "gout", ""]}}
    name = tables.add(f"t{seed}", people(seed, 1500), {"columns": roles, "method": method}).name
    levels = {10: {"l": 2, "t": 0.3}, 200: {"l": 4, "t": 0.05}, 3: {"l": 2}, 50: {"l": 3, "t": 0.1}}
    check_with_pycanon(fetched(tables, name, levels, tmp_path), levels, QUASI, "diagnosis")


def test_pycanon_notices_a_copy_that_is_not_anonymous(seed, tmp_path):
    pyarrow.csv.write_csv(people(seed), file := tmp_path / "true.csv")
    found, _ = judged(QUASI, "diagnosis", file)
    assert found["k"] == found["l"] == 1 and found["t"] > 0.8


def test_adult_loses_little_at_three_levels_of_one_table(owner_only, data_dir, tmp_path):
    tables = owner_only.client.tables
    tables.add("adult", data_dir / "adult/adult.csv", adult_policy(data_dir))
    levels = {10: {}, 50: {}, 5: {}}
    files = fetched(tables, "adult", levels, tmp_path)
    check_with_pycanon(files, levels, ADULT_QUASI, "")
    grids = {name: semicolon_rows(file) for name, file in adult_files(data_dir).items()}
    for k, most in {5: 0.058, 10: 0.087, 50: 0.152}.items():
        assert loss_by_grids(pyarrow.csv.read_csv(files[k]).to_pydict(), grids) <= most
