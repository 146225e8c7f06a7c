"""Tables in; figures and a page out. Loads no model."""

from collections.abc import Sequence
from pathlib import Path

from anchorlens.reporting.results import Results
from anchorlens.reporting.summary import summarise

__all__ = ["findings", "write_report"]


def write_report(runs: Sequence[Path], out: Path) -> Path:
    """Draw the runs' tables as `out/report.html` and `out/figures/`, and return the page's path."""
    from anchorlens.reporting.charts import build_charts
    from anchorlens.reporting.folder import ReportFolder
    from anchorlens.reporting.page import render_page
    from anchorlens.reporting.printing import render_figures

    results = Results(runs)
    folder = ReportFolder(Path(out), results)
    charts = build_charts(results)
    return folder.write(render_page(results, charts), render_figures(charts))


def findings(run: Path) -> list[str]:
    """A few sentences on what the run found."""
    return [finding.text for panel in summarise(Results([run])).values() for finding in panel]
