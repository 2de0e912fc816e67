"""Asks a site's HTTP service for lists a given number of times, and prints each outcome.

The container tests run this file in a container.
"""

import itertools
import json
import sys
import time
import urllib.request
from pathlib import Path

file, count, *users = sys.argv[1:]
credential = json.loads(Path(file).read_text())
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
direct.addheaders = [("Authorization", f"Bearer {credential['token']}")]
for user in itertools.islice(itertools.cycle(users), int(count)):
    outcome = {"began": time.time(), "items": 0, "error": ""}
    try:
        with direct.open(f"{credential['url']}/v1/users/{user}/recommendations", timeout=30) as got:
            outcome["items"] = len(json.load(got)["items"])
    except OSError as error:
        outcome["error"] = str(error)
    print(json.dumps(outcome | {"ended": time.time()}), flush=True)
    time.sleep(0.05)
