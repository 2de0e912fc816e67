from tests.support.manual import steps


def test_sharing_a_spreadsheet(run, tmp_path):
    assert "release" in run(steps("docs/guides/tables.md", until="### Later"))
    assert all((tmp_path / name).exists() for name in ("auditor.xlsx", "university.parquet"))
