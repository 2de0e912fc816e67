"""The process that `up` leaves behind: it starts services, and restarts those that crash.

Each `up` starts a supervisor of its own, which therefore has that command's code and environment.
A claim file names the supervisor that looks after a service. `down` removes the claim, and a
supervisor ends when it has no service left.
"""

import gc
import multiprocessing
import os
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from pkgutil import resolve_name

import psutil

from trustveil.cluster import serving
from trustveil.errors import TrustveilError
from trustveil.network.process_files import ProcessFiles
from trustveil.network.roster import Role
from trustveil.recommend.engines import ENGINES

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_STABLE_SECONDS = 60.0


def next_pause(last_pause: float, ran_for: float) -> float:
    """Seconds before a restart: doubled after each crash, until the service stays up a while."""
    if ran_for >= _STABLE_SECONDS:
        return _FIRST_PAUSE
    return min(max(2 * last_pause, _FIRST_PAUSE), _LONGEST_PAUSE)


@dataclass
class _Child:
    files: ProcessFiles
    role: str
    supervisor: str
    process: BaseProcess | None = None
    started: float = 0.0
    pause: float = 0.0
    due: float = 0.0

    def tend(self) -> bool:
        """Start the service if that is due, and say whether it is still in our care."""
        if self.process:
            if (code := self.process.exitcode) is None:
                return True
            self.process = None
            if code != serving.START_AGAIN:
                # A service that never started needs its operator, whom `up` is about to tell.
                ran_for = time.monotonic() - self.started
                if code == 0 or (code > 0 and not self.pause and ran_for < _STABLE_SECONDS):
                    self.files.release(self.supervisor)
                self.pause = next_pause(self.pause, ran_for)
            self.due = time.monotonic() + self.pause
        if not self.is_wanted():
            return False
        if time.monotonic() >= self.due:
            context = multiprocessing.get_context("fork" if can_fork() else "spawn")
            process = context.Process(target=self._run)  # type: ignore[attr-defined]
            process.start()
            self.process, self.started = process, time.monotonic()
        return True

    def is_wanted(self) -> bool:
        return self.files.claimant() == self.supervisor

    def _run(self) -> None:
        with self.files.output.open("w") as output:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(output.fileno(), stream.fileno())
        with suppress(OSError):
            Path("/proc/self/comm").write_text(self.files.name)  # What `ps` and `top` show.
        try:
            launch = serving.Launch(self.files.log, self.is_wanted, restarted=bool(self.pause))
            serving.serve(self.role, self.files.config, launch)
        except (TrustveilError, OSError) as error:
            self.files.write_failure(error)
            sys.exit(1)


def can_fork() -> bool:
    """A fork copies the locks of other threads, and the system libraries of macOS forbid it."""
    return sys.platform == "linux" and psutil.Process().num_threads() == 1


def import_shared(roles: list[str]) -> None:
    """Import once what several services need. No import makes a gRPC object or a generator."""
    for role, count in Counter(roles).items():
        if count > 1:
            import_module(f"trustveil.{role}.service")
            for engine in ENGINES.values() if role == Role.PEER else ():
                resolve_name(engine.on_peer)
    gc.freeze()  # Otherwise each child's collector would touch, and so copy, every shared page.


def supervise(root: Path, supervisor: str, roles: dict[str, str]) -> None:
    import_shared(list(roles.values()))
    children = [_Child(ProcessFiles(root, name), role, supervisor) for name, role in roles.items()]
    while children := [child for child in children if child.tend()]:
        running = [child.process.sentinel for child in children if child.process]
        wait(running, None if len(running) == len(children) else 0.25)


if __name__ == "__main__":
    supervise(Path(sys.argv[1]), sys.argv[2], dict(pair.split("=") for pair in sys.argv[3:]))
