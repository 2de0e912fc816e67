"""Who gets the catalogue, and when."""

import json
import shutil
import zlib
from contextlib import closing

import pytest

from tests.faults.rpcs import member_identity
from tests.support.clusters import Cluster, csv_rows
from trustveil.client.session import Session
from trustveil.cluster.generated import generate_ratings
from trustveil.errors import NotReady
from trustveil.network.catalogue import Catalogue
from trustveil.network.certificates import Issuer
from trustveil.network.directory import Directory, seal
from trustveil.network.membership import Membership
from trustveil.network.roster import Role
from trustveil.wire.v1 import node_pb2
from trustveil.wire.v1.node_pb2_grpc import NodeServiceStub

pytestmark = pytest.mark.rule("R16")


@pytest.fixture
def private(tmp_path):
    ratings, _ = generate_ratings(20, 20)
    plan = {"peers": 1, "groups": 1, "candidates": 0, "dashboard": False}
    with closing(Cluster.create(tmp_path / "shop", ratings, **plan)) as cluster:
        yield cluster


@pytest.mark.parametrize("role", [Role.PEER, Role.SUPERPEER, Role.DASHBOARD])
def test_no_outsider_gets_a_catalogue_of_rated_items_until_it_is_declared(private, tmp_path, role):
    admin = private.client.admin
    request = Membership(tmp_path / "other").request("other", role, "127.0.0.1:1")
    admin.add_items(["listed-later"])
    with pytest.raises(NotReady, match="declared public"):
        admin.add_member(request)
    assert "other" not in Membership(private.root).directory().roster.by_name
    admin.declare_public()
    assert admin.add_member(request).catalogue


def test_recipients_and_owners_get_no_catalogue_and_drop_an_old_one(private, tmp_path):
    guest = Cluster(tmp_path / "guest")
    folder = Membership(guest.root)
    invite = private.client.admin.add_member(folder.request("guest", Role.RECIPIENT))
    assert invite.catalogue == b""
    folder.accept(invite)
    for home in (private.folder("owner"), folder.recipient_folder("guest")):
        shutil.copy(private.folder("peer-1") / "catalogue", home)
    private.up().client.admin.add_items(["new"], attributes={"genres": [["Drama"]]})
    guest.client.session.as_recipient().close()
    assert csv_rows(guest.cli("catalogue", "list").stdout) == []
    assert not (private.folder("owner") / "catalogue").exists()
    assert not (folder.recipient_folder("guest") / "catalogue").exists()
    for identity in (member_identity(guest, "guest"), member_identity(private, "owner")):
        with closing(Session(identity, private.client.session.services.values())) as session:
            answer = session.stub("peer-1", NodeServiceStub).Sync(node_pb2.SyncRequest())
        assert answer.documents.roster
        assert not answer.documents.catalogue


def test_newer_fields_lie_where_the_first_release_does_not_read(tmp_path):
    ca = Issuer.create("test")
    catalogue = Catalogue(public=True).extended(["a"], attributes={"genres": [["Drama"]]})
    sealed = seal(catalogue, ca)
    as_first_read = json.loads(zlib.decompress(sealed.partition(b"\n")[2]))
    known = {"format", "version", "scale", "items", "titles", "published_popularity"}
    assert set(as_first_read) == known
    Directory(tmp_path, ca.certificate).accept(catalogue=sealed)
    assert Directory(tmp_path, ca.certificate).catalogue == catalogue
