"""Reports: one self-contained HTML page, and a JSON twin with the same content."""

from trustveil.reports.content import (
    Chart,
    Claim,
    Panel,
    Report,
    Section,
    Series,
    Table,
    verdict,
)
from trustveil.reports.page import write_report

__all__ = [
    "Chart",
    "Claim",
    "Panel",
    "Report",
    "Section",
    "Series",
    "Table",
    "verdict",
    "write_report",
]
