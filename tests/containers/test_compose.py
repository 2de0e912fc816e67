"""How the containers are confined, and what becomes of their volumes."""

import json
import os
import shutil
from urllib.parse import urlsplit

import pytest

from tests.containers.engine import compose_project, execute, is_healthy, plugin, run
from tests.support.clusters import cli, csv_rows, eventually, web_page
from tests.support.environments import ROOT

pytestmark = pytest.mark.containers


@pytest.mark.usefixtures("engine")
def test_buildkit_finds_its_inputs_in_a_clone_without_wheels(tmp_path):
    if plugin("buildx") is None:
        pytest.skip("Docker Buildx is not installed")
    for name in (".dockerignore", "pyproject.toml", "uv.lock"):
        shutil.copy(ROOT / name, tmp_path)
    base = os.environ.get("TRUSTVEIL_BASE", "python:3.11-slim")
    options = ["--target", "inputs", "--build-arg", f"BASE={base}", "--output", "type=cacheonly"]
    built = run(*plugin("buildx"), "build", *options, "-f", ROOT / "deploy/Dockerfile", tmp_path)
    assert "/wheels/" in built.stderr


def test_each_service_is_confined_to_its_own_volume(project):
    services = project.status()
    assert len(services) == 10
    for name in services:
        container = project.container(name)
        limits = container.attrs["HostConfig"]
        assert is_healthy(container)
        assert limits["Memory"] > 0
        assert limits["RestartPolicy"]["Name"] == "unless-stopped"
        assert limits["ReadonlyRootfs"]
        assert execute(container, "id", "-u")[0].strip() != "0"
        mounts = [m.get("Name") for m in container.attrs["Mounts"] if m["Type"] != "tmpfs"]
        assert mounts == [f"{project.name}_{name}"]
        keys = execute(container, "grep", "-rl", "PRIVATE KEY", ".")[0].split()
        credential = {"./operator.json"} if name == "dashboard" else set()
        assert set(keys) == {"./identity.json"} | credential
        assert execute(container, "find", ".", "-perm", "/077")[0] == ""


def test_the_operator_keeps_no_key_or_data_of_a_service(project):
    left = execute(project.console, "find", "cluster/services", "-type", "f")[0].split()
    # The operator's own credential, when it is rewritten, waits here for the next `up`.
    assert set(left) <= {"cluster/services/dashboard/operator.json"}


def test_only_the_two_web_services_are_published_and_only_on_loopback(project):
    for name in project.status().keys() - {"dashboard"}:
        assert not any(project.container(name).ports.values())
    query = urlsplit(project.status()["dashboard"]["page"]).query
    dashboard, http = map(project.published_port, ("dashboard", "http"))
    assert "Trustveil" in web_page(f"http://127.0.0.1:{dashboard}/?{query}")
    assert "/v1/events" in web_page(f"http://127.0.0.1:{http}/v1/openapi.json")
    options = project.engine.networks.get(f"{project.name}_published").attrs["Options"]
    assert options["com.docker.network.bridge.enable_ip_masquerade"] == "false"


def test_each_image_holds_only_what_its_service_runs(project):
    def packages(service):
        listing = "ls /opt/trustveil/lib/*/site-packages"
        return set(execute(project.container(service), "sh", "-c", listing)[0].split())

    assert not packages("peer-1") & {"pyarrow", "fastapi", "matplotlib", "jinja2", "rich"}
    assert not packages("owner") & {"fastapi", "matplotlib", "python_calamine"}
    assert not packages("http") & {"pyarrow", "scipy", "matplotlib"}


def test_a_frozen_service_fails_its_health_check(project):
    container = project.container("superpeer-2b")
    check = container.attrs["Config"]["Healthcheck"]["Test"][1:]
    execute(container, "timeout", 10, *check)
    container.kill("SIGSTOP")
    try:
        execute(container, "timeout", 10, *check, ok=False)
    finally:
        container.kill("SIGCONT")


def test_a_named_ratings_file_is_used_and_a_second_up_keeps_the_data(
    engine, image, project, tmp_path
):
    file, ratings = tmp_path / "docker-compose.yml", tmp_path / "our ratings.csv"
    file.write_text(cli("deploy", "compose", "--peers", 1, "--groups", 1).stdout)
    ratings.touch(mode=0o600)
    with compose_project(engine, image, file) as small:

        def set_up(content, ok, **variables):
            ratings.write_text(content)
            named = {"TRUSTVEIL_RATINGS": str(ratings), **variables}
            result = small.compose("run", "--rm", "-T", "setup", ok=ok, **named)
            return result.stdout + result.stderr

        def start():
            small.compose("up", "--no-build", "--detach", "peer-1")
            eventually(lambda: is_healthy(small.container("peer-1")), 120)

        def once(service, *arguments):
            return small.compose("run", "--rm", "-T", service, *arguments).stdout

        def users():
            services = json.loads(once("cli", "status", "--json"))["services"]
            return sum(service.get("users", 0) for service in services)

        good = "user;item;rating\nann;a;5\nann;b;1\nbo;a;3\n"
        assert "our ratings.csv" in set_up(good + "bo;b;lots\n", ok=False)
        set_up(good, ok=True)
        start()
        assert users() == 2
        assert csv_rows(once("cli", "disclosed", "--all")) == []
        once("cli", "rate", "cy", "a", 4)
        once("maintenance", "member", "renew", "peer-1")
        eventually(lambda: b"renewed" in small.container("peer-1").logs())

        small.compose("down")
        assert "TRUSTVEIL_RATINGS" in set_up(good + "di;a;2\n", ok=False)
        assert "TRUSTVEIL_OPTIONS" in set_up(good, ok=False, TRUSTVEIL_OPTIONS="--share rows")
        start()
        assert users() == 3
