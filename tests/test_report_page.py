"""report.html, in headless Chromium."""

import base64
import gzip
import json
import shutil

import polars as pl
import pytest
from report_runs import EVERY_EXPERIMENT, HOSTILE, make_run

from anchorlens.reporting.charts import build_charts
from anchorlens.reporting.explorer import pack_explorer
from anchorlens.reporting.page import render_page
from anchorlens.reporting.results import Results

ACCURACY = "figure[data-chart=answer_accuracy]"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "run"
    data = ("popqa", HOSTILE)
    make_run(folder, data=data, experiments=EVERY_EXPERIMENT, sites=("mlp", "residual"))
    results = Results([folder])
    (folder / "report.html").write_text(render_page(results, build_charts(results)), encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def page(browser, run):
    """Whatever a test does on it must cause no error and no request, and run none of the samples' text."""
    page = browser.new_page(offline=True)
    address, errors, requests = (run / "report.html").as_uri(), [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)
    page.wait_for_selector("body[data-shown]")
    yield page
    assert (errors, requests, page.evaluate("window.hacked")) == ([], [address], None)
    page.close()


def count(page):
    return int(page.inner_text("#count").split()[-1])


def test_text_stays_text_and_exact_tokens_are_marked(page):
    hostile, wide_letters = page.locator(".sample").all()[:2]
    assert (
        hostile.locator(".question").text_content() == hostile.locator(".response").text_content() == HOSTILE
    )
    assert wide_letters.locator(".question mark").all_text_contents() == ["capital", "Peru"]
    assert page.locator("img").count() == 0


def test_lines_toggle_and_show_their_values(page, run):
    lines = page.locator(f"{ACCURACY} .series")
    button = page.locator(f"{ACCURACY} .legend button").first
    button.click()
    assert lines.count() == 3
    assert page.locator(f"{ACCURACY} .series[data-label='Q-Anchored (PopQA)']").count() == 0
    button.click()
    assert lines.count() == 4
    # The point between two gaps is a dot, and the line starts after them.
    assert lines.first.locator("circle").count() == 1
    assert lines.first.locator(".line").get_attribute("d").count("L") == 4

    lines.first.locator("circle").hover(force=True)
    rows = pl.read_csv(run / "curves.csv").filter(metric="answer_accuracy", group="q_anchored", layer=1)
    assert "Layer: 1" in page.inner_text("#tooltip")
    assert float(page.locator("#tooltip td b").first.inner_text()) == pytest.approx(
        rows["value"][0], abs=0.051
    )


def test_the_explorer_agrees_with_the_tables_at_each_site(page, run):
    assert count(page) == 80
    page.click("#next")
    assert page.inner_text("#count") == "16–30 of 80"
    page.fill("#search", "PERU capital")
    assert count(page) == 2
    page.fill("#search", "")
    page.select_option("#outcome", "refused")
    assert count(page) == 2

    page.select_option("#outcome", "correct")
    page.select_option("#cell", "0")
    scores = pl.read_parquet(run / "scores.parquet").filter(pl.col("sample") % 4 == 1, seed=0, data="popqa")
    for site, layer in [("mlp", ""), ("residual", "3")]:
        page.select_option("#site", site)
        page.wait_for_selector(f"body[data-shown={site}_exact_answer]")
        page.select_option("#layer", layer)
        page.select_option("#pathway", "Q-Anchored")
        rows = scores.filter(site=site, layer=int(layer or 5), pathway="q_anchored").iter_rows(named=True)
        expected = [
            f"{int(100 * row['p_clean'])}% → {int(100 * row['p_knocked'])}%, layer {row['layer']}"
            for row in rows
        ]
        assert page.locator(".score small").all_text_contents() == expected

    assert page.locator(ACCURACY).is_hidden()
    assert page.locator("figure[data-chart=answer_accuracy_residual_exact_answer] .series").count() == 4
    assert page.locator(".pathway-table:visible").count() == 1
    page.locator(".sample summary").first.click()
    page.wait_for_selector(".sample .series")
    assert page.locator(".sample .legend button").all_text_contents() == ["Clean", "Knocked out"]


def test_nothing_overflows_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.wait_for_function(f"document.querySelector('{ACCURACY} .panel').offsetWidth < 360")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_what_does_not_fit_is_left_out_and_named(run):
    results = Results([run])
    whole = pack_explorer(results, 10**6)
    assert (len(whole.scores), whole.left_out) == (2, [])

    first_view = len(whole.samples) + len(whole.scores["mlp_exact_answer"])
    fewer_views = pack_explorer(results, first_view)
    assert (fewer_views.samples, list(fewer_views.scores)) == (whole.samples, ["mlp_exact_answer"])
    assert "residual stream" in fewer_views.left_out[0]

    fewer_samples = pack_explorer(results, first_view // 2)
    assert len(fewer_samples.samples) + sum(map(len, fewer_samples.scores.values())) <= first_view // 2
    kept = len(json.loads(gzip.decompress(base64.b64decode(fewer_samples.samples)))["question"])
    assert f"a random {kept} of the 80 samples" in fewer_samples.left_out[0]
