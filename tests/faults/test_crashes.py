"""A few kills each. `make benchmark ONLY=faults` makes a hundred."""

import shutil

import numpy as np
import pytest

from tests.faults.crashes import OwnerWitness, PeerWitness, crash_repeatedly


@pytest.mark.parametrize("kind", [PeerWitness, OwnerWitness])
@pytest.mark.extended
def test_nothing_acknowledged_is_lost_and_nothing_seen_changes(start_cluster, tmp_path, kind):
    cluster = start_cluster(**kind.cluster_plan())
    witness, folder = kind(cluster, np.random.default_rng(1)), cluster.folder(kind.service)
    witness.step()
    shutil.copytree(folder, tmp_path / "earlier")
    for _ in range(5):
        witness.step()

    crash_repeatedly(cluster, witness, 3, np.random.default_rng(2))

    # The witness does notice a service that has lost its latest work.
    witness.step()
    cluster.down()
    shutil.rmtree(folder)
    shutil.copytree(tmp_path / "earlier", folder)
    cluster.up()
    with pytest.raises(AssertionError, match=r"lost|not as acknowledged"):
        witness.check()
