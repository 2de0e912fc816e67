"""The Compose file, and the work of its `setup` service."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from trustveil.cluster.containers import DATA, USER_ID, configure_http, render
from trustveil.cluster.create import Plan
from trustveil.errors import Conflict, InvalidInput
from trustveil.network.config import CONFIG_FILE
from trustveil.network.member_folder import HTTP
from trustveil.network.membership import Membership
from trustveil.storage.atomic import replacing
from trustveil.storage.records import Record

CLUSTER = DATA / "cluster"
VOLUMES = Path("/volumes")
INPUT = Path("/input")
_ORIGIN_FILE = "origin.json"
_START_AGAIN = "compose-again"


class Origin(Record):
    """What a network was made from, so that a later run does not ignore a change in silence."""

    services: frozenset[str]
    given: dict[str, str]
    """The options as written and each file's digest, where there are any."""


def compose_file(plan: Plan) -> str:
    return render(
        "compose.yml.j2",
        compose=True,
        plan=plan,
        services=[*plan.services(), {"name": HTTP, "role": HTTP}],
        image="${TRUSTVEIL_IMAGE:-trustveil}",
        cluster=CLUSTER.as_posix(),
        volumes=VOLUMES.as_posix(),
        input=INPUT.as_posix(),
    )


@contextmanager
def mounted_files(named: Mapping[str, str | None]) -> Iterator[dict[str, Path]]:
    """The files that the user named, under their own names, which tell readers their format."""
    with tempfile.TemporaryDirectory() as scratch:
        files = {}
        for kind, name in named.items():
            if not name:
                continue
            if not (INPUT / kind).is_file():
                raise InvalidInput(f"TRUSTVEIL_{kind.upper()} names {name}, which is not a file")
            files[kind] = Path(scratch, kind, Path(name).name)
            files[kind].parent.mkdir()
            files[kind].symlink_to(INPUT / kind)
        yield files


def set_up(
    plan: Plan, files: Mapping[str, Path], options: str | None, create: Callable[[Path], object]
) -> bool:
    """Make the network unless it exists, and say whether it is new. Safe to interrupt."""
    origin = Origin(
        services=frozenset(service.name for service in plan.services()),
        given={kind: _digest(path) for kind, path in files.items()}
        | ({"options": options} if options else {}),
    )
    is_new = not CLUSTER.exists()
    if is_new:
        if used := [name for name in origin.services if any((VOLUMES / name).iterdir())]:
            raise Conflict(f"the volume {min(used)} belongs to another network", _START_AGAIN)
        draft = CLUSTER.with_name("draft")
        shutil.rmtree(draft, ignore_errors=True)
        create(draft)
        origin.save(draft / _ORIGIN_FILE)
        _give_away(draft, *draft.rglob("*"))
        draft.rename(CLUSTER)
    else:
        _require_same(origin, Origin.load(CLUSTER / _ORIGIN_FILE))
    _equip_http(Membership(CLUSTER))
    for name in origin.services:
        _hand_over(Membership(CLUSTER).service_folder(name), VOLUMES / name)
    return is_new


def holds_generated_users(root: Path) -> bool:
    """Whether `set_up` made this folder with no file of the user's own."""
    origin = root / _ORIGIN_FILE
    return origin.exists() and Origin.load(origin).given.keys() <= {"options"}


def _equip_http(folder: Membership) -> None:
    """The service keeps no data, so it can be given a new key whenever its volume lacks one."""
    if not (VOLUMES / HTTP / CONFIG_FILE).exists():
        folder.write_operator_credential(folder.directory())
        configure_http(folder)
        _give_away(*(path for path in folder.root.rglob("*") if path.stat().st_uid != USER_ID))
    # The operator keeps the config, which tells `credential` that there is an HTTP service.
    _hand_over(folder.http_folder, VOLUMES / HTTP, kept=CONFIG_FILE)


def _require_same(asked: Origin, made: Origin) -> None:
    if asked.services != made.services:
        raise Conflict("this network was made with other peers or groups", _START_AGAIN)
    for kind, value in asked.given.items():
        if made.given.get(kind) != value:
            raise Conflict(
                f"this network was not made from what TRUSTVEIL_{kind.upper()} gives now. "
                "Unset it to keep the network",
                _START_AGAIN,
            )


def _hand_over(staged: Path, volume: Path, kept: str = "") -> None:
    """Move a service's files to its volume, leaving an empty folder to mount that on."""
    if volume.stat().st_uid != USER_ID:
        volume.chmod(0o700)
        _give_away(volume)
    for file in staged.iterdir():
        if not (file.name == kept and (volume / kept).exists()):
            with replacing(volume / file.name) as draft:
                shutil.copyfile(file, draft)
                _give_away(draft)
        if file.name != kept:
            file.unlink()


def _give_away(*paths: Path) -> None:
    for path in paths:
        os.chown(path, USER_ID, USER_ID)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
