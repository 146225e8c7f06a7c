"""Draws a chart for print. The layout is worked out by hand, since matplotlib's own is slow."""

import io
import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from anchorlens.reporting.charts import Chart, Panel, Series
from anchorlens.reporting.fonts import font_for

# No date goes into a file, so that the same tables give the same bytes.
FORMATS: dict[str, dict] = {
    "png": {"dpi": 200, "pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}
_STYLE: dict = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.3,
    "text.parse_math": False,  # A $ in a name is text.
    "pdf.fonttype": 42,  # Many publishers refuse the default, Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "anchorlens",
}
# Lengths are in inches.
_LEFT, _RIGHT, _BELOW, _TEXT_LINE, _HANDLE = 0.58, 0.12, 0.48, 0.16, 0.36
_LETTER = 0.064
"""The mean width of a letter at 8 points."""


def render_figures(charts: Sequence[Chart]) -> dict[str, bytes]:
    """For each chart and format, the file's name and content."""
    files = {}
    with mpl.rc_context(), font_for("".join(_texts(charts))) as font:
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        for chart in charts:
            figure = _figure(chart)
            for text in figure.findobj(Text):
                text.get_fontproperties().set_file(font)
            for extension, options in FORMATS.items():
                buffer = io.BytesIO()
                figure.savefig(buffer, format=extension, **options)
                files[f"{chart.file}.{extension}"] = buffer.getvalue()
    return files


def _texts(charts: Sequence[Chart]) -> Iterator[str]:
    # matplotlib measures a line's height on "lp".
    yield "lp …"
    for chart in charts:
        yield from (*chart.notes, *(entry.label for entry in chart.legend))
        for panel in chart.panels:
            yield from (panel.title, panel.subtitle, panel.why_empty)
            yield from (panel.x.label, *panel.x.tick_labels, panel.y.label, *panel.y.tick_labels)


def _figure(chart: Chart) -> Figure:
    wide, tall = {1: (4.0, 2.5), 2: (2.85, 2.0)}.get(chart.columns, (2.3, 1.75))
    width = chart.columns * (_LEFT + wide + _RIGHT)
    headings = [_heading(panel, wide) for panel in chart.panels]
    above = 0.12 + _TEXT_LINE * max(map(len, headings))
    rows = math.ceil(len(chart.panels) / chart.columns)
    notes = [
        line for note in chart.notes for line in textwrap.wrap(note, int((width - 0.3) / _LETTER * 8 / 6.5))
    ]
    legend = _legend_columns(chart, width)
    footer = 0.08 + 0.125 * len(notes)
    base = footer + _TEXT_LINE * max(map(len, legend), default=0) + 0.04
    height = base + rows * (above + tall + _BELOW)

    figure = Figure(figsize=(width, height))
    for index, (panel, heading) in enumerate(zip(chart.panels, headings, strict=True)):
        row, column = divmod(index, chart.columns)
        left = column * (_LEFT + wide + _RIGHT) + _LEFT
        bottom = base + (rows - 1 - row) * (above + tall + _BELOW) + _BELOW
        _draw_panel(
            figure.add_axes((left / width, bottom / height, wide / width, tall / height)), panel, wide
        )
        for line, text in enumerate(reversed(heading)):
            _text(
                figure, left + wide / 2, bottom + tall + 0.07 + line * _TEXT_LINE, text, ha="center", size=9
            )
        if panel.why_empty:
            continue
        _text(figure, left + wide / 2, bottom - 0.34, panel.x.label, ha="center")
        _text(figure, left - 0.46, bottom + tall / 2, panel.y.label, ha="center", va="center", rotation=90)
    _draw_legend(figure, chart, legend, width, base - 0.08)
    for line, text in enumerate(notes):
        _text(figure, width / 2, footer - 0.125 * (line + 1), text, ha="center", size=6.5, color="#555555")
    return figure


def _heading(panel: Panel, wide: float) -> list[str]:
    letters = int((wide + 0.2) / _LETTER * 8 / 9)
    return textwrap.wrap(panel.title, letters, break_on_hyphens=False) + textwrap.wrap(
        panel.subtitle, letters
    )


def _text(figure: Figure, x: float, y: float, text: str, **options: Any) -> None:
    figure.text(x, y, text, transform=figure.dpi_scale_trans, **options)


def _pattern(dash: tuple[float, ...]) -> tuple[float, tuple[float, ...]] | Literal["solid"]:
    return (0, dash) if dash else "solid"


def _draw_panel(axes: Axes, panel: Panel, wide: float) -> None:
    if panel.why_empty:
        axes.set(xticks=[], yticks=[], facecolor="#F5F6F8")
        axes.spines[:].set_visible(False)
        message = textwrap.fill(panel.why_empty, int(wide / _LETTER), max_lines=10, placeholder=" …")
        axes.text(0.5, 0.5, message, ha="center", va="center", size=7, color="#555555")
        return
    axes.set_autoscale_on(False)
    crowded = panel.dots and max(map(len, panel.x.tick_labels)) * len(panel.x.ticks) * _LETTER > wide
    axes.set_xticks(panel.x.ticks, panel.x.tick_labels, rotation=20 * crowded, size=7 if crowded else 8)
    axes.set_yticks(panel.y.ticks, panel.y.tick_labels)
    axes.set(xlim=(panel.x.low, panel.x.high), ylim=(panel.y.low, panel.y.high))
    # Fixed places spare matplotlib measuring every tick label again for each format.
    axes.xaxis.set_label_coords(0, 0)
    axes.yaxis.set_label_coords(0, 0)
    axes.set_title("", y=1)
    ends = np.array([panel.x.low, panel.x.high])
    axes.hlines(panel.y.ticks, *ends, color="#E8E8E8", linewidth=0.5, zorder=0)
    if panel.guide:
        axes.plot(ends, panel.guide[0] + panel.guide[1] * ends, color="#999999", linewidth=0.6, zorder=1)
    for series in panel.series:
        _draw_series(axes, series, ends, panel.dots)


def _draw_series(axes: Axes, series: Series, ends: np.ndarray, dots: bool) -> None:
    x = np.array(series.x) if series.x else ends
    value, low, high = (
        np.broadcast_to(np.array(numbers, dtype=float), x.shape)
        for numbers in (series.value, series.low, series.high)
    )
    if not dots:
        axes.plot(x, value, color=series.colour, linestyle=_pattern(series.dash))
        if np.isfinite(low).any():
            axes.fill_between(x, low, high, color=series.colour, alpha=0.13, linewidth=0)
    # A point between two gaps has no line to show it.
    present = np.pad(np.isfinite(value), 1)
    alone = present[1:-1] & ~present[:-2] & ~present[2:]
    if alone.any():
        axes.vlines(
            x[alone], low[alone], high[alone], color=series.colour, linewidth=0.8, alpha=1 if dots else 0.4
        )
        face = "white" if series.dash else series.colour
        axes.plot(
            x[alone], value[alone], "o", color=series.colour, mfc=face, markersize=5 if dots else 3, mew=0.9
        )


def _column_width(chart: Chart, entries: range) -> float:
    return _HANDLE + _LETTER * max(len(chart.legend[entry].label) for entry in entries) + 0.12


def _legend_columns(chart: Chart, width: float) -> list[range]:
    """The entries of each column, in the fewest rows that fit, with a data set's two lines together."""
    entries = range(len(chart.legend))
    paired = all(
        one.colour == two.colour for one, two in zip(chart.legend[::2], chart.legend[1::2], strict=False)
    )
    step = 2 if paired and len(entries) > 2 else 1
    columns: list[range] = []
    for rows in range(step, len(entries) + step, step):
        columns = [entries[start : start + rows] for start in entries[::rows]]
        if sum(_column_width(chart, column) for column in columns) <= width:
            break
    return columns


def _draw_legend(figure: Figure, chart: Chart, columns: list[range], width: float, top: float) -> None:
    left = max(0.1, (width - sum(_column_width(chart, column) for column in columns) + 0.12) / 2)
    has_dots = any(panel.dots for panel in chart.panels)
    for column in columns:
        for row, entry in enumerate(chart.legend[index] for index in column):
            y = top - row * _TEXT_LINE
            handle = Line2D(
                np.linspace(left, left + _HANDLE - 0.06, 3),
                [y] * 3,
                color=entry.colour,
                linestyle=_pattern(entry.dash),
                marker="o" if has_dots else "",
                markevery=[1],
                markersize=4,
                markerfacecolor="white" if entry.dash else entry.colour,
                transform=figure.dpi_scale_trans,
            )
            figure.add_artist(handle)
            _text(figure, left + _HANDLE, y - 0.04, entry.label)
        left += _column_width(chart, column)
