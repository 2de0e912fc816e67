"""A copied or restored folder holds the live network's keys, and must not touch it."""

import shutil
from contextlib import closing

import pytest

from tests.support.clusters import Cluster
from trustveil.cluster import backup
from trustveil.cluster.generated import generate_ratings
from trustveil.errors import Conflict, NotReady, Unavailable
from trustveil.network.member_folder import MemberFolder

pytestmark = pytest.mark.rule("R12")


@pytest.fixture
def live(start_cluster):
    return start_cluster(*generate_ratings(20, 20), peers=1, candidates=0)


def copied(root, target):
    shutil.copytree(root, target)


def copied_from_first_release(root, target):
    copied(root, target)
    (target / "operator/location.json").unlink()


def restored(root, target):
    backup.back_up(root, target.with_suffix(".tar.gz"))
    backup.restore(target.with_suffix(".tar.gz"), target)


@pytest.mark.parametrize("duplicate", [copied, copied_from_first_release, restored])
def test_a_duplicate_runs_apart_until_it_takes_the_originals_place(live, tmp_path, duplicate):
    (before,) = live.client.status()
    duplicate(live.root, tmp_path / "twin")
    with closing(Cluster(tmp_path / "twin")) as twin:
        with pytest.raises(Unavailable, match="restored or copied"):
            twin.client.forget("user-1")
        with pytest.raises(NotReady, match="signs nothing"):
            twin.client.admin.add_items(["new"])
        twin.up().client.forget("user-1")
        with pytest.raises(Conflict, match="still running"):
            twin.client.operations.confirm_restore(no_journal=True)
        (after,) = live.client.status()
        for key in ("pid", "users", "roster_version", "catalogue_version"):
            assert after[key] == before[key]

        live.down()
        twin.client.operations.confirm_restore(no_journal=True)
        (now,) = twin.client.status()
        assert (now["address"], now["users"]) == (before["address"], before["users"] - 1)
        assert "new" in twin.client.admin.add_items(["new"]).items
        with pytest.raises(Conflict, match="another copy"):
            live.up()


def test_a_folder_that_is_moved_or_put_back_stays_live(tmp_path):
    Cluster.create(tmp_path / "a", peers=0, groups=0, dashboard=False)
    (tmp_path / "a").rename(tmp_path / "b")
    assert not MemberFolder(tmp_path / "b").is_detached()
    shutil.copytree(tmp_path / "b", tmp_path / "a")
    assert not MemberFolder(tmp_path / "a").is_detached()
