"""The targets of docs/reference/figures/joining.md, on public data."""

import numpy as np
import pytest

from tests.support.event_sets import MUSTS, compared, event_set
from trustveil.lab.event_splits import text_of
from trustveil.lab.read_back import read_back
from trustveil.recommend.events import profiles_of

pytestmark = pytest.mark.extended


@pytest.mark.parametrize("members", [6, 24])
@pytest.mark.parametrize("name", MUSTS[6, "sums"])
def test_joining_beats_going_alone(data_dir, name, members):
    musts = {grant: least[name] for (count, grant), least in MUSTS.items() if count == members}
    found = compared(data_dir, name, members, list(musts))
    for grant, least in musts.items():
        assert found.ndcg(grant).mean() >= least * found.ndcg("alone").mean()


@pytest.mark.rule("R19")
def test_a_listener_cannot_be_read_back(data_dir):
    events, items = event_set(data_dir, "Last.fm")
    histories, text = profiles_of(events).history, text_of(events.items, items)
    for finding in read_back(histories, 6, np.random.default_rng(0), text)[:3]:
        assert abs(finding.result) <= 0.15 and finding.control > 0.4
