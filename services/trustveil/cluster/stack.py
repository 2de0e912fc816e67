"""A Docker Swarm stack: each service's keys as a secret, and its volume held to one machine."""

import hashlib
import tarfile
from dataclasses import dataclass
from pathlib import Path

from trustveil.cluster.containers import configure_http, render
from trustveil.errors import InvalidInput, LimitExceeded
from trustveil.network.config import CONFIG_FILE, GATEWAY_FILE
from trustveil.network.identity import IDENTITY_FILE
from trustveil.network.member_folder import HTTP
from trustveil.network.membership import Membership
from trustveil.storage.atomic import make_private_folder, replacing, write_atomic
from trustveil.storage.restore_mark import RESTORED_FILE, RestoreMark
from trustveil.storage.service_state import DATABASES, create_first_state

STACK_FILE = "stack.yml"
SERVICE_KEYS = {"identity": f"/run/secrets/{IDENTITY_FILE}"}
_SECRET_BYTES = 500 * 1024
_TLS_FILES = {"certificate": "certificate.pem", "key": "key.pem"}


@dataclass(frozen=True)
class Secret:
    name: str
    file: str
    target: str


def pack_seeds(root: Path) -> None:
    """Archive what each service of a new folder starts from, other than its keys."""
    folder = Membership(root)
    for name in folder.service_names():
        # A seed is a backup of an empty service: started from it twice, a peer would have
        # forgotten its noise and its users' budgets.
        mark = folder.service_folder(name) / RESTORED_FILE
        if (role := folder.identity_of(name).holder.role) in DATABASES:
            create_first_state(folder.service_folder(name), role)
            RestoreMark().save(mark)
        files = [p for p in folder.service_folder(name).iterdir() if p.name != IDENTITY_FILE]
        make_private_folder(_seed(root, name).parent)
        with replacing(_seed(root, name)) as draft:
            with tarfile.open(draft, "w:gz") as archive:
                # The config goes last: a container takes it as the sign of a filled volume.
                for path in sorted(files, key=lambda path: path.name == CONFIG_FILE):
                    archive.add(path, path.name)
            if draft.stat().st_size >= _SECRET_BYTES:
                raise LimitExceeded(
                    f"the catalogue does not fit in a Swarm secret; remove {root}",
                    "items-later",
                )
        mark.unlink(missing_ok=True)


def write_stack(
    root: Path, image: str, per_role: bool, tls: tuple[Path, Path] | None, https_port: int
) -> Path:
    """Write the stack for the services of a folder whose seeds are packed."""
    folder = Membership(root)
    services = folder.credential().services
    if not all(_seed(root, service.name).exists() for service in services):
        raise InvalidInput(f"{root} holds no stack; name a new folder")
    secrets = {
        name: [
            _secret(root, name, folder.service_folder(name) / IDENTITY_FILE, IDENTITY_FILE),
            _secret(root, name, _seed(root, name), "seed"),
        ]
        for name in (service.name for service in services)
    }
    secrets[HTTP] = _http_secrets(folder, tls)
    text = render(
        "stack.yml.j2",
        compose=False,
        services=services,
        secrets=secrets,
        image=image,
        per_role=per_role,
        has_tls=(folder.http_folder / _TLS_FILES["key"]).exists(),
        https_port=https_port,
    )
    write_atomic(root / STACK_FILE, text.encode())
    return root / STACK_FILE


def _http_secrets(folder: Membership, tls: tuple[Path, Path] | None) -> list[Secret]:
    """A certificate and key that were given once are kept, until others take their place."""
    folder.renew_own_credentials()
    for name, given in zip(_TLS_FILES.values(), tls or (), strict=False):
        write_atomic(folder.http_folder / name, given.read_bytes())
    files = {"credential": GATEWAY_FILE, **_TLS_FILES}
    held = {key: name for key, name in files.items() if (folder.http_folder / name).exists()}
    configure_http(folder, **{key: f"/run/secrets/{name}" for key, name in held.items()})
    names = (CONFIG_FILE, *held.values())
    return [_secret(folder.root, HTTP, folder.http_folder / name, name) for name in names]


def _secret(root: Path, service: str, file: Path, target: str) -> Secret:
    # Swarm never changes a secret, so a changed file needs a new name.
    digest = hashlib.sha256(file.read_bytes()).hexdigest()[:8]
    name = f"{service}-{Path(target).stem}-{digest}"
    return Secret(name, file.relative_to(root).as_posix(), target)


def _seed(root: Path, name: str) -> Path:
    return root / "seeds" / f"{name}.tar.gz"
