import re
from pathlib import Path

from trustveil import formats
from trustveil.cli.commands.files import REMEDIES


def test_every_doubt_of_a_reader_has_an_option_that_settles_it():
    sources = "".join(path.read_text() for path in Path(formats.__file__).parent.glob("*.py"))
    doubts = set(re.findall(r'"(read-[a-z-]*[a-z])[" ]', sources))
    assert len(doubts) > 20 and doubts <= REMEDIES.keys()
