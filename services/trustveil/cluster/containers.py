"""What the Compose file and the Swarm stack have in common."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from trustveil.cluster.create import Plan
from trustveil.errors import InvalidInput
from trustveil.network.config import CONFIG_FILE, write_http_config
from trustveil.network.member_folder import HTTP, MemberFolder
from trustveil.network.roster import Role

USER_ID = 10001
DATA = Path("/data")
"""Where a container finds its own volume. The Dockerfile gives it to USER_ID."""
_PORTS = {"listen": 7000, "metrics": 9100, "web": 8080}
_HTTP_PORT = 8000
_MEMORY = {
    Role.PEER: "4g",
    Role.SUPERPEER: "1g",
    Role.OWNER: "4g",
    Role.DASHBOARD: "1g",
    HTTP: "1g",
}
IMAGE_OF_ROLE = {role: str(role) for role in _MEMORY} | {Role.SUPERPEER: "peer"}
"""The dependency group in pyproject.toml that each kind of container installs."""


def container_plan(
    peers: int, groups: int, service: Mapping[str, str] | None = None, **choices: Any
) -> Plan:
    """A network whose services reach each other by their containers' names."""
    if groups > peers:
        raise InvalidInput(f"{peers} peers cannot fill {groups} groups")
    return Plan(
        peers,
        groups,
        address_of=lambda name: f"{name}:{_PORTS['listen']}",
        service={key: f"0.0.0.0:{port}" for key, port in _PORTS.items()} | dict(service or {}),
        **choices,
    )


def configure_http(folder: MemberFolder, **keys: str) -> None:
    """Make the HTTP service listen on its container's own network."""
    write_http_config(
        folder.http_folder / CONFIG_FILE,
        listen=f"0.0.0.0:{_HTTP_PORT}",
        metrics=f"0.0.0.0:{_PORTS['metrics']}",
        private_network=True,
        **keys,
    )


def render(template: str, **values: object) -> str:
    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template(template).render(
        user=USER_ID,
        data=DATA.as_posix(),
        ports=_PORTS | {HTTP: _HTTP_PORT},
        memory=_MEMORY,
        image_of=IMAGE_OF_ROLE,
        **values,
    )
