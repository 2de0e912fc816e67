import pytest

from tests.support.clusters import cli
from trustveil.network.directory import Directory
from trustveil.network.membership import Membership
from trustveil.peer.store import InteractionStore, open_database


def only_peer(root):
    folder = Membership(root)
    peer = folder.service_folder("peer-1")
    return InteractionStore(open_database(peer), Directory(peer, folder.credential().network_ca))


@pytest.fixture
def init(tmp_path):
    (tmp_path / "orders.csv").write_text("customer,sku,quantity\nann,a,2\nbob,b,1\n")
    (tmp_path / "stars.csv").write_text("user,item,rating\nann,b,2\ncy,a,9\n")
    (tmp_path / "items.csv").write_text("item,title,tags,cost\na,Ay,x|y,1\nb,Bee,y,2\n")
    return lambda *words, ok=True: (
        cli("init", "c", "--peers", 1, *words, cwd=tmp_path, ok=ok).stderr
    )


def test_events_and_ratings_mix_and_only_named_columns_are_published(init, tmp_path):
    files = ["--events", "orders.csv", "--ratings", "stars.csv", "--items", "items.csv"]
    said = init(*files, "--attribute", "tags", "--share", "pairs")
    assert said.count("Read 2 rows") == 3
    assert "2 ratings and 2 events by 3 users" in said
    store = only_peer(tmp_path / "c")
    assert store.items.catalogue.public
    assert store.items.attributes == {"tags": (("x", "y"), ("y",))}
    entries = store.entries_of(store.users.slot_of("ann"))
    assert [(e.item, e.kind, e.value) for e in entries] == [("a", "", 2), ("b", None, 2)]


@pytest.mark.rule("R16")
def test_a_catalogue_made_from_histories_is_private(init, tmp_path):
    assert "declare-public" in init("--events", "orders.csv")
    assert not only_peer(tmp_path / "c").items.catalogue.public


@pytest.mark.rule("R16")
def test_a_file_about_users_is_not_taken_for_a_catalogue(init, tmp_path):
    assert "looks like ratings" in init("--items", "stars.csv", ok=False)
    assert not (tmp_path / "c").exists()
