"""Engine `trust` in one process.

For a sweep, disguise one `SimulatedNetwork`, call `shake_hands` once with the longest list, and
call `recommender` for each n, t and number of hops.
"""

import numpy as np

from trustveil.arrays.rows import Bools, Floats, Ints, Rows, Scale
from trustveil.lab.runs.network import SimulatedNetwork, answered_at_home
from trustveil.recommend.answers import Recommender
from trustveil.recommend.rows import propagation
from trustveil.recommend.rows.handshake import RowSummary, compare_at_home, require_within_limit
from trustveil.recommend.rows.recommender import Opinions, Reply
from trustveil.recommend.rows.trust import TrustSettings, like_minded, referrals
from trustveil.recommend.rows.trust_lists import HandshakeResult
from trustveil.recommend.settings import Settings


def fit(
    train: Rows, scale: Scale, settings: Settings, rng: np.random.Generator, private: bool = True
) -> Recommender:
    network = SimulatedNetwork.disguised(train, scale, settings.disguise, rng, private)
    return recommender(network, shake_hands(network, settings.trust), settings.trust)


def shake_hands(network: SimulatedNetwork, settings: TrustSettings) -> HandshakeResult:
    """Everyone's lists. They serve any settings with the same `refined` and no longer lists."""
    require_within_limit(network.matrix.summary.users, settings)
    summary = RowSummary.of(np.arange(len(network.rows)), network.rows)
    return compare_at_home(network.rows, summary, HandshakeResult.none(settings)).result


def recommender(
    network: SimulatedNetwork, lists: HandshakeResult, settings: TrustSettings
) -> Recommender:
    return answered_at_home(network, _Trustees(network, lists, settings), settings.refined)


class _Trustees:
    def __init__(
        self, network: SimulatedNetwork, lists: HandshakeResult, settings: TrustSettings
    ) -> None:
        self._network = network
        self._settings = settings
        self._like_minded = lists.lists[0].entries
        self._trustees = lists.lists[-1].entries.best(settings.trustees)
        self._top = None
        if settings.t:
            indices = propagation.t_index(self._trustees, settings.t)
            standing = propagation.standings(self._trustees, indices)
            raters = propagation.raters_of(network.rows)
            best = propagation.best_raters(raters, standing, settings.top_trustees)
            self._top = propagation.TopTrustees(best, indices / settings.t)

    def can_ask(self, slots: Ints) -> Bools:
        return self._network.has_row(slots)

    def costs(self, slots: Ints) -> Ints:
        return np.full(len(slots), 3 * max(self._network.rows.item_count, len(self._network.rows)))

    def opinions(self, slots: Ints, rows: Ints, items: Ints) -> Reply[Opinions]:
        network, settings = self._network, self._settings
        if settings.propagates:
            own = network.rows.take(slots)
            picks = propagation.widened(self._trustees, slots, own, settings.hops, self._top)
        else:
            picks = self._trustees.take(slots).picks(len(network.rows))
        return Reply(
            referrals(network.matrix.opinions(picks)[:, rows, items]), network.matrix.summary
        )

    def choices(self, slots: Ints) -> Reply[Floats]:
        matrix = self._network.matrix
        picks = like_minded(self._like_minded.take(slots), len(matrix.rows), self._settings)
        return Reply(matrix.choices(picks), matrix.summary)
