import subprocess
import sys


def test_a_command_that_makes_one_call_loads_no_heavy_library(shop):
    probe = f"""
import sys
sys.argv = ["trustveil", "-C", {str(shop.root)!r}, "recommend", "user-1"]
from trustveil.cli.main import main
try:
    main()
finally:
    print(sorted({{"numpy", "pyarrow", "scipy"}} & set(sys.modules)))
"""
    lines = subprocess.check_output([sys.executable, "-c", probe], text=True).splitlines()
    assert (len(lines), lines[-1]) == (12, "[]")
