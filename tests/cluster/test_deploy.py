"""What `deploy` writes. tests/containers runs it."""

import shutil
import tarfile

import pytest
import yaml

from tests.support.clusters import cli
from tests.support.environments import ROOT
from trustveil.network.config import read_http_config


def test_the_committed_compose_file_is_what_the_command_writes():
    assert (ROOT / "docker-compose.yml").read_text() == cli("deploy", "compose").stdout


def test_any_number_of_peers_and_groups_get_a_container_and_a_volume_each():
    written = yaml.safe_load(cli("deploy", "compose", "--peers", 11, "--groups", 3).stdout)
    served = {n: s for n, s in written["services"].items() if s.get("command", "")[:5] == "serve"}
    assert len(served) == 11 + 3 * 2 + 3
    for name, service in served.items():
        assert service["volumes"] == [f"{name}:/data", {"type": "tmpfs", "target": "/tmp"}]
    assert written["volumes"].keys() == served.keys() | {"operator"}
    assert "--peers 11 --groups 3" in written["services"]["setup"]["command"]


def test_more_groups_than_peers_are_refused():
    assert "cannot fill" in cli("deploy", "compose", "--peers", 2, "--groups", 3, ok=False).stderr


@pytest.fixture(scope="module")
def stack_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stack") / "network"
    cli("deploy", "stack", folder, "--peers", 3)
    return folder


def test_a_stack_gives_each_service_its_own_keys_and_pins_its_volume(stack_folder):
    stack = yaml.safe_load((stack_folder / "stack.yml").read_text())
    assert "ports" not in stack["services"].pop("http")
    assert len(stack["services"]) == 3 + 2 * 2 + 2
    for name, service in stack["services"].items():
        files = {s["target"]: stack["secrets"][s["source"]]["file"] for s in service["secrets"]}
        assert files["identity.json"] == f"./services/{name}/identity.json"
        with tarfile.open(stack_folder / files["seed"]) as seed:
            assert "identity.json" not in seed.getnames()
            assert ("restored" in seed.getnames()) == name.startswith(("peer", "owner"))
        (constraint,) = service["deploy"]["placement"]["constraints"]
        assert constraint == f"node.labels.trustveil.{name} == true"
        assert "ports" not in service


def test_a_stack_publishes_http_only_with_tls(stack_folder, tmp_path):
    folder = shutil.copytree(stack_folder, tmp_path / "network")
    for name in ("certificate.pem", "key.pem"):
        (tmp_path / name).write_text(name)
    cli("deploy", "stack", folder, "--tls", tmp_path / "certificate.pem", tmp_path / "key.pem")
    http = yaml.safe_load((folder / "stack.yml").read_text())["services"]["http"]
    assert [port["published"] for port in http["ports"]] == [8443]
    config = read_http_config(folder / "http/config.toml")
    mounted = {f"/run/secrets/{secret['target']}" for secret in http["secrets"]}
    assert {str(config.certificate), str(config.key), str(config.credential)} < mounted


def test_an_existing_stack_is_not_changed_by_other_options(stack_folder):
    refusal = cli("deploy", "stack", stack_folder, "--peers", 5, ok=False)
    assert "--peers needs a new DIR" in refusal.stderr
