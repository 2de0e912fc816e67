"""`make benchmark [ONLY=suite]`: every speed figure beside its peer, as a Markdown table."""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

SUITES = [
    path.stem
    for path in sorted(Path(__file__).parent.glob("*.py"))
    if "\ndef run(" in path.read_text()
]


def main(suites):
    if "TRUSTVEIL_DATA" not in os.environ:
        sys.exit(
            "Set TRUSTVEIL_DATA to the folder of public data sets; see docs/reference/figures.md."
        )
    print("| Work | Trustveil | Beside | Ratio | Target |\n|---|---|---|---|---|")
    for suite in suites:
        run = import_module(f"tests.benchmarks.{suite}").run
        with tempfile.TemporaryDirectory() as scratch:
            for result in run(Path(os.environ["TRUSTVEIL_DATA"]), Path(scratch)):
                print(result.line(), flush=True)


main(sys.argv[1:] or SUITES)
