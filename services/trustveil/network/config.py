"""A service's config.toml: a [service] table and, for a peer, the engines' settings."""

from pathlib import Path
from typing import Any

import tomli_w
from pydantic import Field

from trustveil.common.validation import Validated
from trustveil.formats.text import read_toml
from trustveil.network.identity import IDENTITY_FILE
from trustveil.storage.atomic import write_atomic

CONFIG_FILE = "config.toml"
PATIENCE_SECONDS = 4.0


class ServiceConfig(Validated):
    listen: str = Field(description="HOST:PORT to listen on; others dial the roster's address")
    metrics: str = Field("127.0.0.1:0", description='Prometheus address; port 0 is any, "" is off')
    web: str = Field("127.0.0.1:0", description="the address of the dashboard's page")
    data: Path = Field(Path(), description="the folder for state, relative to this file")
    identity: Path = Field(Path(IDENTITY_FILE), description="the keys, relative to this file")
    calls_per_second: float = Field(5000, gt=0, description="each caller's rate, and burst")
    calls_at_once: int = Field(64, gt=0, description="each caller's open calls")
    patience: float = Field(
        PATIENCE_SECONDS,
        ge=1,
        le=60,
        description="seconds of silence before a peer counts as missing; raise it on a slow link",
    )


def read_config(path: Path) -> tuple[ServiceConfig, dict[str, Any]]:
    """The [service] table with its paths resolved, and everything else in the file."""
    settings = read_toml(path)
    config = ServiceConfig.parse(settings.pop("service", {}), f"{path} [service]")
    paths = {"data": path.parent / config.data, "identity": path.parent / config.identity}
    return config.model_copy(update=paths), settings


def write_config(path: Path, settings: dict[str, Any] | None = None, **service: Any) -> None:
    """Create the file, or change only the given keys of an existing one."""
    content = (read_toml(path) if path.exists() else {}) | (settings or {})
    content["service"] = content.get("service", {}) | service
    write_atomic(path, tomli_w.dumps(content).encode())
