"""What the benchmark suites share. Each has `run(data, scratch)`, which yields Results."""

import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp


@dataclass(frozen=True)
class Result:
    work: str
    ours: float
    unit: str = "s"
    peer_name: str = ""
    peer: float | None = None
    """The same work by someone else, or the base that `ours` is compared with."""
    target: str = ""

    def line(self):
        cells = [self.work, f"{self.ours:.3g} {self.unit}", "", "", self.target]
        if self.peer:
            ratio = self.peer / self.ours
            cells[2] = f"{self.peer_name}: {self.peer:.3g} {self.unit}"
            cells[3] = f"{ratio:.1f}x less" if ratio >= 1 else f"{1 / ratio:.2f}x more"
        return f"| {' | '.join(cells)} |"


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def peak_megabytes(pid):
    """The most memory that a running process has held (Linux)."""
    fields = dict(line.split(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(fields["VmHWM"].split()[0]) / 1024


def middle_of_three(part, data, scratch):
    """Each row from the run in which its ratio was the median, since the host's speed drifts."""
    runs = [list(part(data, Path(mkdtemp(dir=scratch)))) for _ in range(3)]
    for rows in zip(*runs, strict=True):
        yield sorted(rows, key=lambda row: row.ours / (row.peer or 1))[1]
