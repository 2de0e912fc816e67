"""The stack on a swarm of one node, which the test makes and leaves."""

import json
import os
from contextlib import ExitStack

import pytest

from tests.containers.engine import HTTP_LOAD, execute, run, unique_name
from tests.support.clusters import cli, csv_rows, eventually
from tests.support.files import save_ratings
from trustveil.cluster.generated import generate_ratings

pytestmark = pytest.mark.containers


@pytest.fixture
def swarm(engine):
    if engine.info()["Swarm"]["LocalNodeState"] != "inactive":
        pytest.skip("this engine belongs to a swarm already, which the test must not change")
    before = {network.id for network in engine.networks.list()}
    node = engine.swarm.init(advertise_addr="127.0.0.1", listen_addr="127.0.0.1:2377")
    yield node
    engine.swarm.leave(force=True)
    for network in engine.networks.list(names=["docker_gwbridge"]):
        if network.id not in before:
            network.remove()


def test_the_stack_trains_and_serves_and_keeps_its_data_over_a_restart(
    engine, project, image, swarm, tmp_path
):
    folder, stack, (ratings, items) = tmp_path / "network", unique_name(), generate_ratings(300, 60)
    (tmp_path / "items.csv").write_text("\n".join(["item", *items.ids]))
    save_ratings(ratings, tmp_path / "ratings.csv").chmod(0o644)
    plan = ["--peers", 3, "--groups", 1, "--items", tmp_path / "items.csv"]
    cli("deploy", "stack", folder, *plan, "--image", image, "--image-per-role")
    names = [path.name for path in (folder / "services").iterdir()]
    owned = {"label": f"com.docker.stack.namespace={stack}"}

    def deploy():
        run("docker", "stack", "deploy", "--resolve-image=never", "-c", folder / "stack.yml", stack)

    def running():
        return engine.containers.list(filters=owned | {"health": "healthy"}, ignore_removed=True)

    def task(name):
        found = [c for c in running() if c.name.startswith(f"{stack}_{name}.")]
        return found[0] if found else None

    def remove():
        run("docker", "stack", "rm", stack)
        eventually(lambda: not engine.api.containers(all=True, filters=owned), 120)
        for volume in engine.volumes.list(filters=owned):
            volume.remove()

    with ExitStack() as cleanup:
        cleanup.callback(remove)
        deploy()
        eventually(
            lambda: "constraints" in run("docker", "stack", "ps", "--no-trunc", stack).stdout
        )
        labels = [f"--label-add=trustveil.{name}=true" for name in names]
        run("docker", "node", "update", *labels, swarm)
        eventually(lambda: len(running()) == len(names) + 1, 240)
        execute(task("peer-1"), "grep", "-rl", "PRIVATE KEY", ".", ok=False)

        console = engine.containers.run(
            image,
            entrypoint=["sleep", "600"],
            detach=True,
            user=os.getuid(),
            network=f"{stack}_services",
            dns=["127.0.0.1"],
            volumes=[f"{tmp_path}:/data"],
        )
        cleanup.callback(console.remove, force=True)

        def operate(*arguments, ok=True):
            return execute(console, "trustveil", "-C", "network", *arguments, ok=ok)[not ok]

        operate("import", "ratings.csv")
        # A peer that starts from its seed cannot know that it has never spent any budget.
        assert "restored" in operate("train", ok=False)
        operate("confirm-restore", "--no-journal")
        operate("train")
        operate("credential", "shop", "--url", "http://http:8000", "--out", "shop.json")
        asked = execute(console, "python", "-c", HTTP_LOAD, "shop.json", 1, "user-1")[0]
        assert json.loads(asked)["items"] == 10
        budget = operate("budget", "user-1")

        old = task("peer-1")
        operate("member", "renew", "peer-1")
        eventually(lambda: b"renewed" in old.logs())
        run("docker", "service", "update", "--force", "--detach", f"{stack}_peer-1")
        eventually(lambda: task("peer-1") not in (None, old), 240)
        eventually(
            lambda: all(s["healthy"] for s in json.loads(operate("status", "--json"))["services"])
        )
        assert len(csv_rows(operate("recommend", "--all"))) == 300 * 10
        assert operate("budget", "user-1") == budget
