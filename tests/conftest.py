import os
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.clusters import Cluster
from trustveil.cluster.generated import generate_ratings


def pytest_addoption(parser):
    parser.addoption("--rule", help="Run only the tests of this rule, such as R5, or of 'all'.")


def pytest_collection_modifyitems(config, items):
    if wanted := config.getoption("--rule"):
        items[:] = [item for item in items if wanted in rules_of(item)]


def rules_of(item):
    named = [rule for mark in item.iter_markers("rule") for rule in mark.args]
    return [*named, "all"] if named else []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Where the data sets are given, a test of them that skips has hidden a fault."""
    report = yield
    if report.skipped and "data_dir" in item.fixturenames and os.environ.get("TRUSTVEIL_DATA"):
        report.outcome = "failed"
        report.longrepr = f"skipped although TRUSTVEIL_DATA is set: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data_dir():
    """The public data sets, which may not be redistributed."""
    folder = os.environ.get("TRUSTVEIL_DATA")
    if not folder:
        pytest.skip("TRUSTVEIL_DATA does not name the folder of public data sets")
    assert Path(folder).is_dir(), f"TRUSTVEIL_DATA names {folder}, which is not a folder"
    return Path(folder)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Shared by every test: add your own users and tables, stop nothing, assume no training."""
    root = tmp_path_factory.mktemp("shared") / "cluster"
    shared = Cluster.create(
        root, *generate_ratings(600, 120), peers=4, share="rows", dashboard=False
    )
    with closing(shared):
        yield shared.up()


@pytest.fixture
def start_cluster(tmp_path):
    """Start a small cluster for one test: (ratings, items, scale, any field of Plan)."""
    started = []

    def start(ratings=None, items=None, scale=None, **plan):
        small = {"peers": 3, "groups": 1, "candidates": 1, "owner": False, "dashboard": False}
        root = tmp_path / f"cluster-{len(started)}"
        started.append(Cluster.create(root, ratings, items, scale, **small | plan))
        return started[-1].up()

    yield start
    for each in started:
        each.close()
