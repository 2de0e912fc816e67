"""Generated requests, valid and invalid, against the service's own description."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults.rpcs import logged_errors
from tests.support.http import site
from trustveil.cluster.generated import generate_events

# A request can fit the schema and still be wrong, as with a rating outside the catalogue's scale.
_NOT_IN_THE_SCHEMA = "positive_data_acceptance"


@pytest.mark.extended
def test_no_request_breaks_the_service_or_its_description(start_cluster, tmp_path):
    cluster = start_cluster(*generate_events(60, 40), peers=2, candidates=0)
    cluster.up("http").client.train(network=False)
    with site(cluster, "admin") as client:
        command = [
            Path(sys.executable).with_name("schemathesis"),
            *("run", f"{client.base_url}/v1/openapi.json"),
            *("--header", f"Authorization: {client.headers['authorization']}"),
            *("--checks", "all", "--exclude-checks", _NOT_IN_THE_SCHEMA),
            *("--max-examples", "40", "--seed", "1", "--generation-database", "none"),
        ]
    result = subprocess.run(
        command, cwd=tmp_path, env={"NO_PROXY": "*"}, capture_output=True, text=True
    )
    assert result.returncode == 0, "\n".join(line[:200] for line in result.stdout.splitlines())
    assert logged_errors(cluster) == []
