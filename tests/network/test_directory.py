from collections import Counter

import pytest

from trustveil.arrays.rows import Scale
from trustveil.errors import Conflict, InvalidInput
from trustveil.network.catalogue import Catalogue
from trustveil.network.certificates import Issuer
from trustveil.network.directory import Directory, seal
from trustveil.network.roster import Roster, check_address, check_name, elect

CA = Issuer.create("test")


def test_only_newer_documents_from_the_ca_are_kept(tmp_path):
    directory = Directory(tmp_path, CA.certificate)
    directory.accept(seal(Roster(version=3), CA))
    directory.accept(seal(Roster(version=2), CA))
    genuine = seal(Roster(version=4), CA)
    forgeries = [
        seal(Roster(version=4), Issuer.create("other")),
        genuine[:-1] + bytes([genuine[-1] ^ 1]),
        seal(Catalogue(version=4), CA),
        b"\xff\n",
    ]
    for forged in forgeries:
        with pytest.raises(InvalidInput, match="not signed"):
            directory.accept(forged)
    assert Directory(tmp_path, CA.certificate).roster.version == 3


def test_the_catalogue_only_grows_and_hides_the_order_of_its_source():
    first = Catalogue().extended(["b", "007", "7"], ["Bee", "", ""], scale=Scale(0, 1))
    second = first.extended(["a", "b"], popularity=[2, 3])
    assert second.items == ("007", "7", "b", "a")
    assert second.titles == ("", "", "Bee", "")
    assert first.popularity is None
    assert second.popularity.tolist() == [0, 0, 3, 2]
    assert second.positions(["7", "07"]).tolist() == [1, -1]
    assert second.extended([], scale=Scale(0, 5)).scale == Scale(0, 5)
    with pytest.raises(Conflict, match="widened"):
        second.extended([], scale=Scale(1, 5))


def test_election_is_even_and_a_failure_moves_only_its_own_requests():
    orders = [elect(["a", "b", "c"], str(request)) for request in range(900)]
    assert all(250 < wins < 350 for wins in Counter(order[0] for order in orders).values())
    for request, order in enumerate(orders):
        assert elect(["c", "a"], str(request)) == [name for name in order if name != "b"]


@pytest.mark.parametrize(
    "address", ["host", "0.0.0.0:7000", "h:0", "h:70000", "*.org:1", "peer-1.trustveil.internal:1"]
)
def test_addresses_that_cannot_be_dialled_are_refused(address):
    with pytest.raises(InvalidInput):
        check_address(address)


@pytest.mark.parametrize("name", ["", "..", "a/b", "a b", "x" * 64])
def test_names_cannot_be_paths(name):
    with pytest.raises(InvalidInput):
        check_name(name)
