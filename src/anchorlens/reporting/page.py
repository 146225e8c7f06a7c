"""Puts report.html together: one file, which asks nothing of the network."""

from collections.abc import Sequence
from dataclasses import is_dataclass

import jinja2

from anchorlens.reporting.catalogue import SECTIONS
from anchorlens.reporting.charts import Chart
from anchorlens.reporting.claims import claims
from anchorlens.reporting.explorer import pack_explorer, packed_json
from anchorlens.reporting.names import POSITIONS, SITES, listed
from anchorlens.reporting.results import Results
from anchorlens.reporting.summary import summarise
from anchorlens.reporting.tables import detector_tables, pathway_tables
from anchorlens.run_format import LEAST_IN_A_POINT

MAX_BYTES = 19_000_000
_EXPLORER = "<!-- explorer -->"


def render_page(results: Results, charts: Sequence[Chart]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    detectors = detector_tables(results)
    filled = {chart.section for chart in charts} | ({"detectors"} if detectors else set())
    page = environment.get_template("page.html").render(
        results=results,
        models=listed(results.panels),
        data=listed(style.label for style in results.styles.values()),
        sites={view.site: SITES[view.site] for view in results.views},
        positions={view.position: POSITIONS[view.position] for view in results.views},
        findings=summarise(results),
        claims={view.key: claims(results, view) for view in results.views},
        pathway_tables={view.key: pathway_tables(results, view) for view in results.views},
        detector_tables=detectors,
        sections={key: title for key, title in SECTIONS.items() if key in filled},
        charts=charts,
        packed_charts=packed_json({chart.file: _plain(chart) for chart in charts}),
        min_point=LEAST_IN_A_POINT,
    )
    # The samples get whatever room the rest of the page leaves.
    explorer = pack_explorer(results, MAX_BYTES - len(page.encode()))
    return page.replace(_EXPLORER, environment.get_template("explorer.html").render(explorer=explorer))


def _plain(value: object) -> object:
    """As JSON holds it, with no more digits than a tooltip shows."""
    if isinstance(value, float):
        return float(f"{value:.5g}")
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if is_dataclass(value):
        return {name: _plain(item) for name, item in vars(value).items()}
    return value
