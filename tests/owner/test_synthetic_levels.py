"""Synthetic levels in the service: what is stored, and what later editions may change."""

import numpy as np
import pyarrow as pa
import pytest

from tests.owner.extracts import COLUMNS, KEYED, LEVELS, edited, patients, without
from trustveil.errors import InvalidInput, Refused
from trustveil.owner.ledger import LedgerContext
from trustveil.tables.synthetic import copies

FIRST = patients(0, 3000)
POLICY = KEYED | {"levels": LEVELS | {"public": {"epsilon": 1}}}


@pytest.fixture
def measured(monkeypatch):
    """The `row` cells of each set of rows that is measured."""
    measure, seen = copies.measure, []

    def recording(rows, *rest):
        seen.append(set(rows["row"].to_pylist()))
        measure(rows, *rest)

    monkeypatch.setattr(copies, "measure", recording)
    return seen


@pytest.mark.rule("R7", "R8", "R20")
def test_nothing_that_happens_to_the_rows_changes_a_measurement(owner, measured):
    owner.add(FIRST, POLICY)
    owner.grant("press", "public")
    manifest, copy = owner.fetch("press")
    assert copy.column_names == ["age", "city", "income", "diagnosis"]
    assert owner.grant("other", epsilon=1).level.name == "public"
    owner.erase("id-1")
    owner.refresh(edited(without(FIRST, [2]), 3, income=1.5))
    later, same = owner.fetch("other")
    assert same.equals(copy) and later.synthetic == manifest.synthetic
    assert (later.edition, later.missing_rows, len(measured)) == (1, 0, 1)
    owner.grant("friend", epsilon=2)
    assert measured[1] == measured[0] - {1, 2}
    assert owner.fetch("press")[1].equals(copy) and not owner.fetch("friend")[1].equals(copy)


@pytest.mark.rule("R7", "R9")
def test_an_append_measures_only_people_who_were_never_measured(owner, measured):
    owner.add(FIRST, POLICY | {"person": "id"})
    owner.grant("press", "public")
    copy = owner.fetch("press")[1]
    owner.append(patients(3000, 3010))
    manifest, same = owner.fetch("press")
    assert manifest.waiting and same.equals(copy)
    visits = patients(9000, 9500).set_column(0, "id", FIRST["id"][:500])
    owner.append(pa.concat_tables([visits, patients(3010, 8000)]))
    manifest, grown = owner.fetch("press")
    assert measured == [set(range(3000)), set(range(3000, 8000))]
    assert grown[: len(copy)].equals(copy) and not manifest.waiting
    assert np.isclose(len(grown), 8000, rtol=0.1) and len(manifest.synthetic) == 2


def test_a_table_that_is_too_small_is_refused_until_it_has_grown(owner):
    owner.add(FIRST[:60], POLICY)
    with pytest.raises(InvalidInput, match="too small"):
        owner.grant("press", "public")
    assert owner.ledger()[-1].event == "refuse" and not owner.releases.summaries()[0].grants
    view = owner.releases.inspect("t")
    assert list(view.levels) == list(LEVELS) and "'public'" in view.table.notes[-1]
    owner.grant("ann", "trusted")
    with pytest.raises(Refused, match=r"^t cannot be released at the level 'public'$"):
        owner.releases.release(LedgerContext("fetch", "t", "ann", "ann", "public"))
    owner.append(FIRST[60:])
    owner.grant("press", "public")
    assert len(owner.fetch("press")[0].synthetic) == 1


def test_real_rows_open_only_the_least_trusted_synthetic_level_of_the_policy(owner):
    levels = POLICY["levels"] | {"research": {"epsilon": 4}}
    owner.add(FIRST, {"columns": COLUMNS, "levels": levels})
    owner.grant("ann", "partner")
    owner.grant("bob", "research")
    opened = [owner.releases.granted_tables(name)[0].levels for name in ("ann", "bob")]
    names = [[level.name for level in each] for each in opened]
    assert names == [["partner", "public"], ["research", "public"]]
