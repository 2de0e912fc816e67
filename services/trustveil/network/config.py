"""config.toml: a service's [service] table and engine settings, or the [http] table."""

from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import Field, model_validator

from trustveil.common.validation import Validated
from trustveil.formats.text import read_toml
from trustveil.network.identity import IDENTITY_FILE
from trustveil.network.roster import PATIENCE_SECONDS, is_loopback, split_address
from trustveil.storage.atomic import write_atomic

CONFIG_FILE = "config.toml"
GATEWAY_FILE = "credential.json"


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


class HttpConfig(Validated):
    listen: str = Field(description="HOST:PORT to listen on; loopback, unless there is TLS")
    url: str | None = Field(None, description="what callers use, if not the `listen` address")
    certificate: Path | None = Field(None, description="the site's TLS certificate chain, in PEM")
    key: Path | None = Field(None, description="that certificate's private key, in PEM")
    private_network: bool = Field(
        False, description="in a container: listen beyond loopback although there is no TLS"
    )
    credential: Path = Field(Path(GATEWAY_FILE), description="the service's key for its peers")
    metrics: str = Field("127.0.0.1:0", description="as for other services")
    calls_per_second: float = Field(10_000, gt=0, description="each token's rate, and burst")

    @model_validator(mode="after")
    def _keep_tokens_private(self) -> Self:
        if bool(self.certificate) != bool(self.key):
            raise ValueError("TLS needs both `certificate` and `key`")
        if not (is_loopback(self.listen) or self.certificate or self.private_network):
            raise ValueError(
                f"{self.listen} can be reached from other machines, so it needs TLS: give "
                "`certificate` and `key`, or listen on 127.0.0.1 behind your own proxy"
            )
        return self

    @property
    def public_url(self) -> str:
        host, port = split_address(self.listen)
        address = f"localhost:{port}" if host in ("0.0.0.0", "::") else self.listen
        return self.url or f"{'https' if self.certificate else 'http'}://{address}"


def read_http_config(path: Path) -> HttpConfig:
    """The [http] table with its paths resolved."""
    config = HttpConfig.parse(read_toml(path).get("http", {}), f"{path} [http]")
    paths = {key: path.parent / value for key, value in config if isinstance(value, Path)}
    return config.model_copy(update=paths)


def write_http_config(path: Path, **http: Any) -> None:
    _write_table(path, "http", http, {})


def read_config(path: Path) -> tuple[ServiceConfig, dict[str, Any]]:
    """The [service] table with its paths resolved, and everything else in the file."""
    settings = read_toml(path)
    config = ServiceConfig.parse(settings.pop("service", {}), f"{path} [service]")
    paths = {"data": path.parent / config.data, "identity": path.parent / config.identity}
    return config.model_copy(update=paths), settings


def write_config(path: Path, settings: dict[str, Any] | None = None, **service: Any) -> None:
    _write_table(path, "service", service, settings or {})


def _write_table(path: Path, table: str, keys: dict[str, Any], rest: dict[str, Any]) -> None:
    """Create the file, or change only the given keys of an existing one."""
    content = (read_toml(path) if path.exists() else {}) | rest
    content[table] = content.get(table, {}) | keys
    write_atomic(path, tomli_w.dumps(content).encode())
