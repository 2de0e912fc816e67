"""The client must run where services cannot, such as on Windows."""

import subprocess
import sys

_WITHOUT_POSIX = """
import sys
for name in ("fcntl", "pwd", "grp", "resource", "termios", "psutil", "uvloop"):
    sys.modules[name] = None
import trustveil
from trustveil.cli import main
from trustveil.client import administration, credentials, tables
with trustveil.connect(sys.argv[1]) as site, trustveil.connect(sys.argv[2]) as operator:
    site.rate("on-windows", "film-001", 4)
    print(len(operator.user("on-windows").ratings), operator.status()[0]["healthy"])
"""


def test_the_client_works_without_posix_modules(cluster, tmp_path):
    cluster.client.operations.issue_credential("portable").save(tmp_path / "site.json")
    command = [sys.executable, "-c", _WITHOUT_POSIX, tmp_path / "site.json", cluster.root]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "1 True\n", result.stderr
