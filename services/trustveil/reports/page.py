"""A report written to disk."""

import json
import math
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from trustveil.formats.writing import writing
from trustveil.reports.content import Cell, Chart, Gallery, Panel, Report, Table


def write_report(report: Report, path: Path) -> Path:
    """Write the page, and beside it the JSON twin, whose path is returned."""
    twin = path.with_suffix(".json")
    write_page(report, path)
    with writing(twin) as stream:
        stream.write(f"{json.dumps(json_ready(asdict(report)), indent=1)}\n".encode())
    return twin


def write_page(report: Report, path: Path) -> None:
    with writing(path) as stream:
        stream.write(_page(report).encode())


def json_ready(value: Any) -> Any:
    """Plain Python values, with null for a number that is not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): json_ready(part) for key, part in value.items()}
    if isinstance(value, list | tuple | range):
        return [json_ready(part) for part in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _page(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"image": _image, "shown": _shown, "numbers": _numbers}
    environment.tests["table"] = lambda block: isinstance(block, Table)
    environment.tests["gallery"] = lambda block: isinstance(block, Gallery)
    return environment.get_template("page.html").render(report=report)


def _image(chart: Chart) -> str:
    from trustveil.reports.charts import draw

    return "data:image/svg+xml;base64," + b64encode(draw(chart)).decode()


def _shown(cell: Cell) -> str:
    value = json_ready(cell)
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 100 else f"{value:,.6g}"
    return "" if value is None else f"{value:,}" if isinstance(value, int) else str(value)


def _numbers(panel: Panel) -> Table:
    """A panel's points as a table, for readers who want the figures or cannot see the chart."""
    drawn = [series for series in panel.series if series.style != "cloud"]
    points = [dict(zip(series.x, series.y, strict=True)) for series in drawn]
    levels = list(panel.references.values())
    return Table(
        ": ".join(filter(None, [panel.title, panel.y_label])),
        [panel.x_label, *(series.label for series in drawn), *panel.references],
        [
            [x if isinstance(x, str) else f"{x:.4g}", *(ys.get(x) for ys in points), *levels]
            for x in dict.fromkeys(x for ys in points for x in ys)
        ],
    )
