from contextlib import suppress

import docker
import pytest

from tests.containers.engine import compose_project, plugin, unique_name
from trustveil.cluster.containers import IMAGE_OF_ROLE


@pytest.fixture(scope="session")
def engine():
    try:
        client = docker.from_env(timeout=300)
        client.ping()
    except docker.errors.DockerException as error:
        pytest.skip(f"no Docker engine is running: {error}")
    if plugin("compose") is None:
        pytest.skip("Docker Compose is not installed")
    yield client
    client.close()


@pytest.fixture(scope="session")
def image(engine):
    """The name of the image that `project` builds."""
    name = unique_name()
    yield name
    # The layers below stay, as the engine's build cache.
    for built in (name, *(f"{name}-{role}" for role in set(IMAGE_OF_ROLE.values()))):
        with suppress(docker.errors.ImageNotFound):
            engine.images.remove(built, noprune=True)


@pytest.fixture(scope="session")
def project(engine, image):
    """The committed Compose file, built and up, with its demo over. Leave it healthy."""
    with compose_project(engine, image) as started:
        started.compose("up", "--build", "--detach")
        started.container("demo").wait(timeout=300)
        yield started


def pytest_collection_modifyitems(items):
    """Leaving a swarm makes the engine forget the names on its other networks, so that is last."""
    items.sort(key=lambda item: "swarm" in item.fixturenames)
