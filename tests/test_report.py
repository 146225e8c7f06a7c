"""Charts, findings and files, from made-up runs."""

import csv
import json
import xml.etree.ElementTree as ET

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_runs import EVERY_EXPERIMENT, PROBLEM, make_run

from anchorlens import config
from anchorlens.errors import UserError
from anchorlens.reporting import findings, names, write_report
from anchorlens.reporting.axes import axis_over
from anchorlens.reporting.catalogue import FIGURES
from anchorlens.reporting.charts import build_charts
from anchorlens.reporting.claims import CLAIMS, claims
from anchorlens.reporting.printing import _figure, render_figures
from anchorlens.reporting.results import Results
from anchorlens.reporting.tables import detector_tables, pathway_tables

quick = settings(derandomize=True, max_examples=60, deadline=None)


def charts_of(*runs):
    return {chart.file: chart for chart in build_charts(Results(runs))}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return make_run(
        tmp_path_factory.mktemp("runs") / "whole",
        models=("org/small", "org/large"),
        data=("popqa", "triviaqa", "hotpotqa", "nq"),
        experiments=EVERY_EXPERIMENT,
    )


@pytest.fixture(scope="module")
def charts(whole):
    return charts_of(whole)


def test_every_choice_of_the_configuration_has_words():
    assert (tuple(names.SITES), tuple(names.POSITIONS)) == (config.SITES, config.POSITIONS)
    assert {name for tests in CLAIMS.values() for name in tests} == set(config.ALL_EXPERIMENTS)


def test_main_figures_have_the_papers_layout(charts):
    for name in ("answer_accuracy", "idk_rate", "delta_p"):
        chart = charts[name]
        assert [panel.title for panel in chart.panels] == ["small", "large"]
        assert [len(panel.series) for panel in chart.panels] == [8, 8]
        assert [entry.label for entry in chart.legend[:2]] == ["Q-Anchored (PopQA)", "A-Anchored (PopQA)"]
        assert [bool(entry.dash) for entry in chart.legend] == [False, True] * 4
        assert len({entry.colour for entry in chart.legend}) == 4


def test_every_figure_is_drawn_and_every_point_is_in_one(whole, charts):
    assert set(charts) == {spec.name for spec in FIGURES}
    panels = [panel for chart in charts.values() for panel in chart.panels]
    drawn = {value for panel in panels for line in panel.series for value in line.value}
    assert drawn == set(pl.read_csv(whole / "curves.csv")["value"])


def test_a_line_holds_its_own_rows(whole, charts):
    rows = pl.read_csv(whole / "curves.csv").filter(
        model="org/large", data="nq", metric="delta_p", group="a_anchored", stratum="predicted_hallucinated"
    )
    panel = charts["delta_p_by_prediction"].panels[3]
    line = panel.series[-1]
    assert (panel.title, panel.subtitle, line.label) == ("large", "Predicted hallucinated", "A-Anchored (NQ)")
    assert (line.x, line.value, line.low) == tuple(rows[name].to_list() for name in ("layer", "value", "low"))


def test_a_gap_is_no_zero_and_a_lone_point_has_a_marker(charts):
    line, marker = _figure(charts["answer_accuracy"]).axes[0].lines[:2]
    assert [value != value for value in line.get_ydata()[:4]] == [True, False, True, False]
    assert (marker.get_marker(), list(marker.get_xdata())) == ("o", [1])
    assert "fewer than 20 samples" in charts["answer_accuracy"].notes[0]
    assert charts["probe_auroc"].notes == []


def test_print_is_repeatable_and_names_stay_text(tmp_path):
    run = make_run(
        tmp_path / "run", models=("a$\\frac$<b>",), data=("Größe $x^$",), experiments=("pathways", "controls")
    )
    chosen = [charts_of(run)["reliance"]]
    files = render_figures(chosen)
    assert files == render_figures(chosen)
    assert "High reliance (Größe $x^$)" in set(ET.fromstring(files["reliance.svg"]).itertext())
    assert b"/Type3" not in files["reliance.pdf"]


def test_other_sites_get_their_own_files(tmp_path):
    charts = charts_of(make_run(tmp_path / "run", sites=("residual", "mlp")))
    first, second = charts["delta_p"], charts["delta_p_mlp_exact_answer"]
    assert (first.view, second.view) == ("residual_exact_answer", "mlp_exact_answer")
    assert first.panels[0].series[0].value != second.panels[0].series[0].value
    assert not {"idk_rate", "reliance", "probe_auroc_controls"} & set(charts)


def test_a_run_with_no_probe_is_drawn_with_the_reason(tmp_path):
    run = make_run(tmp_path / "run", failed=("popqa",))
    (run / "figures").mkdir()
    for name in ("patching.png", "mine.png"):
        (run / "figures" / name).write_text("earlier")
    before = contents(run)
    assert write_report([run], run) == run / "report.html"
    expected = {
        f"{name}.{extension}"
        for name in ("answer_accuracy", "delta_p", "probe_auroc")
        for extension in ("png", "pdf", "svg")
    }
    assert {path.name for path in (run / "figures").iterdir()} == {*expected, "mine.png"}
    assert [path.name for path, old in before.items() if contents(run).get(path) != old] == ["patching.png"]
    assert "Raise --limit" in (run / "figures" / "delta_p.svg").read_text()
    assert PROBLEM in (run / "report.html").read_text()
    assert PROBLEM in findings(run)[1]


def test_joined_runs_are_never_mixed_and_can_be_redrawn(tmp_path):
    runs = [make_run(tmp_path / day / "run", data=("=1+1",), seed=len(day)) for day in ("monday", "tuesday")]
    panels = charts_of(*runs, runs[0])["delta_p"].panels
    assert [panel.title for panel in panels] == ["tiny (monday/run)", "tiny (tuesday/run)"]
    assert [panel.series for panel in panels] == [charts_of(run)["delta_p"].panels[0].series for run in runs]
    assert panels[0].series[0].label == "Q-Anchored (=1+1)"

    out = tmp_path / "joined"
    write_report(runs, out)
    with (out / "curves.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2 * len(pl.read_csv(runs[0] / "curves.csv"))
    assert {(row["run"], row["data"]) for row in rows} == {("monday/run", "'=1+1"), ("tuesday/run", "'=1+1")}
    assert min(float(row["value"]) for row in rows if row["value"]) < 0

    write_report([make_run(tmp_path / "empty", failed=("popqa",))], out)
    assert pl.read_csv(out / "curves.csv").is_empty()
    assert not (out / "figures" / "pathway_share.png").exists()


def test_a_joined_run_without_the_site_says_so(tmp_path):
    runs = make_run(tmp_path / "a"), make_run(tmp_path / "b", sites=("attention",))
    assert "did not read the MLP output" in charts_of(*runs)["delta_p"].panels[1].why_empty


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("run.json", None, "is not a run"),
        ("run.json", "[1]", "is not a run"),
        ("run.json", '{"tool": "anchorlens", "format": 2}', "format 2"),
        ("run.json", json.dumps({"tool": "anchorlens", "format": 1, "config": {}}), "no tables yet"),
        ("curves.csv", None, "no tables yet"),
        ("curves.csv", "model,value\norg/tiny,many\n", "damaged"),
        ("scores.parquet", "PAR1", "damaged"),
    ],
)
def test_a_broken_run_is_refused(tmp_path, file, content, message):
    run = make_run(tmp_path / "run")
    (run / file).unlink() if content is None else (run / file).write_text(content)
    with pytest.raises(UserError, match=message):
        write_report([run], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_nothing_of_anyone_elses_is_overwritten(tmp_path):
    first, second = make_run(tmp_path / "first"), make_run(tmp_path / "second")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "report.html").write_text("my own")
    before = contents(tmp_path)
    for runs, out, message in [
        ([first], second, "holds a run"),
        ([first, second], first, "holds a run"),
        ([first], tmp_path / "mine", "not an anchorlens report"),
        ([first], tmp_path / "mine" / "report.html", "is a file"),
    ]:
        with pytest.raises(UserError, match=message):
            write_report(runs, out)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("flips", "phrase"),
    [
        ((90, 2), "mostly mirrors"),
        ((5, 95), "mostly mirrors"),
        ((50, 10), "partly mirrors"),
        ((40, 35), "not simply"),
    ],
)
def test_findings_say_whether_the_split_mirrors_the_prediction(tmp_path, flips, phrase):
    (sentence,) = [text for text in findings(make_run(tmp_path / "run", flips=flips)) if "The split" in text]
    assert phrase in sentence
    assert f"{flips[0]}% of the samples predicted correct flip, against {flips[1]}%" in sentence


def test_findings_quote_the_tables(tmp_path):
    run = make_run(tmp_path / "run", flips=(90, 10))
    text = " ".join(findings(run))
    # 90 of 100 flip, and 30 of 300.
    assert "for 30% of the PopQA samples" in text
    q, a = pl.read_csv(run / "curves.csv").filter(metric="answer_accuracy", stratum="all", layer=5)["value"]
    assert f"{q:.0f}% against {a:.0f}% on PopQA (layer 5)" in text


def test_every_claim_has_a_verdict_or_a_reason(tmp_path):
    results = Results([make_run(tmp_path / "run", experiments=("pathways", "controls"))])
    saliency, controls, _, _, knows, _ = claims(results, results.views[0])["tiny"]
    assert saliency.untested == ["Not tested by saliency, which was not run: add it to --experiments."]
    ((verdict,),) = controls.statistics.values()
    assert verdict.effect.split() == ["+18.0", "points", "[14.4,", "21.6]"]
    assert (list(knows.statistics), len(knows.untested)) == (["Accuracy, Q − A"], 2)


def test_tables_put_each_number_in_its_place(whole):
    results = Results([whole])
    best_layer = pathway_tables(results, results.views[0])[0].rows[0]
    assert best_layer == ("PopQA, predicted correct", [("90%", "n = 90, 60% correct"), ("10%", "n = 10")])
    tables = detector_tables(results)
    assert [table.rows[0][0] for table in tables[::2]] == [
        "logprob",
        "auto − probe",
        "logprob",
        "auto, trained on PopQA",
    ]
    assert tables[0].header == ["Method", "PopQA", "TriviaQA", "HotpotQA", "NQ"]
    assert tables[0].rows[-1][1][0][0].split() == ["0.880", "[0.860,", "0.900]"]


@quick
@given(st.lists(st.floats(-1e6, 1e6).map(lambda value: round(value, 9)), min_size=1, max_size=5))
def test_an_axis_holds_its_values_and_its_labels_differ(values):
    axis = axis_over("", values)
    assert all(axis.low < value < axis.high for value in values)
    assert len(set(axis.tick_labels)) == len(axis.ticks) >= 2


@quick
@given(st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=3).map("/".join), unique=True))
def test_short_names_stay_distinct(paths):
    short = names.short_names(paths)
    assert len(set(short)) == len(paths)
    assert all(path.endswith(name) for path, name in zip(paths, short, strict=True))


@quick
@given(st.lists(st.sampled_from(["popqa", "PopQA", "nq", "nq_open", "NQ", "builtin", "mine"]), unique=True))
def test_data_sets_never_share_a_label_or_colour(data):
    styles = names.data_styles(data).values()
    assert len({style.label for style in styles}) == len({style.colour for style in styles}) == len(data)
