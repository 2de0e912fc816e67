"""A trainer and a super-peer that a test plays, with the keys of a cluster that it started."""

import hashlib
import secrets
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from trustveil.network.config import CONFIG_FILE
from trustveil.network.roster import Role
from trustveil.peer.engines.model.messages import counts_pairs, pack_query
from trustveil.privacy import masking
from trustveil.runtime.gate import Gate
from trustveil.runtime.node import Node
from trustveil.runtime.server import Server, allow
from trustveil.runtime.telemetry import Telemetry
from trustveil.superpeer.sums import SumServicer
from trustveil.wire.arrays import pack, unpack
from trustveil.wire.sums import PROTOCOL
from trustveil.wire.v1 import model_pb2 as pb
from trustveil.wire.v1.model_pb2_grpc import ModelServiceStub
from trustveil.wire.v1.peer_pb2 import TRAINING_PART_NETWORK, TrainRequest


def peer_statuses(cluster):
    return {each["name"]: each for each in cluster.client.status() if each["role"] == "peer"}


def most_spent(cluster):
    running = (each for each in peer_statuses(cluster).values() if each["healthy"])
    return {each["name"]: each["budget"]["epsilon_spent"] for each in running}


def start_training(cluster, peer):
    """The network's part alone, on this trainer: its progress, and then its report."""
    request = TrainRequest(engine="model", part=TRAINING_PART_NETWORK)
    return iter(cluster.client.session.router.stub(peer).Train(request))


def train_at(cluster, peer):
    return list(start_training(cluster, peer))[-1].report


def network_figures(training):
    (figures,) = (each for each in training.figures.values() if {"peers", "pair_peers"} & set(each))
    return figures


@dataclass
class Conspirators:
    """A trainer and a super-peer that send whatever they like to the real peers."""

    cluster: object

    def __post_init__(self):
        self.nodes = {}

    def node(self, name):
        if name not in self.nodes:
            self.nodes[name] = Node(self.cluster.folder(name) / CONFIG_FILE)
        return self.nodes[name]

    def stub(self, caller, name, kind=ModelServiceStub):
        return self.node(caller).channels.stub(name, kind)

    def terms(self, names, mu_squared, trainer="peer-1", pair_items=None, **fields):
        members = map(self.node("peer-1").roster.member, names)
        return pb.TrainingTerms(
            id=secrets.token_bytes(16),
            trainer=trainer,
            participants=[
                pb.Participant(name=m.name, agreement_key=bytes.fromhex(m.agreement_key))
                for m in members
            ],
            mu_squared=mu_squared,
            pair_items=None if pair_items is None else pack(pair_items, np.int32),
            **fields,
        )

    def round(self, terms, mu_squared, query=None, **fields):
        asked = pack_query(query) if query else None
        return pb.Round(training=terms, mu_squared=mu_squared, query=asked, **fields)

    def enlist(self, terms, name):
        asked = pb.EnlistRequest(protocol=PROTOCOL, training=terms.id, pairs=counts_pairs(terms))
        return self.stub(terms.trainer, name).Enlist(asked)

    def share(self, asked, name="peer-2", sealed_by=None, enlist=True, part=0):
        trainer, content = asked.training.trainer, asked.SerializeToString()
        if enlist:
            self.enlist(asked.training, name)
        sealer = self.node(sealed_by or trainer)
        public = bytes.fromhex(sealer.roster.member(name).agreement_key)
        digest = hashlib.sha256(content).digest()
        seal = masking.seal(sealer.agreement_key, public, digest, trainer, name)
        request = pb.ContributeRequest(round=content, seal=seal, part=part)
        return unpack(self.stub("superpeer-1a", name).Contribute(request).share, "u8")

    def total(self, asked):
        return masking.unmasked(sum(self.share(asked, m.name) for m in asked.training.participants))


@contextmanager
def standing_in(cluster, name, service, servicer_for):
    """Serve one gRPC service in the place of the cluster's `name`, from this process."""
    cluster.down(name)
    node = Node(cluster.folder(name) / CONFIG_FILE)
    server = Server(name, Gate(node.config, node.identity, node.directory), Telemetry())
    server.add(pb.DESCRIPTOR.services_by_name[service], servicer_for(node))
    server.start(node.config.listen, lambda: node.identity)
    try:
        yield
    finally:
        server.stop(0)
        node.channels.close()


def meddling_superpeer(cluster, meddle):
    """`meddle(request, response)` runs after the peers have answered, and may change the sum."""

    def servicer_for(node):
        @allow(Role.PEER)
        def add_up(request, call):
            response = SumServicer(node).Sum(request, call)
            meddle(request, response)
            return response

        return SimpleNamespace(Sum=add_up)

    return standing_in(cluster, "superpeer-1a", "SumService", servicer_for)
