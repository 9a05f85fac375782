"""Draws a chart as a self-contained SVG image."""

import itertools
import math
from html import escape

from bench.report import Chart

_WIDTH = 640
_TOP = 44
_OURS = "#c2410c"
_OTHERS = ("#64748b", "#2563eb", "#15803d", "#7e22ce", "#0e7490", "#a16207")


def render(chart: Chart) -> str:
    height, shapes = _bars(chart) if chart.kind == "bars" else _lines(chart)
    return "\n".join(
        [
            '<svg xmlns="http://www.w3.org/2000/svg" font-family="sans-serif"'
            f' font-size="13" width="{_WIDTH}" height="{height}"'
            f' viewBox="0 0 {_WIDTH} {height}">',
            f"<title>{escape(chart.title)}</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            _text(12, 24, chart.title, 'font-weight="bold"'),
            *shapes,
            "</svg>\n",
        ]
    )


def _text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(text)}</text>'


def _bars(chart: Chart) -> tuple[int, list[str]]:
    pitch = 24
    left = 24 + 8 * max(map(len, chart.series))
    values = {name: points[0][1] for name, points in chart.series.items()}
    scale = (_WIDTH - left - 70) / (max(values.values()) or 1)
    shapes = []
    for row, (name, value) in enumerate(values.items()):
        y = _TOP + row * pitch
        colour = _OURS if name in chart.highlight else _OTHERS[0]
        shapes += [
            _text(left - 8, y + 13, name, 'text-anchor="end"'),
            f'<rect x="{left}" y="{y}" width="{value * scale:.1f}" height="17"'
            f' fill="{colour}"/>',
            _text(
                left + value * scale + 6,
                y + 13,
                chart.remarks.get(name, f"{value:,.0f}"),
            ),
        ]
    return _TOP + len(values) * pitch + 8, shapes


def _lines(chart: Chart) -> tuple[int, list[str]]:
    """On a logarithmic scale, as the contenders lie orders of magnitude apart."""
    left, right, bottom = 64, _WIDTH - 24 - 8 * max(map(len, chart.series)), 290
    points = [point for series in chart.series.values() for point in series]
    last_s = max((x for x, _ in points), default=1)
    values = [y for _, y in points] or [1]
    low, high = min(values) / 1.2, max(values) * 1.2

    def across(seconds: float) -> float:
        return left + (right - left) * seconds / last_s

    def up(value: float) -> float:
        return bottom - (bottom - _TOP) * math.log(value / low) / math.log(high / low)

    shapes = []
    for tick in (digit * 10**power for power in range(7) for digit in (1, 2, 5)):
        if low <= tick <= high:
            shapes += [
                f'<path d="M{left} {up(tick):.1f}H{right}" stroke="#e2e8f0"/>',
                _text(left - 8, up(tick) + 4, f"{tick:,}", 'text-anchor="end"'),
            ]
    for tick in range(0, int(last_s) + 1, 10):
        shapes.append(
            _text(across(tick), bottom + 20, f"{tick} s", 'text-anchor="middle"')
        )

    others = itertools.cycle(_OTHERS)
    for row, (name, series) in enumerate(chart.series.items()):
        colour, width = (_OURS, 3) if name in chart.highlight else (next(others), 1.5)
        path = " ".join(f"{across(x):.1f},{up(y):.1f}" for x, y in series)
        shapes += [
            f'<polyline points="{path}" fill="none" stroke="{colour}"'
            f' stroke-width="{width}"/>',
            _text(right + 12, _TOP + 12 + 20 * row, name, f'fill="{colour}"'),
        ]
    return bottom + 32, shapes
