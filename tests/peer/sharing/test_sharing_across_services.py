import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from tests.support.clusters import csv_rows, eventually
from trustveil.cluster.generated import generate_ratings
from trustveil.errors import InvalidInput, Unavailable


@pytest.fixture
def pair(start_cluster):
    return start_cluster(*generate_ratings(40, 60), peers=2)


def retracted_at(cluster, peer):
    with closing(sqlite3.connect(cluster.folder(peer) / "peer.db")) as database:
        lists = database.execute("SELECT pseudonyms FROM retracted_by_others").fetchall()
    return sum(len(np.frombuffer(content, "<u8")) for (content,) in lists)


@pytest.mark.rule("R2")
def test_an_operator_grants_lists_and_revokes_levels(pair):
    nothing = pair.cli("disclosed", "user-1")
    assert nothing.stdout.strip().replace('"', "") == "user,item,value"
    assert "shares no rows" in nothing.stderr
    assert (
        "peer-1, peer-2" in pair.cli("share", "grant", "x", "--level", "standard", ok=False).stderr
    )

    refusal = pair.cli("share", "grant", "peer-2", "--level", "standard", ok=False).stderr
    assert "share grant --all" in refusal
    assert pair.client.sharing.choose("user-1").share == "sums"
    pair.client.sharing.grant_pairs()
    choice = pair.client.sharing.choose("user-1")
    assert (choice.share, choice.chosen) == ("pairs", "rows")

    pair.cli("share", "grant", "--all", "--level", "far", "--noise", 2)
    far = pair.client.sharing.disclosed().table
    assert len(far["user"].unique()) == 40
    told = pair.cli("share", "grant", "peer-2", "--level", "standard", "--on", "peer-1").stderr
    assert "least trusted level, far" in told
    listed = csv_rows(pair.cli("share", "list", "--on", "peer-1").stdout)
    assert [(line["level"], line["holders"]) for line in listed] == [
        ("standard", "peer-2"),
        ("far", "*"),
    ]

    near = csv_rows(pair.cli("disclosed", "user-1").stdout)
    exported = pair.client.export("user-1")["disclosed"]["rows"]["cells"]
    assert [cell["item"] for cell in exported] == [cell["item"] for cell in near]
    theirs = list(pair.client.sharing.disclosed("user-1", "far"))
    rated = {rating.item for rating in pair.client.user("user-1").ratings}
    assert [cell["item"] for cell in near] == [cell["item"] for cell in theirs]
    assert {cell["item"] for cell in near} > rated
    assert float(near[0]["value"]) != pytest.approx(theirs[0]["value"], abs=1e-7)

    pair.kill("peer-1")
    assert pair.client.sharing.disclosed().provenance.missing == ("peer-1",)
    with pytest.raises(Unavailable, match="peer-1 did not answer"):
        pair.client.sharing.grant("*", "far")
    pair.up()
    assert pair.client.sharing.disclosed(level="far").table == far

    pair.cli("share", "revoke", "--all")
    assert not len(pair.client.sharing.disclosed())


@pytest.mark.rule("R4")
def test_a_retraction_reaches_a_peer_that_was_down_even_after_a_crash(pair):
    pair.client.sharing.grant("*", "standard")
    assert len(pair.client.sharing.disclosed("user-1"))
    pair.down("peer-2")
    pair.client.sharing.choose("user-3", "sums", peer="peer-1")
    pair.client.forget("user-1")
    assert "peer-2 will hear" in pair.client.status()[0]["warnings"][0]
    pair.kill("peer-1")
    pair.up()
    eventually(lambda: retracted_at(pair, "peer-2") == 2)
    pair.client.sharing.choose("user-3", "rows")
    eventually(lambda: retracted_at(pair, "peer-2") == 1)

    pair.client.rate("user-1", "film-001", 3, peer="peer-1")
    pair.client.import_ratings([("user-1", f"film-{n:03}", n % 5 + 1) for n in range(1, 20)])
    again = pair.client.sharing.disclosed("user-1")
    assert not len(again)
    assert "forgotten once" in again.provenance.notes[0]


@pytest.mark.rule("R4")
def test_a_user_chooses_before_their_first_rating(cluster):
    cluster.cli("choose", "wary", "--share", "sums")
    cluster.client.import_ratings([("wary", f"film-{n:03}", n % 5 + 1) for n in range(1, 20)])
    assert "chosen not to share" in cluster.client.sharing.disclosed("wary").provenance.notes[0]
    choice = json.loads(cluster.cli("choose", "wary", "--extra-noise", 2, "--json").stdout)
    assert choice == {"user": "wary", "share": "sums", "extra_noise": 2}
    for bad in ({"share": "all"}, {"share": ""}, {"extra_noise": -1}, {"extra_noise": np.nan}):
        with pytest.raises(InvalidInput):
            cluster.client.sharing.choose("wary", **bad)
