"""Charts drawn as SVG."""

from io import BytesIO
from itertools import cycle

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, MaxNLocator, NullLocator

from trustveil.reports.content import Chart, Panel, Series

# Okabe and Ito's colours, which colour-blind readers can tell apart; markers differ as well.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^DvXP"
_DASHES = ("--", ":", "-.")
_GREY = "#555555"
_MOST_TICKS = 11


def draw(chart: Chart) -> bytes:
    labels = dict.fromkeys(series.label for panel in chart.panels for series in panel.series)
    looks = dict(zip(labels, cycle(zip(_COLOURS, _MARKERS, strict=True))))
    levels = dict.fromkeys(label for panel in chart.panels for label in panel.references)
    dashes = dict(zip(levels, cycle(_DASHES)))
    with mpl.rc_context({"svg.hashsalt": "", "text.parse_math": False, "font.size": 10}):
        figure = Figure(figsize=(9, 4.4), layout="constrained")
        all_axes = figure.subplots(1, len(chart.panels), sharey=chart.same_y, squeeze=False)[0]
        legend: dict[str, Artist] = {}
        for axes, panel in zip(all_axes, chart.panels, strict=True):
            for series in panel.series:
                _plot(axes, series, *looks[series.label])
            for label, level in panel.references.items():
                axes.axhline(level, label=label, color=_GREY, linestyle=dashes[label], linewidth=1)
            _frame(axes, panel)
            if chart.same_y:
                axes.label_outer()
            handles, names = axes.get_legend_handles_labels()
            legend |= dict(zip(names, handles, strict=True))
        columns = max(1, min(5, 105 // (max(map(len, legend)) + 8)))
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=columns)
        svg = BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None, "Type": None})
    return svg.getvalue()


def _plot(axes: Axes, series: Series, colour: str, marker: str) -> None:
    x, y, label = series.x, series.y, series.label
    match series.style:
        case "cloud":
            axes.plot(x, y, marker, label=label, color=colour, alpha=0.3, ms=4, mew=0, zorder=1)
        case "mark":
            axes.plot(x, y, marker, label=label, color=colour, ms=10, mec="black", zorder=4)
        case "line" | "dashed":
            line = "-" if series.style == "line" else "--"
            axes.plot(x, y, label=label, color=colour, marker=marker, ms=4.5, linestyle=line)


def _frame(axes: Axes, panel: Panel) -> None:
    axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
    if panel.log_x:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
        axes.xaxis.set_minor_locator(NullLocator())
    ticks = {x for series in panel.series for x in series.x if not isinstance(x, str)}
    if panel.log_x and len(ticks) <= _MOST_TICKS:
        axes.set_xticks(sorted(ticks))
    elif ticks and len(ticks) <= _MOST_TICKS and all(x == int(x) for x in ticks):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e4e4e4")
    axes.set_axisbelow(True)
