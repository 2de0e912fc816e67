"""What release 0.1.0 stored opens whole. The fixtures share ports, so one runs at a time."""

import json
import tarfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import trustveil
from tests.support.clusters import Cluster, cli, csv_rows
from tests.support.damage import zeroed

pytestmark = pytest.mark.rule("R12")
FIXTURES = Path(__file__).parent / "version-1"


@contextmanager
def from_folder(tmp_path):
    with tarfile.open(FIXTURES / "folder.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    cli("check", tmp_path / "cluster")
    with closing(Cluster(tmp_path / "cluster")) as cluster:
        yield cluster.up()


@contextmanager
def from_backup(tmp_path):
    cli("restore", FIXTURES / "backup.tar.gz", tmp_path / "cluster")
    with closing(Cluster(tmp_path / "cluster")) as cluster:
        cluster.cli("up")
        cluster.cli("confirm-restore", "--no-journal")
        yield cluster


@pytest.fixture(scope="module", params=[from_folder, from_backup])
def upgraded(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("version-1")) as cluster:
        yield cluster


def stored(name):
    return csv_rows((FIXTURES / name).read_text())


def like(rows, earlier):
    """The rows without any columns that were added since."""
    return [{column: row[column] for column in earlier[0]} for row in rows]


def test_ratings_and_choices(upgraded):
    earlier = stored("ratings.csv")
    held = like(csv_rows(upgraded.cli("ratings", "user-1").stdout), earlier)
    assert sorted(map(str, held)) == sorted(map(str, earlier))
    assert upgraded.client.user("user-3").share == "none"
    users = upgraded.client.users()
    assert (len(users), "user-2" in users) == (149, False)


@pytest.mark.rule("R6")
def test_budgets_keep_what_was_spent_and_the_allowance(upgraded):
    earlier = json.loads((FIXTURES / "budget.json").read_text())
    budget = vars(upgraded.client.budget("user-1"))
    assert {key: budget[key] for key in earlier} == pytest.approx(earlier, abs=0.02)


@pytest.mark.rule("R1")
def test_published_rows(upgraded):
    published = csv_rows(upgraded.cli("disclosed", "--all").stdout)
    assert sorted(map(str, published)) == sorted(map(str, stored("disclosed.csv")))


@pytest.mark.parametrize(
    ("engine", "file"), [("model", "predictions.csv"), ("trust", "trust-predictions.csv")]
)
def test_the_model_and_the_trust_lists_predict_as_before(upgraded, engine, file):
    answers = upgraded.client.predict(FIXTURES / "pairs.csv", engine).table
    earlier = [float(row["prediction"]) for row in stored(file)]
    assert answers["prediction"].to_pylist() == pytest.approx(earlier, abs=0.01)


@pytest.mark.rule("R11")
def test_the_ledger(upgraded):
    earlier = stored("ledger.csv")
    entries = csv_rows(upgraded.cli("table", "ledger", "members").stdout)
    assert like(entries, earlier)[: len(earlier)] == earlier


@pytest.mark.rule("R8")
@pytest.mark.parametrize("recipient", ["auditors", "press"])
def test_released_copies_stay_byte_for_byte(upgraded, recipient, tmp_path):
    upgraded.cli("table", "fetch", "members", "--as", recipient, "--out", tmp_path / "copy.csv")
    assert (tmp_path / "copy.csv").read_bytes() == (FIXTURES / f"{recipient}.csv").read_bytes()


def test_an_applications_credential_keeps_its_rights(upgraded, tmp_path):
    credential = json.loads((FIXTURES / "shop.json").read_text())
    for service in credential["services"]:  # A port may have been taken on this machine.
        service["address"] = upgraded.client.session.services[service["name"]].address
    (tmp_path / "shop.json").write_text(json.dumps(credential))
    with trustveil.connect(tmp_path / "shop.json") as shop:
        assert "user-1" in shop.users()
        assert shop.user("user-1").ratings


@pytest.mark.rule("R17")
def test_upgraded_files_have_checksums(upgraded, tmp_path):
    upgraded.cli("backup", "--out", tmp_path / "backup.tar.gz")
    cli("restore", tmp_path / "backup.tar.gz", tmp_path / "copy")
    blobs = list((tmp_path / "copy/services/owner/tables").iterdir())
    for blob in blobs:
        zeroed(blob)
    identity = tmp_path / "copy/services/peer-1/identity.json"
    identity.write_text(identity.read_text().replace('"agreement_key": "', '"agreement_key": "00'))
    complaints = cli("check", tmp_path / "copy", ok=False).stderr
    assert all(path.name in complaints for path in [identity, *blobs])
