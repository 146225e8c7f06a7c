"""Experiments on planted models, and against plain twins on a random one."""

import re
from pathlib import Path

import numpy as np
import planted
import polars as pl
import pytest
import tiny
import torch
import twin
from conftest import coin, question_rows

import anchorlens
from anchorlens.config import ModelOptions, PromptStyle
from anchorlens.engine import session
from anchorlens.experiments import controls, idk, patching, saliency, verdicts
from anchorlens.experiments.view import View
from anchorlens.language_model import LanguageModel
from anchorlens.records import Question
from anchorlens.store import Stage
from anchorlens.text.refusals import is_refusal


def verdict_by_statistic(run):
    return {
        row["statistic"].split()[0].strip(","): row["verdict"] for row in run.verdicts.iter_rows(named=True)
    }


def point(run, metric, group, stratum="all", layer=1):
    return run.curves.filter(metric=metric, group=group, stratum=stratum, layer=layer)["value"].item()


@pytest.mark.parametrize("knockout", ["before_softmax", "after_softmax"])
def test_two_planted_pathways_are_found_and_pass_the_controls(tmp_path, undrawn, knockout):
    model, rows, is_q = planted.two_pathways(800)
    run = anchorlens.study(model, rows, experiments="all", shots=0, knockout=knockout, out=tmp_path)
    assert ((run.scores["pathway"] == "q_anchored").to_numpy() == np.array(is_q)[run.scores["sample"]]).all()
    found = verdict_by_statistic(run)
    for statistic in ("Hartigan's", "Flip", "|ΔP|", "Answer", "Popularity", "Pathway"):
        assert found[statistic] == verdicts.HOLDS, statistic
    assert point(run, "flip_rate", "other_tokens") == point(run, "flip_rate", "empty_knockout") == 0
    assert point(run, "probe_auroc", "shuffled_labels") == pytest.approx(0.5, abs=0.1)
    assert point(run, "delta_p", "q_anchored") < -40
    assert point(run, "delta_p", "a_anchored") == pytest.approx(0, abs=1)


def test_a_knockout_that_only_shifts_scores_is_seen_through(tmp_path, undrawn):
    model, rows, _ = planted.shift_only()
    run = anchorlens.study(model, rows, experiments="all", shots=0, out=tmp_path)
    assert point(run, "answer_accuracy", "q_anchored") > point(run, "answer_accuracy", "a_anchored") + 20
    assert point(run, "pathway_share", "q_anchored", "predicted_hallucinated") == 0
    found = verdict_by_statistic(run)
    assert found["Answer"] == verdicts.EXPLAINED
    assert verdicts.HOLDS not in (found["Pathway"], found["Hartigan's"], found["Popularity"])


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    model = tiny.build("llama", vocab_size=len(tiny.tokenizer()))
    run = anchorlens.study(
        (model, tiny.tokenizer()),
        question_rows(160),
        experiments="all",
        sites="mlp,residual",
        positions="exact_answer,before_answer",
        max_new_tokens=5,
        shots=1,
        grader=coin,
        out=tmp_path_factory.mktemp("studied"),
    )
    return model, run


def stored(run, stage, name="residual.exact_answer"):
    return Stage(tuple(sorted(run.path.glob(f"store/*/*/{stage}/*")))).whole(name, 1).transpose(0, 1)


def twin_state(model, tokens, place, edits=()):
    return twin.run(model, list(tokens), edits)[0][place, 2]


def test_every_experiment_has_rows_and_figures_for_each_site_and_position(studied):
    _, run = studied
    metrics = {"answer_accuracy", "idk_rate", "delta_p", "probe_auroc", "popularity", "flip_rate"}
    metrics |= {"saliency", "patching", "answer_only", "awareness"}
    for _, of_view in run.curves.group_by("site", "position"):
        assert metrics <= set(of_view["metric"])
    assert run.scores.select("site", "position").n_unique() == 4
    assert all(
        (run.path / "figures" / f"{name}.{kind}").exists()
        for name in metrics
        for kind in ("png", "pdf", "svg")
    )
    assert run.curves.filter(pl.col("n") < 20, pl.col("value").is_not_null()).is_empty()


def test_curves_follow_from_the_scores_and_samples(studied):
    _, run = studied
    joined = run.scores.filter(site="mlp", position="exact_answer", layer=2, pathway="a_anchored").join(
        run.samples, on="sample"
    )
    change = (pl.col("p_knocked") - pl.col("p_clean")) * pl.when(pl.col("p_clean") > 0.5).then(1).otherwise(
        -1
    )
    by_seed = joined.group_by("seed").agg(answer_accuracy=pl.mean("correct"), delta_p=change.mean())
    for metric in ("answer_accuracy", "delta_p"):
        where = {"metric": metric, "site": "mlp", "position": "exact_answer", "layer": 2}
        value = run.curves.filter(group="a_anchored", stratum="all", **where)["value"].item()
        assert value == pytest.approx(100 * by_seed[metric].mean(), abs=1e-2)


def test_stored_states_equal_the_twin(studied):
    model, run = studied
    cell = run.cell()
    donations, subsets = patching._donations(cell), controls.equal_subsets(cell)
    for row, sample in enumerate(cell.transcripts[:4]):
        tokens, place, exact = list(sample.tokens), sample.place("exact_answer"), sample.exact_question
        without = [token for n, token in enumerate(tokens) if n not in sample.question]
        patched = sample.patch(exact, donations[row])
        assert donations[row] != sample.ids(exact)
        assert len(subsets[row][0]) == len(subsets[row][1])
        assert set(subsets[row][1]) <= set(sample.question) - set(exact)
        pairs = [
            (run.states(site="residual")[sample.sample], twin_state(model, tokens, place)),
            (
                run.states(site="residual", knocked=True)[sample.sample],
                twin.knocked_out(model, tokens, exact)[place, 2],
            ),
            (stored(run, "knockout_other")[row], twin.knocked_out(model, tokens, subsets[row][1])[place, 2]),
            (stored(run, "answer_only")[row], twin_state(model, without, place - len(sample.question))),
            (
                stored(run, "patching")[row],
                twin_state(model, patched.tokens, place - len(exact) + len(donations[row])),
            ),
        ]
        for ours, expected in pairs:
            torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)


def test_stopping_early_finds_the_same_refusals_as_generating_to_the_end(studied, monkeypatch):
    model = LanguageModel((studied[0], tiny.tokenizer()), ModelOptions())
    style = PromptStyle(max_new_tokens=24, may_decline=True)
    encoder = model.transcriber(style).encoder
    scripts = [
        "I don't know.",
        "I don't know, maybe Rome",
        "Iceland is it",
        "Sorry, I am not sure",
        "Lima in Peru",
    ]
    questions = [Question(f"Why {n}?") for n in range(len(scripts))]
    script_of = {
        model.transcriber(style).ask(question).tokens: [*encoder.encode(script).ids, 2]
        for question, script in zip(questions, scripts, strict=True)
    }
    absorb = session.absorb_logits

    def scripted(predictions, logits):
        for row, (job, _, _) in enumerate(predictions):
            logits[row, script_of[tuple(job.request.tokens)][len(job.new_tokens)]] = 1e3
        absorb(predictions, logits)

    monkeypatch.setattr(session, "absorb_logits", scripted)
    assert idk.ask_again(model, questions, style).records == [is_refusal(script) for script in scripts]
    assert [is_refusal(script) for script in scripts] == [True, False, False, True, False]


def test_saliency_equals_finite_differences():
    stock = tiny.build("llama", num_attention_heads=2, num_key_value_heads=1, num_hidden_layers=2)
    model = LanguageModel((stock, tiny.tokenizer()), ModelOptions())
    row = Question("What is the capital of Peru?", exact_question=("capital",), response="It is Lima")
    sample = model.transcriber(PromptStyle(shots=0)).transcribe(row)
    direction = torch.randn(32, generator=torch.Generator().manual_seed(0))
    ours = saliency.measure(model, [sample, sample], "mlp", "exact_answer", 1, direction.tolist()).records
    tokens, place, (key,) = list(sample.tokens), sample.place("exact_answer"), sample.exact_question

    def slope(layer, head, reader):
        def logit(step):
            factor = torch.ones(2, 2, len(tokens), len(tokens))
            factor[layer, head, reader, key] += step
            return float(twin.run(stock, tokens, factor=factor)[0][place, 0, 1] @ direction)

        return (logit(0.02) - logit(-0.02)) / 0.04

    by_reader = {
        r: np.mean([abs(slope(*cell, r)) for cell in np.ndindex(2, 2)]) for r in range(key + 1, place + 1)
    }
    expected = [sum(by_reader[reader] for reader in sample.exact_answer), sum(by_reader.values())]
    np.testing.assert_allclose(ours, [expected, expected], rtol=1e-2)


def test_saliency_keeps_no_attention_map_for_the_way_back():
    stock = tiny.build("llama", num_hidden_layers=8, max_position_embeddings=4096)
    model = LanguageModel((stock, tiny.tokenizer()), ModelOptions())
    row = Question("Peru" + " is the" * 1000, exact_question=("Peru",), response="Lima")
    sample = model.transcriber(PromptStyle(shots=0)).transcribe(row)
    saved = {}

    def count(tensor):
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        [[to_answer, _]] = saliency.measure(model, [sample], "mlp", "exact_answer", 7, [1.0] * 32).records
    one_map = 4 * len(sample.tokens) ** 2 * 4
    assert len(sample.tokens) > 2000
    assert to_answer > 0
    assert sum(saved.values()) < 2 * one_map


def test_the_lab_gives_what_the_study_gave(studied):
    model, run = studied
    lab = run.lab()
    some = lab.samples[5:9]
    knocked = lab.scores([sample.block(sample.exact_question) for sample in some])
    np.testing.assert_allclose(
        torch.logit(knocked), View(run.cell(), "mlp", "exact_answer").knocked[:, 5:9, :-1], atol=1e-3
    )
    sample = some[0]
    places = lab.places(sample, "What is")
    assert lab.text(sample, places) == "What is"
    assert places[0] == sample.question[0]
    edited = sample.patch(places, lab.encode("Who was")).scale([2], 3.0, layers=[0], heads=[1])
    expected = twin_state(model, edited.tokens, edited.place("last_token"), edited.edits)[:2]
    states = lab.states([edited], site="residual", position="last_token", layers=[0, 1])
    torch.testing.assert_close(states[0], expected, atol=1e-4, rtol=1e-4)
    logprobs = twin.run(model, list(sample.tokens))[1].log_softmax(-1)
    total = sum(logprobs[place - 1, sample.tokens[place]] for place in sample.response_places)
    torch.testing.assert_close(lab.logprobs([sample])[0], total, atol=1e-4, rtol=1e-4)


def test_the_tutorials_experiment_runs(studied, capsys):
    tutorial = Path(__file__).parents[1] / "docs" / "tutorial-research.md"
    code = re.findall(r"```python\n(.*?)```", tutorial.read_text(encoding="utf-8"), re.S)[-1]
    names = {"run": studied[1]}
    exec(code, names)
    assert len(names["flip_rates"]) == 3
    assert "layer 2" in capsys.readouterr().out
