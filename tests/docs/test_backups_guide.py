import pytest

from tests.support.manual import steps


@pytest.mark.extended
def test_a_backup_is_restored_without_a_forgotten_user(run):
    *made, restored, checked = steps("docs/guides/backups.md")
    running, stop = restored.rsplit("trustveil", 1)
    ask = "trustveil -C restored ratings user-7 2>&1 || true\n"
    assert "no user 'user-7'" in run([*made, running, ask, f"trustveil{stop}", checked])
