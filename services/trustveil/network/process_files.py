"""What `up`, `down`, `status` and the supervisor tell each other through a folder's logs/."""

import json
from contextlib import suppress
from pathlib import Path

from trustveil.errors import TrustveilError, Unavailable
from trustveil.network.config import CONFIG_FILE
from trustveil.network.member_folder import MemberFolder
from trustveil.storage.atomic import make_private_folder

_OUTPUT_SHOWN = 2000


class ProcessFiles:
    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self.folder = MemberFolder(root).process_folder(name)
        self.config = self.folder / CONFIG_FILE
        self.log = root / "logs" / f"{name}.log"
        self.output = root / "logs" / f"{name}.out"
        self._claim = root / "logs" / f"{name}.supervisor"

    def claim(self, supervisor: str) -> None:
        make_private_folder(self.log.parent)
        for path in (self.log, self.output, self._claim):
            path.touch(mode=0o600)
        self.output.write_text("")
        self._claim.write_text(supervisor)

    def claimant(self) -> str | None:
        with suppress(FileNotFoundError):
            return self._claim.read_text()
        return None

    def release(self, supervisor: str | None = None) -> None:
        """Keep the service from being restarted: by any supervisor, or by the one named."""
        if supervisor in (None, self.claimant()):
            self._claim.unlink(missing_ok=True)

    def write_failure(self, error: Exception) -> None:
        self.output.write_text(json.dumps([str(error), getattr(error, "remedy", "")]))

    def failure(self) -> TrustveilError | None:
        """Why the service last failed to start, or what it printed as it crashed."""
        text = self.output.read_text(errors="replace").strip() if self.output.exists() else ""
        with suppress(ValueError, TypeError):
            cause, remedy = json.loads(text.rpartition("\n")[2])
            return Unavailable(f"{self.name} did not start: {cause}", remedy)
        return Unavailable(f"{self.name} ended with: {text[-_OUTPUT_SHOWN:]}") if text else None
