"""R19: what other members receive does not depend on anything learned at home."""

from pathlib import Path

import grimp
import pytest

from trustveil.client import home
from trustveil.cluster.generated import generate_events

pytestmark = pytest.mark.rule("R19")
NOISELESS = Path(__file__).parents[2] / "support/noiseless"


def test_the_sums_that_leave_are_the_same_with_and_without_learning_at_home(
    start_cluster, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONPATH", str(NOISELESS))
    sent = {}
    for learning in (True, False):
        log = tmp_path / f"learning-{learning}"
        monkeypatch.setenv("TRUSTVEIL_SUMS_LOG", str(log))
        cluster = start_cluster(*generate_events(450, 60), share="pairs")
        client = cluster.client
        home.learn_at_home(client.session, learning)
        assert bool(home.benefit(client.session)[0].rows) == learning
        client.train()
        if learning:
            names = {row.name for row in home.benefit(client.session)[0].rows}
            assert names >= {"text", "sums", "pairs"}
        sent[learning] = sorted(log.read_text().split())
        cluster.down()
    assert len(set(sent[True])) > 10
    assert sent[True] == sent[False]


def test_no_code_that_talks_to_other_members_can_reach_the_home_model():
    graph = grimp.build_graph("trustveil", cache_dir=None)
    learned = {*graph.find_descendants("trustveil.recommend.home")}
    learned -= {"trustveil.recommend.home.settings"}
    learned |= graph.find_descendants("trustveil.peer.engines.home")
    users = {user for module in learned for user in graph.find_downstream_modules(module)}
    engine = "trustveil.peer.engines.home"
    services = ("trustveil.peer", "trustveil.superpeer", "trustveil.wire", "trustveil.runtime")
    assert f"{engine}.engine" in users
    assert not {u for u in users if u.startswith(services) and not u.startswith(engine)}
