"""The mark that a restore leaves until an operator confirms it."""

from pathlib import Path

from trustveil.storage.records import Record

RESTORED_FILE = "restored"


class RestoreMark(Record):
    """Where the backup was taken. A backup from 0.1.0 does not say."""

    origin: Path | None = None
    journal: Path | None = None

    @classmethod
    def find(cls, folder: Path) -> "RestoreMark | None":
        path = folder / RESTORED_FILE
        if not path.exists():
            return None
        return cls.load(path) if path.stat().st_size else cls()  # 0.1.0 left an empty file.
