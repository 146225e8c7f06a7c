"""Training, saving, calibrating and using detectors."""

import json
import shutil
from dataclasses import replace

import numpy as np
import planted
import polars as pl
import pytest
import tiny
import torch
import twin
from conftest import coin, judged_rows, question_rows
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import anchorlens
from anchorlens import config
from anchorlens.cli import main
from anchorlens.detectors import evidence as ev
from anchorlens.detectors import reweighting
from anchorlens.detectors.calibration import calibration_error, choose_threshold, fit_calibration
from anchorlens.detectors.methods import METHODS
from anchorlens.detectors.observer import Observer
from anchorlens.detectors.training import Training
from anchorlens.detectors.validation import risks
from anchorlens.edits import Scale
from anchorlens.engine import Session
from anchorlens.engine.conductor import Conductor
from anchorlens.errors import UserError
from anchorlens.language_model import LanguageModel
from anchorlens.pipeline.detectors import Gatherer
from anchorlens.pipeline.workers import LocalWorker
from anchorlens.records import Question

QUESTIONS = [row["question"] for row in question_rows(12)] + ["Why " + "so very " * 30 + "long?"]


@pytest.fixture(scope="module")
def pair():
    return tiny.build("llama", vocab_size=len(tiny.tokenizer())), tiny.tokenizer()


@pytest.fixture(scope="module")
def detector(detector_folder):
    return anchorlens.Detector.load(detector_folder)


def column(assessments, name="p_hallucinated"):
    return [getattr(assessment, name) for assessment in assessments]


def test_the_command_line_names_every_method():
    assert tuple(METHODS) == config.METHODS


@pytest.mark.parametrize("method", METHODS)
def test_score_gives_what_ask_gave_in_any_batch_and_after_loading(pair, tmp_path, method):
    options = {"method": method, "grader": coin, "max_new_tokens": 6, "shots": 0}
    trained = anchorlens.train(pair, question_rows(110), out=tmp_path, **options)
    asked = trained.ask(QUESTIONS)
    loaded = anchorlens.Detector.load(tmp_path, *pair)
    scored = loaded.score(QUESTIONS[::-1], column(asked, "response")[::-1])[::-1]
    for name in ("p_hallucinated", "p_question_anchored"):
        np.testing.assert_allclose(column(scored, name), column(asked, name), atol=1e-4)
    assert loaded.ask(QUESTIONS[0]).p_hallucinated == pytest.approx(asked[0].p_hallucinated, abs=1e-4)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}


def test_the_generating_pass_gives_the_evidence_that_the_twin_gives():
    (stock, tokenizer), _, _ = planted.two_pathways(40)
    for weight in stock.parameters():
        torch.nn.init.normal_(weight, std=0.3, generator=torch.Generator().manual_seed(weight.numel()))
    model = LanguageModel((stock, tokenizer), config.ModelOptions())
    keys = [*ev.state_keys([ev.ANSWER, ev.KNOCKED], [1], ["mlp"]), ev.TOKENS]
    observer = Observer(model, config.PromptStyle(shots=0, max_new_tokens=3), keys)
    routine = observer.observe(Question("tell me about s3", exact_question=("s3",)))
    before = model.engine.tokens_computed
    [(_, seen)] = Conductor(Session(model.engine, observer.taps)).run([routine])
    tokens, place = list(seen.transcript.tokens), seen.transcript.place(ev.ANSWER)
    [blocked] = seen.transcript.exact_question
    assert model.engine.tokens_computed - before == len(tokens) + place - blocked
    states, logits = twin.run(stock, tokens)
    logprob = sum(logits.log_softmax(-1)[n - 1, tokens[n]] for n in seen.transcript.response_places)
    expected = [states[place, 0, 1], twin.knocked_out(stock, tokens, [blocked])[place, 0, 1], logprob]
    found = [seen.evidence[keys[0]], seen.evidence[keys[1]], seen.evidence[ev.TOKENS][ev.LOGPROB_SUM]]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.fixture(scope="module")
def training(pair, tmp_path_factory):
    model = LanguageModel(pair, config.ModelOptions())
    keys = METHODS["reweight"].keys(3)
    gatherer = Gatherer(
        LocalWorker(model), config.PromptStyle(shots=0), keys, coin, tmp_path_factory.mktemp("rows")
    )
    rows = [{name: row[name] for name in ("question", "answer", "response")} for row in judged_rows(120)]
    rows = [row | {"response": f"{row['response']} {n}"} for n, row in enumerate(rows)]
    return Training(gatherer.examples(anchorlens.data(rows)), 0)


def test_reweight_with_both_alphas_at_zero_equals_probe(training):
    untrained = replace(METHODS["reweight"], fit_raw=lambda of: reweighting.fit(of, epochs=0)).fit(training)
    assert not untrained.alphas.any()
    expected = risks(METHODS["probe"].fit(training), training.examples)
    np.testing.assert_allclose(risks(untrained, training.examples), expected, atol=1e-4)


def test_reweight_learns_its_alphas_and_equals_the_twin(training, pair):
    scorer = METHODS["reweight"].fit(training)
    [key] = scorer.forms["correct"].keys
    _, site, layer = ev.parse_key(key)
    assert scorer.alphas[:, : layer + 1].all()
    assert not scorer.alphas[:, layer + 1 :].any()
    assert all(weight.grad is None for weight in pair[0].parameters())
    sample, share = (
        training.examples.rows[0].transcript,
        scorer.forms["gate"](training.examples.evidence)[0].sigmoid(),
    )
    factors = 1 + share * scorer.alphas[0] - (1 - share) * scorer.alphas[1]
    edits = [
        Scale(keys=sample.exact_question, readers=sample.exact_answer, layers=(n,), factor=float(factor))
        for n, factor in enumerate(factors)
    ]
    expected = twin.run(pair[0], list(sample.tokens), edits)[0][
        sample.place(ev.ANSWER), twin.SITES.index(site), layer
    ]
    ours = reweighting.with_reweighted_states(scorer, training.examples)[key][0]
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)


def test_the_mixture_follows_its_formula(training):
    scorer, evidence = METHODS["mop"].fit(training), training.examples.evidence
    share, of_q, of_a = (scorer.forms[name](evidence).sigmoid() for name in ("gate", "q_expert", "a_expert"))
    torch.testing.assert_close(scorer.raw(evidence).sigmoid(), share * of_q + (1 - share) * of_a)


def test_a_detector_finds_a_planted_signal_and_its_pathways():
    model, rows, is_q = planted.two_pathways()
    trained = anchorlens.train(model, rows[:300], shots=0)
    [measured] = anchorlens.evaluate(trained, rows[300:])
    assert measured["auroc_low"] < measured["auroc"] < measured["auroc_high"]
    assert measured["auroc"] > 0.85
    assert measured["ece"] < 0.1
    anchored = np.array(column(trained.score(rows[300:]), "p_question_anchored")) > 0.5
    assert anchored.tolist() == is_q[300:]


def test_the_card_is_honest_about_labels_that_are_noise(detector):
    quality = {row["style"]: row for row in detector.card["quality"]}
    assert {"own", "sampled", "sentence"} == set(quality)
    assert quality["own"]["low"] < 0.5 + 0.05
    assert "AUROC" in str(detector)


def test_another_model_is_refused_until_it_is_calibrated_for(detector_folder, tmp_path):
    other = tiny.build("llama", seed=1, vocab_size=len(tiny.tokenizer())), tiny.tokenizer()
    with pytest.raises(UserError, match=r"differs in its weights.*calibrate"):
        anchorlens.Detector.load(detector_folder, *other)
    calibrated = anchorlens.calibrate(detector_folder, judged_rows(60), model=other, out=tmp_path)
    assert calibrated.card["calibrated_on"]["questions"] > 50
    assert 0 < anchorlens.Detector.load(tmp_path, *other).ask("Why?").p_hallucinated < 1
    with pytest.raises(UserError, match="another shape"):
        anchorlens.calibrate(
            detector_folder, judged_rows(60), model=(tiny.build("llama", hidden_size=16), other[1])
        )


def test_the_riskiest_sentence_is_named(pair):
    trained = anchorlens.train(pair, judged_rows(120), method="probe", shots=0)
    question = QUESTIONS[0]
    assert trained.score(question, "Lima").riskiest_sentence is None
    assert trained.score(question, "Lima.\nRome").riskiest_sentence == "Rome"
    assert trained.score(question, "Rome\nLima").riskiest_sentence == "Rome"


def test_a_prompt_that_the_detector_was_not_fitted_on_is_not_vouched_for(detector):
    system, user = {"role": "system", "content": "Be brief."}, {"role": "user", "content": QUESTIONS[0]}
    earlier = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    telling = {"role": "system", "content": "The capital is Lima."}
    chats = [[user], [system, user], [*earlier, user], [telling, user]]
    rows = [{"messages": turns} for turns in chats] + [{"question": QUESTIONS[0], "context": "Some text."}]
    scored = [detector.score(row, "Lima") for row in rows]
    assert column(scored, "valid") == [True, True, False, False, False]
    assert all(column(scored[2:], "flagged"))
    assert column(scored[:2]) == pytest.approx(
        [detector.score(QUESTIONS[0], "Lima").p_hallucinated] * 2, abs=1e-4
    )
    assert not detector.score(QUESTIONS[0], "I don't know.").valid
    own = [
        {
            "messages": [*earlier, user | {"content": row["question"]}],
            "response": row["response"],
            "correct": row["correct"],
        }
        for row in judged_rows(40)
    ]
    assert anchorlens.calibrate(detector, own).score(rows[2], "Lima").valid


def test_a_chat_is_answered_under_its_own_prompt(detector, pair):
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": QUESTIONS[0]}]
    prompt = pair[1].apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
    assert (
        detector.ask({"messages": turns}).response
        == pair[1].decode(twin.generate(pair[0], prompt, 6, {2})).strip()
    )


def test_training_questions_are_kept_out_of_evaluating_and_calibrating(detector):
    trained_on, new = question_rows(160), judged_rows(200)
    [mixed] = anchorlens.evaluate(detector, [row | {"response": "Lima"} for row in trained_on] + new[:40])
    assert (mixed["n"] <= 40, mixed["in_sample"]) == (True, False)
    assert anchorlens.evaluate(detector, trained_on, limit=30, grader=coin)[0]["in_sample"]
    with pytest.raises(UserError, match="other questions"):
        anchorlens.calibrate(detector, trained_on, grader=coin)


def test_thinking_that_never_ends_is_no_answer(pair):
    thinker = (
        pair[0],
        tiny.tokenizer(tiny.CHAT_TEMPLATE.replace("assistant\n{% endif", "assistant\n<think>\n{% endif")),
    )
    trained = anchorlens.train(thinker, judged_rows(100), method="probe_plain", shots=0, max_new_tokens=5)
    asked = trained.ask(QUESTIONS[0])
    assert (asked.valid, asked.span) == (False, None)
    assert trained.score(QUESTIONS[0], asked.response).p_hallucinated == pytest.approx(
        asked.p_hallucinated, abs=1e-4
    )
    with pytest.raises(UserError, match="0 responses are right and 0 wrong"):
        anchorlens.train(thinker, question_rows(80), grader=coin, max_new_tokens=5)


def test_a_passage_in_the_question_is_not_judged_closed_book(detector):
    assert not detector.score("The capital is Lima.\n\nWhat is the capital?", "Lima").valid
    assert not detector.score("Read this. " * 40 + "What is it?", "Lima").valid
    turns = [
        {"role": "system", "content": "Say so if you do not know."},
        {"role": "user", "content": "Is it?"},
    ]
    assert detector.score({"messages": turns}, "No").valid


def test_the_span_indexes_the_callers_own_text(detector):
    scored = detector.score(QUESTIONS[0], "\n\n Lima")
    assert scored.response[slice(*scored.span)] == "Lima"


def test_scoring_loses_no_column_and_generates_what_is_missing(detector):
    rows = [
        {"question": QUESTIONS[0], "response": "Lima", "note": "mine", "flagged": "theirs"},
        {"question": "Why?"},
    ]
    first, second = anchorlens.score(detector, rows)
    assert (first["note"], first["input_flagged"], first["anchorlens_note"]) == ("mine", "theirs", None)
    assert second["response"] == detector.ask("Why?").response


def test_the_commands(detector_folder, tmp_path, capsys):
    rows = [
        {"id": "007", "question": QUESTIONS[0], "response": "=1+1"},
        {"id": "2", "question": "so very " * 400, "response": "Lima"},
        {"id": "3", "question": "", "response": "Lima"},
    ]
    path = tmp_path / "rows.json"
    path.write_text(json.dumps(rows))
    main(["score", str(detector_folder), str(path)])
    scored = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert all(row.items() <= out.items() for row, out in zip(rows, scored, strict=True))
    assert [row["p_hallucinated"] is None for row in scored] == [False, True, True]
    assert "too long" in scored[1]["note"]
    main(["score", str(detector_folder), str(path), "--out", str(tmp_path / "out.csv")])
    assert pl.read_csv(tmp_path / "out.csv")["response"][0] == "'=1+1"
    main(["ask", str(detector_folder), QUESTIONS[0]])
    assert "p_hallucinated: 0." in capsys.readouterr().out
    path.write_text(json.dumps(judged_rows(40)))
    main(["evaluate", str(detector_folder), "--data", str(path), "--json"])
    measured = json.loads(capsys.readouterr().out)
    assert {"data", "n", "accuracy", "auroc", "auroc_low", "auroc_high", "ece", "auroc_logprob"} <= set(
        measured
    )
    main(
        [
            "calibrate",
            str(detector_folder),
            str(path),
            "--max-error",
            "0.01",
            "--out",
            str(tmp_path / "strict"),
        ]
    )
    assert "cannot be met" in capsys.readouterr().out


def test_a_detector_loads_by_hub_id(detector_folder, monkeypatch):
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, **_: {"owner/name": detector_folder}[name]
    )
    assert anchorlens.Detector.load("owner/name").saved.method == "auto"


def test_folders_that_are_no_whole_detector(detector_folder, workshop, tmp_path):
    with pytest.raises(UserError, match="not a detector"):
        anchorlens.train(workshop / "model", judged_rows(80), out=workshop)
    copy = shutil.copytree(detector_folder, tmp_path / "copy")
    next(copy.glob("*.safetensors")).write_bytes(b"half")
    with pytest.raises(UserError, match="damaged"):
        anchorlens.Detector.load(copy)


def test_the_detectors_experiment_and_training_from_its_run(pair, tmp_path, monkeypatch):
    rows = judged_rows(220)
    run = anchorlens.study(pair, [rows[:110], rows[110:]], experiments="detectors", shots=0, out=tmp_path)
    table = run.table("detectors")
    assert set(table["method"]) == set(METHODS) - {"reweight", "reweight_constant_gate"}
    assert set(run.table("detectors_split")["method"]) == set(METHODS)
    assert table.filter(method="auto")["auroc"].min() > 0.95
    assert run.table("detector_transfer").filter(method="auto")["auroc"].min() > 0.95
    assert (
        run.table("detector_differences").filter(method="mop_shared_experts", baseline="probe")["high"].max()
        < 1e-3
    )
    assert all(
        (tmp_path / f"figures/detector_{name}.png").exists()
        for name in ("roc", "reliability", "risk_coverage")
    )
    # The run has all the states that it needs, so its pass keeps none.
    assert anchorlens.train(pair, run, method="logprob").card["quality"][0]["n"] == 110
    monkeypatch.setattr(LocalWorker, "map", None)
    assert anchorlens.train(pair, run, method="probe_plain").card["quality"][0]["auroc"] > 0.9


@settings(max_examples=15, derandomize=True, deadline=None)
@given(slope=st.floats(0.3, 3), intercept=st.floats(-3, 3))
def test_calibration_recovers_the_true_probabilities(slope, intercept):
    draw = np.random.default_rng(0)
    raw = draw.normal(size=4000)
    correct = draw.random(4000) < expit(slope * raw + intercept)
    fitted = fit_calibration(raw, correct)
    assert np.abs(expit(fitted[0] * raw + fitted[1]) - expit(slope * raw + intercept)).mean() < 0.02


def test_calibration_error_by_hand():
    risk, wrong = np.array([0.05, 0.05, 0.95, 1.0]), np.array([False, True, True, True])
    assert calibration_error(risk, wrong) == pytest.approx((0.9 + 0.05) / 4)


def test_the_threshold_keeps_its_promise():
    draw = np.random.default_rng(0)
    thresholds = []
    for _ in range(200):
        risk = draw.random(600) ** 2
        thresholds.append(choose_threshold(risk, draw.random(600) < risk, 0.1))
    # For such risks, the true error below a threshold is a third of it.
    assert np.mean([threshold.risk / 3 > 0.1 for threshold in thresholds]) <= 0.05
    assert np.median([threshold.kept for threshold in thresholds]) >= 0.3
