"""With this folder on PYTHONPATH, a peer adds no noise, and logs a hash of each sum it gives.

Two trainings on the same data are then the same, so a test can compare what leaves the peers.
"""

import hashlib
import os
from pathlib import Path

from trustveil.privacy import masking


def _logged(total, *_):
    with Path(os.environ["TRUSTVEIL_SUMS_LOG"]).open("ab", buffering=0) as log:
        log.write(hashlib.sha256(total.tobytes()).hexdigest().encode() + b"\n")
    return total


masking.noised = _logged
