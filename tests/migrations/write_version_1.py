"""Writes the fixtures in version-1/. Run it with Trustveil 0.1.0 (commit 486b695) installed.

The data is generated and the keys serve nothing else. The certificates last ten years.
"""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pyarrow.csv

from trustveil.cluster.generated import TABLE_POLICY, generate_ratings, generate_table

FIXTURES = Path(__file__).parent.resolve() / "version-1"
SERVICES = ("peer-1", "peer-2", "peer-3", "superpeer-1a", "superpeer-1b", "owner", "dashboard")
RECIPIENTS = {"auditors": "auditor", "press": "public"}
ANSWERS = {
    "ratings.csv": "ratings user-1",
    "budget.json": "budget user-1 --json",
    "disclosed.csv": "disclosed --all",
    "predictions.csv": "predict pairs.csv",
    "trust-predictions.csv": "predict pairs.csv --engine trust",
    "ledger.csv": "table ledger members",
}


def trustveil(words):
    command = [sys.executable, "-m", "trustveil", "-C", "cluster", *words.split()]
    return subprocess.run(command, cwd=scratch, check=True, stdout=subprocess.PIPE).stdout


def write_inputs():
    ratings, _ = generate_ratings(150, 30)
    cells = zip(ratings.user_index, ratings.item_index, ratings.values, strict=True)
    lines = [
        f"{ratings.users[user]},{ratings.items[item]},{value}\n" for user, item, value in cells
    ]
    (scratch / "ratings.csv").write_text("user,item,rating\n" + "".join(lines))
    pairs = [f"user-{user},{item}\n" for user in (1, 4, 5) for item in ratings.items]
    (scratch / "pairs.csv").write_text("user,item\n" + "".join(pairs))
    table = generate_table(330)
    pyarrow.csv.write_csv(table[:220], scratch / "first.csv")
    pyarrow.csv.write_csv(table[220:], scratch / "second.csv")
    (scratch / "policy.toml").write_text(TABLE_POLICY)


def use_every_store():
    trustveil("rate user-1 film-030 2 --private")
    trustveil("rate user-1 not-listed 4")
    trustveil("choose user-3 --share none")
    trustveil("train")
    trustveil("train --engine trust")
    trustveil("forget user-2")
    trustveil("table add members first.csv --policy policy.toml")
    for recipient, level in RECIPIENTS.items():
        trustveil(f"table grant members {recipient} --level {level}")
    trustveil("table append members second.csv")
    for name in (*SERVICES, *RECIPIENTS):
        trustveil(f"member renew {name} --days 3650")
    for recipient in RECIPIENTS:
        trustveil(f"table fetch members --as {recipient} --out {recipient}.csv")
    trustveil("credential shop --days 3650 --out shop.json")


with tempfile.TemporaryDirectory() as name:
    scratch = Path(name)
    write_inputs()
    trustveil("init cluster --ratings ratings.csv --peers 3 --groups 1 --share rows")
    trustveil("up")
    try:
        use_every_store()
        for file, words in ANSWERS.items():
            (FIXTURES / file).write_bytes(trustveil(words))
        trustveil(f"backup --out {FIXTURES / 'backup.tar.gz'}")
    finally:
        trustveil("down")
    shutil.rmtree(scratch / "cluster/logs")
    with tarfile.open(FIXTURES / "folder.tar.xz", "w:xz") as archive:
        archive.add(scratch / "cluster", "cluster")
    for file in ("pairs.csv", "shop.json", *(f"{recipient}.csv" for recipient in RECIPIENTS)):
        shutil.copyfile(scratch / file, FIXTURES / file)
