"""An admin and three organisations whose folders share no secret, through the command line."""

import json
import re
from contextlib import ExitStack, closing

import pytest

import trustveil
from tests.support.clusters import Cluster, cli, csv_rows, eventually
from trustveil.cli.status import partner_warnings
from trustveil.client.session import Session
from trustveil.cluster.generated import generate_ratings
from trustveil.errors import Refused, TrustveilError
from trustveil.network.identity import MemberIdentity
from trustveil.transport.gossip import FIRST_RELEASE, Contact
from trustveil.wire.v1 import node_pb2, peer_pb2
from trustveil.wire.v1.node_pb2_grpc import NodeServiceStub
from trustveil.wire.v1.peer_pb2_grpc import PeerServiceStub

RATINGS, ITEMS = generate_ratings(900, 60)


def join(admin, member, name, role, *options):
    request = cli("join", "request", member.root, "--name", name, "--role", role).stdout.strip()
    invite = admin.root.parent / f"{name}.invite"
    admin.cli("member", "add", request, "--out", invite, *options)
    member.cli("join", "accept", invite)


def report(member, name):
    return next(service for service in member.client.status() if service["name"] == name)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    base = tmp_path_factory.mktemp("network")
    (base / "items.csv").write_text("item\n" + "\n".join(ITEMS.ids))
    cli("init", base / "admin", "--ca-only", "--items", base / "items.csv", "--scale", "1..5")
    with ExitStack() as stack:
        folders = {"admin": Cluster(base / "admin")}
        for number, name in enumerate(("library", "shop", "club")):
            member = folders[name] = Cluster(base / name)
            join(folders["admin"], member, name, "peer")
            stack.enter_context(closing(member))
            if name == "library":
                join(folders["admin"], member, "hub", "superpeer")
            cells = zip(RATINGS.user_index, RATINGS.item_index, RATINGS.values, strict=True)
            member.up().client.import_ratings(
                (RATINGS.users[u], RATINGS.items[i], v) for u, i, v in cells if u % 3 == number
            )
        yield folders


def test_a_founder_is_told_to_start_the_renewal(tmp_path):
    assert f"-C {tmp_path / 'admin'} up\n" in cli("init", tmp_path / "admin", "--ca-only").stderr


def test_no_folder_or_exchanged_file_holds_anothers_key(network):
    base = network["admin"].root.parent
    holders = {}
    for path in filter(lambda path: path.is_file(), base.rglob("*")):
        for key in re.findall(rb"BEGIN PRIVATE KEY-----(.+?)-----END", path.read_bytes()):
            assert path.suffix not in (".request", ".invite")
            holders.setdefault(key, set()).add(path.relative_to(base).parts[0])
    assert len(holders) > 8
    assert all(len(folders) == 1 for folders in holders.values())


def test_members_who_joined_one_by_one_train_together(network):
    assert not network["library"].client.train().provenance.missing
    assert len(csv_rows(network["club"].cli("recommend", "user-3", "-n", "4").stdout)) == 4
    assert "trainer" in network["shop"].cli("train", ok=False).stderr


def test_status_says_what_each_partner_on_the_first_release_holds_up(network):
    roster = network["shop"].client.session.folder.directory().roster
    partners = [Contact(name, FIRST_RELEASE) for name in ("library", "hub")]
    peer, superpeer = map(str, partner_warnings(partners, roster))
    assert "cannot train the model" in peer and "cannot add up pair counts" in superpeer


@pytest.mark.parametrize("outsider", ["shop", "admin"])
def test_another_members_operator_cannot_read_users(network, outsider):
    services = network["library"].client.session.services.values()
    with closing(Session(network[outsider].client.session.identity, services)) as session:
        stub = session.stub("library", PeerServiceStub)
        with pytest.raises(TrustveilError):
            stub.GetUser(peer_pb2.GetUserRequest(user="user-1"))
    assert network["library"].client.user("user-1").ratings


def test_a_rating_counts_once_its_item_is_listed(network, tmp_path):
    shop = network["shop"]
    assert "not in the catalogue" in shop.cli("rate", "user-2", "new", "4", "--private").stderr
    assert "not in the catalogue" in shop.cli("status").stderr
    (tmp_path / "new.csv").write_text("item,title\nnew,A New One\n")
    network["admin"].cli("catalogue", "add", tmp_path / "new.csv")
    assert ("new", "A New One", 4, True, False) in shop.client.user("user-2").ratings


def test_a_member_that_was_down_catches_up_from_the_others(network, tmp_path):
    network["club"].down()
    for asker in ("shop", "admin"):
        partners = network[asker].client.operations.partners()
        assert [p.name for p in partners if "nothing listens" in p.problem] == ["club"]
        assert {"library", "hub"} <= {p.name for p in partners if p.software}
    (tmp_path / "late.csv").write_text("item\nlate\n")
    assert "club" in network["admin"].cli("catalogue", "add", tmp_path / "late.csv").stderr
    version = report(network["shop"], "shop")["catalogue_version"]
    network["club"].up()
    eventually(lambda: report(network["club"], "club")["catalogue_version"] == version)


def test_renewal_needs_no_restart_and_status_warns_before_expiry(network, tmp_path):
    shop, pid = network["shop"], network["shop"].pid("shop")
    for days, warned in ((10, True), (365, False)):
        network["admin"].cli("member", "renew", "shop", "--days", days, "--out", tmp_path / "new")
        shop.cli("join", "accept", tmp_path / "new")
        eventually(
            lambda w=warned: any("expires" in t for t in report(shop, "shop")["warnings"]) == w
        )
        assert ("member renew shop" in shop.cli("status").stderr) == warned
    assert shop.pid("shop") == pid


def test_an_application_uses_its_credential_until_it_is_revoked(network, tmp_path):
    network["library"].cli("credential", "website", "--out", tmp_path / "website.json")
    with trustveil.connect(tmp_path / "website.json") as site:
        site.rate("visitor", ITEMS.ids[0], 5)
        assert ITEMS.ids[0] not in [entry.item for entry in site.recommend("visitor", 100)]
        with pytest.raises(Refused):
            site.train("trust")
        network["library"].cli("credential", "website", "--revoke")
        with pytest.raises(Refused, match="revoked"):
            site.recommend("visitor")


def test_a_revoked_member_is_refused_at_once_and_its_name_is_not_reused(network, tmp_path):
    admin, guest = network["admin"], Cluster(tmp_path / "guest")
    join(admin, guest, "guest", "recipient")
    identity = MemberIdentity.load(guest.root / "recipients/guest/identity.json")
    with closing(Session(identity, network["shop"].client.session.services.values())) as session:
        session.stub("shop", NodeServiceStub).Sync(node_pb2.SyncRequest())
        admin.cli("member", "revoke", "guest")
        with pytest.raises(Refused, match="revoked"):
            session.stub("shop", NodeServiceStub).Sync(node_pb2.SyncRequest())
    assert json.loads(admin.cli("member", "list", "--json").stdout)["revoked"] == ["guest"]
    again = admin.cli(
        "member", "add", guest.root / "guest.request", "--out", tmp_path / "x", ok=False
    )
    assert "revoked" in again.stderr


def test_an_invite_fits_only_the_folder_that_asked(network):
    invite = network["admin"].root.parent / "shop.invite"
    assert "answers no request" in network["club"].cli("join", "accept", invite, ok=False).stderr
    assert "network's CA" in network["club"].cli("member", "revoke", "shop", ok=False).stderr
