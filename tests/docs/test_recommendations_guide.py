import json

import numpy as np
import pyarrow as pa
import pytest

from tests.support.manual import steps
from trustveil.cluster.generated import generate_events
from trustveil.formats.writing import write_table


@pytest.mark.extended
def test_a_sites_own_code_through_the_client_and_raw_grpc(run, tmp_path):
    events, items = generate_events(600, 60)
    orders = {
        "user": np.take(events.users, events.user_index),
        "item": np.take(events.items, events.item_index),
        "kind": np.take(events.kinds, events.kind_index),
        "time": events.times.astype("datetime64[s]"),
    }
    genres = ["|".join(values) for values in items.attributes["genres"]]
    write_table(pa.table(orders), tmp_path / "orders.csv")
    films = {"item": items.ids, "title": items.titles, "genres": genres}
    write_table(pa.table(films), tmp_path / "films.csv")
    *working, stop = steps("docs/guides/recommendations.md")
    printed = run([*working, *steps("docs/reference/rpc.md"), stop])
    assert "SKU-1002" in printed
    assert "festival-2031" in printed
    assert "'prediction':" in printed
    assert "recommendations {" in printed
    exported = json.loads((tmp_path / "user-2.json").read_text())
    assert exported["events"][-1]["private"]
    assert exported["disclosed"]
