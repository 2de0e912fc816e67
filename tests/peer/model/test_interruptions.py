"""Trainings through real peers, with a super-peer in between that breaks them off or meddles."""

import sqlite3
import threading
from contextlib import closing

import numpy as np
import pytest

from tests.support.clusters import eventually
from tests.support.noise import is_uniform
from tests.support.sums import (
    Conspirators,
    meddling_superpeer,
    most_spent,
    network_figures,
    train_at,
)
from trustveil.cluster.generated import generate_ratings
from trustveil.errors import Conflict, Refused, StorageFault, Unavailable
from trustveil.recommend.model.training import MOST_ROUNDS
from trustveil.wire.arrays import pack, unpack
from trustveil.wire.v1 import model_pb2 as pb

pytestmark = pytest.mark.rule("R6")


def fails_in_round(number):
    rounds = set()

    def meddle(request, response):
        rounds.add(request.round)
        if len(rounds) == number:
            raise Refused("the super-peer broke off")

    return meddle


@pytest.mark.extended
def test_a_training_killed_in_each_of_its_rounds_resumes_at_no_further_cost(start_cluster):
    cluster = start_cluster(*generate_ratings(450, 60), share="pairs")
    rounds, killed = [], threading.Semaphore(0)

    def kill_once_in_each_round(request, response):
        if not response.missing and request.round not in rounds:
            rounds.append(request.round)
            for name in ["peer-2", "peer-1"][len(rounds) % 2 :]:
                cluster.kill(name)
            killed.release()

    with meddling_superpeer(cluster, kill_once_in_each_round):
        for _ in range(MOST_ROUNDS + 1):
            with pytest.raises(Unavailable):
                train_at(cluster, "peer-1")
            assert killed.acquire(timeout=30)
            cluster.up("peer-1", "peer-2")
            if len(rounds) == 3:
                with pytest.raises(Conflict, match="peer-1 has an interrupted training"):
                    train_at(cluster, "peer-3")
        done = cluster.client.train()
    assert len(rounds) == MOST_ROUNDS + 1
    assert "resumed, at no further cost" in done.provenance.notes[0]
    assert network_figures(done)["pair_peers"] == 3
    assert set(most_spent(cluster).values()) == {8}
    budget = cluster.client.budget("user-1")
    assert (budget.epsilon_spent, budget.trainings) == (8, 1)
    assert budget.pair_events > 0
    kept = cluster.client.models.versions()
    assert sorted(each.kind for each in kept) == ["model"] * 3 + ["pairs"] * 3


@pytest.mark.rule("R5", "R17")
def test_a_meddling_superpeer_reads_no_total_and_cannot_make_users_pay_twice(start_cluster):
    cluster = start_cluster(*generate_ratings(450, 200))
    seen = []

    def spoil_the_fifth(request, response):
        seen.append(unpack(response.total, np.uint64))
        if len(seen) == 5:
            response.total.CopyFrom(pack(seen[-1] + np.uint64(1)))

    with meddling_superpeer(cluster, spoil_the_fifth):
        with pytest.raises(Conflict, match="did not cancel"):
            train_at(cluster, "peer-1")
        spent = most_spent(cluster)

        cluster.kill("peer-1")
        with pytest.raises(Conflict, match="peer-1 has an interrupted training"):
            train_at(cluster, "peer-2")
        cluster.up("peer-1")
        assert most_spent(cluster) == spent
        assert train_at(cluster, "peer-1").figures["trainings"] == 1
    assert set(most_spent(cluster).values()) == {8}
    assert all(total[-2:].all() for total in seen)
    assert is_uniform(np.concatenate(seen[5:]))


@pytest.mark.rule("R17")
@pytest.mark.extended
def test_a_damaged_share_is_not_sent_and_the_training_can_be_abandoned(start_cluster):
    cluster = start_cluster(*generate_ratings(450, 60))
    with meddling_superpeer(cluster, fails_in_round(2)), pytest.raises(Refused) as failure:
        train_at(cluster, "peer-1")
    assert failure.value.remedy == "resume-training"
    with closing(sqlite3.connect(cluster.folder("peer-2") / "peer.db")) as stored, stored:
        stored.execute("UPDATE stored_shares SET share = zeroblob(length(share))")
    cluster.up("superpeer-1a")
    with pytest.raises(StorageFault, match=r"peer\.db is damaged"):
        train_at(cluster, "peer-1")
    cluster.cli("model", "abandon")
    assert train_at(cluster, "peer-3").figures["trainings"] == 1
    assert set(most_spent(cluster).values()) == {8}


@pytest.mark.rule("R5")
@pytest.mark.extended
def test_pair_counts_in_parts_reach_only_their_contributors_even_one_that_was_down(start_cluster):
    settings = {"model": {"epsilon": 1000}}
    cluster = start_cluster(*generate_ratings(900, 1500), peers=4, settings=settings)
    client, models, parts = cluster.client, cluster.client.models, []
    for name in ("peer-1", "peer-2", "peer-3"):
        client.sharing.grant_pairs(name)

    def kill_after_the_last_part(request, response):
        if (terms := pb.Round.FromString(request.round).training).HasField("pair_items"):
            parts.append((terms, request.part))
            if request.part:
                cluster.kill("peer-3")

    first_release = meddling_superpeer(cluster, lambda _, response: response.ClearField("protocol"))
    with first_release, pytest.raises(Unavailable, match="superpeer-1a must be upgraded"):
        train_at(cluster, "peer-1")
    with meddling_superpeer(cluster, kill_after_the_last_part):
        report = train_at(cluster, "peer-1")
    assert [part for _, part in parts] == [0, 1]
    assert report.provenance.missing == ["peer-3"]
    cluster.up("peer-3")

    def holders():
        return [each.peer for each in models.versions() if each.kind == "pairs"]

    eventually(lambda: holders() == ["peer-1", "peer-2", "peer-3"])
    outsider = Conspirators(cluster).stub("peer-4", "peer-1")
    with pytest.raises(Refused, match="only the peers that added"):
        outsider.GetPairTotal(pb.GetPairTotalRequest(training=parts[0][0].id))
