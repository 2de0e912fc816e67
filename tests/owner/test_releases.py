"""The owner's service through the Python client and raw gRPC."""

import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from tests.support.tables import LEVELS, POLICY, ROLES, people, smallest_class
from trustveil.errors import Conflict, InvalidInput, NotFound, Refused
from trustveil.tables.summaries import Grant
from trustveil.transport.status import MAX_MESSAGE_BYTES
from trustveil.wire import table_streams
from trustveil.wire.v1 import owner_pb2 as pb
from trustveil.wire.v1.owner_pb2_grpc import OwnerServiceStub


def events(tables, name):
    return [(entry.event, entry.recipient, entry.level) for entry in tables.ledger(name)]


def summary(tables, name):
    return next((table for table in tables.list() if table.name == name), None)


@pytest.mark.rule("R7", "R8")
def test_the_certificate_decides_the_copy(tables, name):
    trusted, public = tables.read(name, "ann"), tables.read(name, "bob")
    assert 5 <= smallest_class([trusted, public]) < 50 <= smallest_class([public])
    assert tables.read(name, "ann", level="public").equals(public)
    with pytest.raises(Refused, match=r"bob may fetch .* only at 'public'"):
        tables.read(name, "bob", level="trusted")
    (offer,) = (offer for offer in tables.offers("ann")["owner"] if offer.table == name)
    assert [level.name for level in offer.levels] == list(LEVELS)


@pytest.mark.rule("R14")
def test_a_recipient_cannot_tell_a_table_they_lack_from_none(cluster, tables, name):
    cluster.client.session.enrol_recipient("eve")
    answers = []
    for asked in (name, "absent"):
        with pytest.raises(Refused) as refusal:
            tables.read(asked, "eve")
        answers.append(str(refusal.value).replace(asked, ""))
    assert answers[0] == answers[1]
    assert tables.offers("eve") == {"owner": ()}


@pytest.mark.rule("R8")
def test_concurrent_first_requests_get_one_copy(tables, name):
    with ThreadPoolExecutor(8) as pool:
        copies = list(pool.map(lambda _: tables.read(name, "bob"), range(8)))
    assert all(copy.equals(copies[0]) for copy in copies)


@pytest.mark.rule("R8")
def test_a_level_made_on_demand_is_one_copy_for_all_who_get_it(tables, name):
    before = tables.read(name, "ann"), tables.read(name, "bob")
    level = tables.grant(name, "cy", noise=0.7, k=20, replace=0.4).level
    assert tables.grant(name, "di", noise=0.7, k=20, replace=0.4).level == level
    assert tables.read(name, "cy").equals(tables.read(name, "di"))
    assert (tables.read(name, "ann"), tables.read(name, "bob")) == before
    assert tables.grant(name, "cy", **LEVELS["public"]).level.name == "public"


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"noise": 2, "k": 5, "replace": 0.5}, "out of order .*'age'.*'income'"),
        ({"noise": 2, "k": 401, "replace": 0.5}, "k = 401, which is impossible.*'age'"),
        ({"noise": 2, "k": 60}, "no `replace`.*'diagnosis'"),
        ({"noise": float("nan"), "k": 60, "replace": 1}, "noise: .*finite"),
        ({"level": "pubic"}, "no level 'pubic', only 'trusted'"),
        ({"level": "public", "k": 60}, "either the name"),
        ({}, "either the name"),
        ({"epsilon": 1, "k": 60}, "synthetic"),
    ],
)
@pytest.mark.rule("R11")
def test_a_faulty_grant_is_refused_and_enrols_nobody(cluster, tables, name, asked, message):
    with pytest.raises((InvalidInput, NotFound), match=message):
        tables.grant(name, "never-enrolled", **asked)
    assert events(tables, name)[-1][:2] == ("refuse", "never-enrolled")
    assert "never-enrolled" not in cluster.client.session.folder.recipient_names()
    assert [grant.recipient for grant in summary(tables, name).grants] == ["ann", "bob"]


def test_a_withdrawn_level_constrains_later_ones_only_if_it_was_fetched(tables, name):
    tables.grant(name, "cy", noise=9, k=50, replace=0.5)
    tables.withdraw(name, "cy")
    tables.grant(name, "cy", noise=2, k=100, replace=0.5)
    tables.read(name, "cy")
    tables.withdraw(name, "cy")
    with pytest.raises(InvalidInput, match="out of order"):
        tables.grant(name, "cy", noise=9, k=50, replace=0.5)


@pytest.mark.rule("R11")
def test_the_ledger_has_every_grant_release_and_refusal(cluster, tables, name):
    tables.read(name, "ann")
    tables.withdraw(name, "ann")
    tables.grant(name, f"gone-{name}", "public")
    cluster.client.admin.revoke(f"gone-{name}")
    session = cluster.client.session.as_recipient("bob")
    with pytest.raises(Refused):
        tables.read(name, "ann")
    with pytest.raises(Refused, match="revoked"):
        tables.read(name, f"gone-{name}")
    with pytest.raises(Refused):
        session.stub("owner", OwnerServiceStub).PreviewTable(pb.PreviewTableRequest(table=name))
    session.close()
    assert events(tables, name) == [
        ("add", "", ""),
        ("grant", "ann", "trusted"),
        ("grant", "bob", "public"),
        ("release", "ann", "trusted"),
        ("withdraw", "ann", "trusted"),
        ("grant", f"gone-{name}", "public"),
        ("refuse", "ann", ""),
        ("refuse", f"gone-{name}", ""),
        ("refuse", "", ""),
    ]


def test_preview_and_audit_show_the_real_copies_and_release_nothing(tables, name):
    shown = tables.preview(name, 7)
    audit = tables.audit(name).to_table()
    assert audit["level"].to_pylist() == [*LEVELS, "pooled"]
    assert not summary(tables, name).released
    assert shown.copies["public"].equals(tables.read(name, "bob")[:7])
    assert shown.truth["row"].equals(shown.copies["public"]["row"])
    assert "name" not in shown.truth.column_names
    assert shown.figures[0].smallest_class == smallest_class([tables.read(name, "ann")])


@pytest.mark.rule("R9")
def test_a_table_can_be_replaced_until_it_is_fetched(tables, name, seed):
    tables.grant(name, "cy", noise=2, k=60, replace=0.6)
    policy = POLICY | {"levels": {"trusted": LEVELS["partner"]}}
    replaced = tables.add(name, people(seed)[:300], policy)
    assert replaced.grants == (Grant("ann", "trusted"), Grant("cy", "noise=2 k=60 replace=0.6"))
    assert any("bob is withdrawn" in note for note in replaced.notes)
    copy = tables.read(name, "ann")
    assert len(copy) == 300 and smallest_class([copy]) >= 10
    with pytest.raises(Conflict, match="can no longer be replaced"):
        tables.add(name, people(seed + 1), policy, allow_overlap=True)
    assert tables.read(name, "ann").equals(copy)


@pytest.mark.rule("R9")
def test_appending_leaves_old_rows_alone_and_refuses_a_repeat(tables, name, seed):
    before = tables.read(name, "ann"), tables.read(name, "bob")
    held = tables.append(name, people(seed + 1, 20))
    assert (held.rows, held.waiting, held.edition) == (400, 20, 2) and "'public'" in held.notes[0]
    grown = tables.append(name, people(seed + 2, 40))
    assert (grown.rows, grown.batches, grown.waiting) == (460, 2, 0)
    for recipient, earlier, k in zip(("ann", "bob"), before, (5, 50), strict=True):
        after = tables.read(name, recipient)
        assert after[:400].equals(earlier) and smallest_class([after[400:]]) >= k
    with pytest.raises(Conflict, match="20 of the identifiers in 'name'"):
        tables.append(name, people(seed + 1, 20))


@pytest.mark.rule("R9", "R11")
def test_overlap_is_refused_even_after_removal_unless_allowed(tables, name, seed):
    tables.read(name, "bob")
    with pytest.raises(Conflict, match=f"in the table '{name}'"):
        tables.add(f"{name}-b", people(seed)[:100], POLICY)
    tables.remove(name)
    with pytest.raises(Refused):
        tables.read(name, "bob")
    with pytest.raises(Conflict, match=f"in the removed table '{name}'"):
        tables.add(name, people(seed), POLICY)
    assert tables.add(name, people(seed), POLICY, allow_overlap=True).grants == ()
    assert [event for event, *_ in events(tables, name)][3:] == [
        *("release", "withdraw", "withdraw", "remove", "refuse", "refuse", "add", "overlap")
    ]


@pytest.mark.rule("R14")
def test_a_refused_table_leaves_no_cell_in_the_ledger(tables, seed):
    rows = people(seed).set_column(3, "income", pa.array(["secret"] * 400))
    with pytest.raises(InvalidInput, match=r"'income'.*secret"):
        tables.add(f"t{seed}", rows, POLICY)
    (entry,) = tables.ledger(f"t{seed}")
    assert entry.event == "refuse" and "secret" not in entry.detail
    assert summary(tables, f"t{seed}") is None


@pytest.mark.parametrize(
    ("changes", "damage", "message"),
    [
        ({}, lambda data: data[:-500], "not a complete and valid Arrow"),
        ({}, lambda data: b"age,city\n", "not a complete and valid Arrow"),
        ({}, lambda data: data.replace(b"Oslo", b"\xff\xfe\xff\xfe"), "valid Arrow"),
        ({"rows": 401}, bytes, "400 of 401 rows arrived"),
        ({"policy": "[]"}, bytes, "must be a JSON object"),
        ({"hierarchies": '{"age": 1}'}, bytes, "rows of text"),
        ({"table": "../x"}, bytes, "cannot be a name"),
        ({"policy": json.dumps({"columns": ROLES | {"x": "keep"}})}, bytes, "'x', which the table"),
    ],
)
@pytest.mark.rule("R14")
def test_a_malformed_upload_is_refused(cluster, seed, changes, damage, message):
    header = {"table": f"t{seed}", "rows": 400, "policy": json.dumps(POLICY)} | changes
    data = damage(b"".join(table_streams.encode(people(seed).to_batches())))
    parts = [pb.AddTableRequest(header=header), pb.AddTableRequest(data=data)]
    with pytest.raises(InvalidInput, match=message):
        list(cluster.client.session.stub("owner", OwnerServiceStub).AddTable(iter(parts)))
    assert summary(cluster.client.tables, header["table"]) is None


def test_a_hierarchy_larger_than_a_message_is_streamed(tables, seed, tmp_path):
    padding = "x" * 200
    lines = [f"{code};{padding}{code // 10};*\n" for code in range(MAX_MESSAGE_BYTES // 200)]
    (hierarchy := tmp_path / "codes.csv").write_text("".join(lines))
    columns = {"code": {"role": "quasi", "hierarchy": str(hierarchy)}, "seed": "keep"}
    rows = pa.table({"code": range(100), "seed": [seed] * 100})
    tables.add(f"t{seed}", rows, {"columns": columns})
    tables.grant(f"t{seed}", "ann", k=10)
    assert tables.read(f"t{seed}", "ann")["code"][0].as_py().startswith(padding)
