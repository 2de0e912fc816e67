import json

import pytest

from tests.support.damage import DAMAGES
from trustveil.errors import Conflict, StorageFault
from trustveil.storage.records import Record, add_checksums


class Sign(Record):
    words: str


class LaterSign(Record):
    MIGRATIONS = (lambda fields: {"lines": fields["words"].split()},)

    lines: list[str]


@pytest.mark.rule("R12")
def test_a_record_migrates_forward_and_never_back(tmp_path):
    Sign(words="keep out").save(tmp_path / "sign.json")
    later = LaterSign.load(tmp_path / "sign.json")
    assert (later.format, later.lines) == (2, ["keep", "out"])
    later.save(tmp_path / "sign.json")
    assert LaterSign.load(tmp_path / "sign.json") == later
    with pytest.raises(Conflict, match="later Trustveil"):
        Sign.load(tmp_path / "sign.json")


@pytest.mark.rule("R17")
@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_record_is_named(tmp_path, damage):
    Sign(words="keep out").save(tmp_path / "sign.json")
    damage(tmp_path / "sign.json")
    with pytest.raises(StorageFault, match=r"sign\.json"):
        Sign.load(tmp_path / "sign.json")


@pytest.mark.rule("R17")
def test_a_record_from_the_first_release_gains_a_checksum(tmp_path):
    path = tmp_path / "sign.json"
    path.write_text(json.dumps({"format": 1, "words": "keep out"}))
    add_checksums(tmp_path)
    assert Sign.load(path).words == "keep out"
    path.write_text(path.read_text().replace("keep", "come"))
    with pytest.raises(StorageFault, match="checksum"):
        Sign.load(path)
