# SPDX-License-Identifier: Apache-2.0
# The linters run without the packages of the benchmarks.
# mypy: disable-error-code="import-not-found"
"""Draws a chart as an SVG image."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.report import Chart

_OURS = "#c2410c"
_OTHERS = ("#64748b", "#2563eb", "#15803d", "#7e22ce", "#0e7490", "#a16207")
# Text stays text, and the same chart gives the same file.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "aka", "font.size": 9}


def save(chart: Chart, path: Path) -> None:
    bars = chart.kind == "bars"
    height = 0.7 + 0.28 * len(chart.series) if bars else 3.2
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(6.6, height), layout="constrained")
        axes = figure.add_subplot()
        axes.set_title(chart.title, loc="left", fontweight="bold")
        axes.spines[["top", "right"]].set_visible(False)
        (_bars if bars else _lines)(chart, axes)
        figure.savefig(path, metadata={"Date": None})


def _bars(chart: Chart, axes: Axes) -> None:
    values = {name: points[0][1] for name, points in chart.series.items()}
    colours = [_OURS if name in chart.highlight else _OTHERS[0] for name in values]
    bars = axes.barh(list(values), list(values.values()), color=colours)
    labels = [chart.remarks.get(name, f"{n:,.0f}") for name, n in values.items()]
    axes.bar_label(bars, labels, padding=4)
    axes.invert_yaxis()
    axes.margins(x=0.1)


def _lines(chart: Chart, axes: Axes) -> None:
    axes.set_prop_cycle(color=_OTHERS)
    for name, points in chart.series.items():
        style = {"color": _OURS, "linewidth": 2.5} if name in chart.highlight else {}
        axes.plot([x for x, _ in points], [y for _, y in points], label=name, **style)
    # Contenders can lie orders of magnitude apart.
    axes.set(yscale="log" if len(chart.series) > 1 else "linear", xlabel="Seconds")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.grid(axis="y", which="both", alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
