"""The commands and code in the manual, to be run as they are written."""

import re

from tests.support.environments import ROOT


def steps(page, until=None):
    """A page's shell and Python blocks, as lines of a shell script."""
    text = (ROOT / page).read_text()
    blocks = re.findall(
        r"^```(sh|python)\n(.*?)^```", text.split(until)[0] if until else text, re.M | re.S
    )
    return [code if kind == "sh" else f"python - <<'END'\n{code}END\n" for kind, code in blocks]
