"""Tables as version 0.1.0 stored them, with the copies that it gave; see old/write.py."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tests.support.tables import appended, smallest_class
from trustveil.errors import InvalidInput
from trustveil.tables.batch import Batch
from trustveil.tables.levels import Level
from trustveil.tables.manifest import manifest
from trustveil.tables.policy import Policy
from trustveil.tables.release import Release
from trustveil.wire import table_streams

QUASI = ["age", "born", "town"]
NEW = Level(noise=0.5, k=10, replace=0.3)


def opened(name):
    """The release, and the copy of each of its old levels."""
    stored = dict(np.load(Path(__file__).parent / "old" / f"{name}.npz"))
    levels = [Level(**level) for level in json.loads(stored.pop("levels").item())]
    copies = [pa.ipc.open_stream(stored.pop(f"copy {at}").tobytes()).read_all() for at in (0, 1)]
    policy = Policy.model_validate_json(stored.pop("policy").item())
    batches = defaultdict(lambda: Batch({}))
    for path, array in stored.items():
        at, kind, key = path.split("/")
        batch = batches[at]
        if kind in ("noise", "replacement"):
            batch.draws[kind, float(key)] = array
        elif kind in ("ladder", "numeric"):
            batch.parts.setdefault(kind, {})[key] = array
        else:
            batch.parts[key] = array if kind == "array" else pa.ipc.open_stream(array).read_all()
    return Release(policy, tuple(batches.values()), levels), copies


def sent(pieces):
    return b"".join(table_streams.encode(pieces))


@pytest.mark.rule("R8")
@pytest.mark.parametrize("name", ["default", "datafly", "flawed"])
def test_a_released_copy_keeps_its_bytes_whatever_is_drawn_later(name):
    release, copies = opened(name)
    assert all(map(release.is_drawn, release.old_levels))
    release.copy(NEW, np.random.default_rng(0))
    for level, copy in zip(release.old_levels, copies, strict=True):
        assert sent(release.pieces(level)) == sent(copy.to_batches())
        assert manifest("t", release, "old", level).rows == len(copy)


@pytest.mark.rule("R10")
@pytest.mark.parametrize("name", ["default", "datafly"])
def test_a_new_level_gets_what_can_be_added_and_nests_with_the_old_ones(name):
    release, (finer, coarser) = opened(name)
    release.require("the level", NEW)
    copy = release.copy(NEW, np.random.default_rng(0))
    assert "bitten by a swan" in coarser["illness"].to_pylist()
    assert set(copy["illness"].to_pylist()) == {"flu", "gout", "none", "*"}
    if name == "default":
        assert max(copy["pay"].to_pylist()) < 90_000 < max(coarser["pay"].to_pylist())
    starts = {label.split(" to ")[0] for label in copy["born"].to_pylist()} - {"*"}
    assert all(start.endswith("-01") for start in starts)
    assert smallest_class([copy, coarser], QUASI) >= 10
    assert smallest_class([finer, copy, coarser], QUASI) >= 5


@pytest.mark.parametrize(
    ("name", "level", "reasons"),
    [
        ("default", 0, ["end at people's own values", "give an outlier away", "few people hold"]),
        ("flawed", NEW, ["'mass' are empty gives", "replaced one by one", "repeated value"]),
    ],
)
def test_a_grant_that_would_repeat_a_leak_is_refused_with_the_reason(name, level, reasons):
    release, _ = opened(name)
    with pytest.raises(InvalidInput, match=r"'x' cannot be granted .* synthetic level") as refusal:
        release.require("'x'", release.old_levels[0] if level == 0 else level)
    assert all(reason in str(refusal.value) for reason in reasons)


def test_a_new_level_cannot_lie_inside_released_classes_that_are_not_diverse():
    release, _ = opened("default")
    release = replace(release, old_levels=[Level(noise=0.25, k=2, replace=0.1)])
    with pytest.raises(InvalidInput, match="released at k = 2 has just one value"):
        release.require("it", Level(noise=0.1, k=2, replace=0.1))


@pytest.mark.rule("R9")
def test_appended_rows_follow_an_old_copy():
    release, (copy, _) = opened("default")
    rows = release.truth()[200:].append_column("who", pa.array(range(30)))
    rng = np.random.default_rng(0)
    longer = appended(release, rows, rng).copy(release.old_levels[0], rng)
    assert len(longer) == 260 and longer[:230].equals(copy)


@pytest.mark.rule("R20")
@pytest.mark.parametrize("name", ["default", "datafly"])
def test_an_erasure_changes_no_other_class_at_old_or_new_levels(name):
    release, _ = opened(name)
    rng, first, levels = np.random.default_rng(0), release.batches[0], [*release.old_levels, NEW]
    before = [release.copy(level, rng) for level in levels]
    erased = np.isin(first.truth["row"], [0, 1, 7])
    later = replace(release, batches=(release.blanked(first, erased), *release.batches[1:]))
    for level, copy in zip(levels, before, strict=True):
        classes = release.classes(first, level)
        others = pa.array(np.append(~np.isin(classes, classes[erased]), [True] * 30))
        assert later.copy(level, rng).filter(others).to_pydict() == copy.filter(others).to_pydict()
