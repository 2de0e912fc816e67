import shutil

import pytest

from tests.support.manual import steps
from trustveil.network.ports import free_address


@pytest.mark.extended
def test_three_organisations_join_and_train(run, tmp_path):
    for shop in ("orders", "bookshop", "cinema"):
        shutil.copy(tmp_path / "ratings.csv", tmp_path / f"{shop}.csv")
    address = free_address()
    lines = [step.replace("127.0.0.1:17401", address) for step in steps("docs/guides/network.md")]
    printed = run(lines)
    assert f"library,peer,1,{address}" in printed
    assert "noised_users" in printed
