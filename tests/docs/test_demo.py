import os
import re
import subprocess
import sys

import psutil
import pytest

from tests.support.clusters import cli
from tests.support.environments import ROOT, UV
from tests.support.files import save_ratings
from trustveil.cluster.generated import generate_ratings

CHAPTERS = ["Masked sums", "at home", "HTTP", "Disguise", "handshake", "aggregation", "pool"]


@pytest.mark.extended
def test_the_demo_shows_every_protocol_and_leaves_nothing_behind(tmp_path):
    untouched = {"TMPDIR": str(tmp_path), "TRUSTVEIL_CLUSTER": "/nowhere"}
    printed = cli("demo", env=os.environ | untouched).stdout
    assert [chapter for chapter in ["generated", *CHAPTERS] if chapter not in printed] == []
    pids = {int(pid) for pid in re.findall(r"127\.0\.0\.1:\d+ +(\d+)", printed)}
    assert len(pids) == 9
    assert not any(map(psutil.pid_exists, pids))
    assert not any(tmp_path.iterdir())


@pytest.mark.extended
def test_a_demo_on_your_own_file_shares_no_row_and_names_no_user(tmp_path):
    file = save_ratings(generate_ratings(300, 40)[0], tmp_path / "ratings.csv")
    shown = cli("demo", "--events", file)
    assert "GET /v1/items" in shown.stdout
    assert "user-" not in shown.stdout + shown.stderr
    assert "Disguise" not in shown.stdout


@pytest.mark.extended
@pytest.mark.parametrize("source", ["wheel", "git", "lowest"])
def test_the_demo_works_installed_outside_the_checkout(source, tmp_path):
    """With the newest releases that pyproject.toml allows, or with the oldest."""

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(UV, "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    oldest = ["--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml"] * (source == "lowest")
    run(UV, "venv", "--quiet", "--python", sys.executable, "venv")
    run(UV, "pip", "install", "--quiet", "--python", "venv", *oldest, package)
    printed = run("venv/bin/trustveil", "demo")
    assert [chapter for chapter in CHAPTERS if chapter not in printed] == []
