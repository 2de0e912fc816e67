"""A Compose project of this repository, driven as a user would, and broken through the SDK."""

import json
import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager
from functools import cache, cached_property

from tests.support.clusters import eventually
from tests.support.environments import ROOT

HTTP_LOAD = (ROOT / "tests/containers/http_load.py").read_text()


def run(*command, ok=True, **options):
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
    )
    assert (result.returncode == 0) == ok, result.stdout[-3000:] + result.stderr[-3000:]
    return result


@cache
def plugin(name):
    """The command for Docker's plugin, or else for the program of its own; None if neither."""
    for command in (["docker", name], [f"docker-{name}"]):
        if shutil.which(command[0]):
            found = subprocess.run([*command, "version"], capture_output=True)
            if found.returncode == 0:
                return command
    return None


def unique_name():
    return f"trustveil-test-{secrets.token_hex(4)}"


def execute(container, *command, ok=True):
    """Run a command in a container, and give its standard output and standard error."""
    code, streams = container.exec_run(list(map(str, command)), demux=True)
    output, messages = ((stream or b"").decode() for stream in streams)
    assert (code == 0) == ok, output + messages
    assert "Traceback" not in messages, messages
    return output, messages


def is_healthy(container):
    container.reload()
    return container.attrs["State"].get("Health", {}).get("Status") == "healthy"


class Project:
    def __init__(self, engine, image, file):
        self.engine = engine
        self.name = unique_name()
        self._file = file
        # Port 0 lets the engine choose, so that runs do not collide.
        self._variables = {
            "TRUSTVEIL_IMAGE": image,
            "TRUSTVEIL_PORT": "0",
            "TRUSTVEIL_HTTP_PORT": "0",
        }

    def compose(self, *arguments, ok=True, **variables):
        place = ["-p", self.name, "-f", self._file, "--project-directory", ROOT]
        environment = os.environ | self._variables | variables
        return run(*plugin("compose"), *place, *arguments, ok=ok, env=environment)

    def container(self, service):
        (found,) = self._containers(f"com.docker.compose.service={service}")
        return found

    @property
    def network(self):
        return self.engine.networks.get(f"{self.name}_services")

    def tool(self, *command):
        """Start a container like the one of `docker compose run cli`, with another program."""
        name = unique_name()
        options = ["-d", "-T", "--name", name, "--entrypoint", command[0]]
        self.compose("run", *options, "cli", *command[1:])
        return self.engine.containers.get(name)

    @cached_property
    def console(self):
        """Kept running, since a new container for each command would take seconds."""
        return self.tool("sleep", "3600")

    def cli(self, *arguments, ok=True):
        return execute(self.console, "trustveil", *arguments, ok=ok)

    def write(self, path, text):
        """Put a small file where `cli` can read it."""
        execute(self.console, "sh", "-c", 'printf %s "$1" >"$0"', path, text)

    def status(self):
        services = json.loads(self.cli("status", "--json")[0])["services"]
        return {service["name"]: service for service in services}

    def published_port(self, service):
        (binding,) = (
            each for port in self.container(service).ports.values() for each in port or ()
        )
        assert binding["HostIp"] == "127.0.0.1"
        return binding["HostPort"]

    def await_health(self):
        eventually(lambda: all(service["healthy"] for service in self.status().values()), 120)

    def calls(self, service):
        """The calls that a service has logged. Every line of its log must be JSON."""
        entries = map(json.loads, self.container(service).logs().decode().splitlines())
        return [entry for entry in entries if entry["event"] == "call"]

    def remove(self):
        for container in self._containers():
            container.remove(force=True)
        self.compose("down", "--volumes")

    def _containers(self, *labels):
        labels = [f"com.docker.compose.project={self.name}", *labels]
        return self.engine.containers.list(all=True, filters={"label": labels})


@contextmanager
def compose_project(engine, image, file=ROOT / "docker-compose.yml"):
    project = Project(engine, image, file)
    try:
        yield project
    finally:
        project.remove()
