import subprocess
import sys


def test_the_client_needs_no_posix_module_and_one_call_no_heavy_library(shop):
    probe = f"""
import sys
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
sys.argv = ["trustveil", "-C", {str(shop.root)!r}, "recommend", "user-1"]
from trustveil.cli.main import main
try:
    main()
finally:
    print(sorted({{"numpy", "pyarrow", "scipy"}} & set(sys.modules)))
"""
    lines = subprocess.check_output([sys.executable, "-c", probe], text=True).splitlines()
    assert (len(lines), lines[-1]) == (12, "[]")
