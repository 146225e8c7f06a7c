"""Fills the catalogue's figures with a run's points. Print and page both draw these charts."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import polars as pl

from anchorlens.reporting.axes import Axis, axis_over
from anchorlens.reporting.catalogue import DASH_DOT, DASHED, DOTTED, FIGURES, SOLID, FigureSpec, Group, Plot
from anchorlens.reporting.names import PALETTE, View, listed
from anchorlens.reporting.results import Cell, Results
from anchorlens.run_format import LEAST_IN_A_POINT

MAX_COLUMNS = 4


@dataclass
class Series:
    label: str
    colour: str
    dash: tuple[float, ...]
    x: list[float]
    """Empty for a constant, which is drawn right across the panel."""
    value: list[float | None]
    low: list[float | None]
    high: list[float | None]
    n: list[float | None]


@dataclass
class Panel:
    title: str
    subtitle: str
    series: list[Series]
    dots: bool
    guide: tuple[float, float] | None
    why_empty: str
    x: Axis = field(init=False)
    y: Axis = field(init=False)


@dataclass
class Chart:
    name: str
    file: str
    view: str
    """The key of its site and position; empty where those play no part."""
    section: str
    title: str
    caption: str
    notes: list[str]
    """What is missing from it, and why."""
    panels: list[Panel]
    columns: int
    legend: list[Group]


def build_charts(results: Results) -> list[Chart]:
    charts = []
    for view in [*results.views, None]:
        curves = results.at("curves", view) if view else results.tables["curves"]
        for spec in FIGURES:
            if (spec.section == "detectors") == (view is None):
                chart = _chart(results, spec, view, curves)
                charts += [chart] if chart else []
    return charts


def _chart(results: Results, spec: FigureSpec, view: View | None, curves: pl.DataFrame) -> Chart | None:
    wanted = pl.any_horizontal(
        (pl.col("metric") == plot.metric) & (pl.col("stratum").fill_null("all") == plot.stratum)
        for plot in spec.plots
    )
    curves = curves.filter(wanted)
    groups = spec.groups or _detector_groups(curves["group"].unique(maintain_order=True).to_list())
    curves = curves.filter(pl.col("group").is_in(list(groups))).sort("x", "layer", "value")
    promised = any(spec.always_with in run.experiments for run in results.runs)
    if not promised and not set(curves["group"]) - {spec.backdrop}:
        return None

    plots = [plot for plot in spec.plots if promised or plot.metric in curves["metric"]]
    rows = [list(_panels(results, spec, plot, groups, view, curves)) for plot in plots]
    for plot, row in zip(plots, rows, strict=True):
        # Strata of one metric are compared, so they share a scale.
        alike = [
            panel
            for other, own in zip(plots, rows, strict=True)
            if other.metric == plot.metric
            for panel in own
        ]
        for panel in row:
            _set_axes(panel, plot, alike if plot.shared_axes else [panel])
    panels = [panel for row in rows for panel in row]
    looks = {series.label: series for panel in panels for series in panel.series}
    return Chart(
        name=spec.name,
        file=spec.name if view in (None, results.views[0]) else f"{spec.name}_{view and view.key}",
        view=view.key if view else "",
        section=spec.section,
        title=spec.title,
        caption=spec.caption,
        notes=_notes(results, curves),
        panels=panels,
        columns=_columns(len(rows[0]) if len(rows[0]) > 1 else len(panels)),
        legend=[Group(label, series.dash, series.colour) for label, series in looks.items()],
    )


def _detector_groups(methods: list[str]) -> dict[str, Group]:
    colours, dashes = PALETTE[5:] + PALETTE[:4], (SOLID, DASHED, DOTTED, DASH_DOT)
    return {
        method: Group(method, dashes[index % len(dashes)], colours[index % len(colours)])
        for index, method in enumerate(methods)
    }


def _columns(panels: int) -> int:
    """As few rows as fit, evenly filled."""
    rows = -(-panels // MAX_COLUMNS)
    return -(-panels // rows)


def _panels(
    results: Results,
    spec: FigureSpec,
    plot: Plot,
    groups: dict[str, Group],
    view: View | None,
    curves: pl.DataFrame,
) -> Iterator[Panel]:
    mine = curves.filter(pl.col("metric") == plot.metric, pl.col("stratum").fill_null("all") == plot.stratum)
    lines = mine.partition_by("panel", "data", "group", as_dict=True)
    for cells in [[cell] for cell in results.cells] if spec.panel_per_data else results.panels.values():
        series = []
        for place, cell in enumerate(cells):
            for order, (name, group) in enumerate(groups.items()):
                if (points := lines.get((cell.panel, cell.data, name))) is None:
                    continue
                x = points["x"].fill_null(points["layer"]).drop_nulls().to_list()
                series.append(
                    Series(
                        group.label if spec.panel_per_data else f"{group.label} ({cell.label})",
                        group.colour if spec.panel_per_data else cell.colour,
                        group.dash,
                        [place + 0.25 * (order - (len(groups) - 1) / 2)] if plot.dots else x,
                        *(points[column].to_list() for column in ("value", "low", "high", "n")),
                    )
                )
        drawn = any(value is not None for line in series for value in line.value)
        subtitle = cells[0].label if spec.panel_per_data else plot.subtitle
        why_empty = "" if drawn else _why_empty(cells, view, bool(series))
        panel = Panel(cells[0].panel, subtitle, series, plot.dots, plot.guide, why_empty)
        if plot.dots:
            panel.x = Axis(
                "", -0.5, len(cells) - 0.5, list(range(len(cells))), [cell.label for cell in cells]
            )
        yield panel


def _why_empty(cells: list[Cell], view: View | None, has_gaps: bool) -> str:
    if has_gaps:
        return f"Every point has fewer than {LEAST_IN_A_POINT} samples."
    if view and view not in cells[0].run.views:
        return f"This run did not read the {view.words}."
    if all(cell.problem for cell in cells):
        return (
            f"No probe was fitted. {cells[0].problem}"
            if len(cells) == 1
            else "No probe was fitted: see the notes."
        )
    return "Not measured in this run."


def _set_axes(panel: Panel, plot: Plot, alike: list[Panel]) -> None:
    heights = [y for other in alike for line in other.series for y in (*line.value, *line.low, *line.high)]
    panel.y = axis_over(plot.y_label, [*plot.y_covers, *(y for y in heights if y is not None)])
    if not plot.dots:
        by_layer = plot.x_label == "Layer"
        # Models differ in depth, so each panel has its own layers.
        across = [x for other in ([panel] if by_layer else alike) for line in other.series for x in line.x]
        panel.x = axis_over(plot.x_label, [*plot.x_covers, *across], whole=by_layer)


def _notes(results: Results, curves: pl.DataFrame) -> list[str]:
    notes = []
    if curves["value"].has_nulls():
        notes.append(f"Gaps are points that rest on fewer than {LEAST_IN_A_POINT} samples.")
    problems: dict[str, list[str]] = {}
    for cell in results.cells:
        if cell.problem:
            problems.setdefault(cell.problem, []).append(f"{cell.panel} on {cell.label}")
    return notes + [f"No lines for {listed(cells)}. {why}" for why, cells in problems.items()]
