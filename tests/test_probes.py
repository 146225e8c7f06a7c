"""Batched probes, folds and intervals against scikit-learn and plain arithmetic."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from anchorlens.errors import TooFewSamples
from anchorlens.experiments import verdicts
from anchorlens.probes.crossfit import TOLERANCE, crossfit
from anchorlens.probes.folds import FOLDS, assign_folds, group_questions
from anchorlens.probes.intervals import Bootstrap, Estimate, auroc
from anchorlens.probes.logistic import Design
from anchorlens.records import Question
from anchorlens.run_format import KNOWN_FACTS


def states(rows, width, seed=0):
    """Correlated and badly scaled, with a constant feature, as real states are."""
    draw = np.random.default_rng(seed)
    latent = draw.normal(size=(rows, 4))
    features = (latent @ draw.normal(size=(4, width)) + draw.normal(size=(rows, width))) * draw.lognormal(
        size=width
    )
    features[:, 0], features[:, 1] = 0.3, features[:, 1] + 500
    return features.astype(np.float32), latent[:, 0] + draw.normal(size=rows) > 0.8


def plain_probe(features, labels, strength):
    regression = LogisticRegression(C=strength, class_weight="balanced", tol=1e-9, max_iter=5000)
    return make_pipeline(StandardScaler(), regression).fit(features.astype(float), labels)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(rows=st.integers(60, 300), width=st.sampled_from([3, 40, 200]), seed=st.integers(0, 99))
def test_probes_equal_scikit_learn(rows, width, seed):
    features, labels = states(rows, width, seed)
    strengths = [0.0003, 0.01, 1.0]
    members = np.random.default_rng(seed).random((3, rows)) < 0.8
    tensor = torch.from_numpy(features)
    fitted = Design(tensor).fit(
        torch.from_numpy(labels).expand(3, -1),
        torch.from_numpy(members),
        torch.tensor(strengths),
        TOLERANCE / 100,
    )
    for ours, chosen, strength in zip(fitted.logits(tensor).sigmoid(), members, strengths, strict=True):
        expected = plain_probe(features[chosen], labels[chosen], strength).predict_proba(features)[:, 1]
        np.testing.assert_allclose(ours, expected, atol=2e-3)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(varying=st.integers(0, 9), width=st.integers(10, 120), copies=st.booleans())
def test_features_of_low_rank_give_finite_probes(varying, width, copies):
    labels = np.arange(120) % 2 == 0
    features = torch.zeros(120, width)
    features[:, :varying] = torch.from_numpy(labels)[:, None] if copies else torch.arange(120.0)[:, None] % 7
    assert crossfit(features, labels, assign_folds(np.arange(120), labels, 0)).linear.weights.isfinite().all()


def test_cross_fitted_probes_equal_scikit_learn_on_their_training_folds():
    features, labels = states(250, 60)
    folds = assign_folds(np.arange(250), labels, 0)
    fitted = crossfit(torch.from_numpy(features), labels, folds)
    for probe, ours in enumerate(fitted.linear.logits(torch.from_numpy(features)).sigmoid()):
        training = folds[probe // FOLDS] != probe % FOLDS
        plain = plain_probe(features[training], labels[training], float(fitted.strength[probe]))
        np.testing.assert_allclose(ours, plain.predict_proba(features)[:, 1], atol=5e-3)


def test_nothing_about_a_probe_depends_on_its_test_folds_labels():
    features, labels = states(250, 30)
    folds = assign_folds(np.arange(250), labels, 0)
    first, second = (
        crossfit(torch.from_numpy(features), given, folds) for given in (labels, labels ^ (folds[0] == 2))
    )
    assert first.strength[2] == second.strength[2]
    assert first.validation_auroc[2] == pytest.approx(float(second.validation_auroc[2]), abs=1e-3)
    torch.testing.assert_close(first.linear.weights[2], second.linear.weights[2], atol=1e-4, rtol=1e-2)


def test_twins_stay_on_one_side_of_every_split():
    questions = [Question(f"Who is {n}?", subject=f"S{n}") for n in range(200)]
    questions += [Question("who is 3", subject="Other"), Question("Where is it?", subject="other")]
    groups = group_questions(questions)
    assert len(set(groups)) == 200
    folds = assign_folds(groups, np.arange(202) % 3 == 0, 0)
    assert (folds[:, [200, 201]] == folds[:, [3]]).all()
    assert len({tuple(split) for split in folds}) == 3
    assert all(abs(np.bincount(split) - 202 / FOLDS).max() < 4 for split in folds)


def test_a_probe_needs_thirty_of_each_class_in_several_groups():
    with pytest.raises(TooFewSamples, match="29 responses are right"):
        assign_folds(np.arange(100), np.arange(100) < 29, 0)
    with pytest.raises(TooFewSamples, match="fewer than 5 different"):
        assign_folds(np.arange(100).clip(min=38), np.arange(100) < 40, 0)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=10, max_size=60))
def test_auroc_equals_scikit_learn_with_ties(pairs):
    scores, labels = map(np.array, zip(*pairs, *[(2, True), (3, False)] * 5, strict=True))
    expected = roc_auc_score(labels, scores)
    assert auroc(scores, labels) == pytest.approx(expected)
    assert Bootstrap(np.arange(len(labels)), 1, 0).auroc(scores, labels).value[0] == pytest.approx(expected)


def test_the_interval_of_an_area_equals_that_of_a_plain_bootstrap():
    draw = np.random.default_rng(0)
    labels = draw.random(400) < 0.3
    scores = labels + draw.normal(size=400)
    plain = [auroc(scores[rows], labels[rows]) for rows in draw.integers(400, size=(1000, 400))]
    ours = Bootstrap(np.arange(400), 3, 0).auroc(scores, labels).interval()[:, 0]
    np.testing.assert_allclose(ours, np.percentile(plain, [2.5, 97.5]), atol=0.008)


def test_an_area_within_strata_ignores_what_the_stratum_tells():
    draw = np.random.default_rng(0)
    strata = np.arange(2000) % 2
    labels, scores = draw.random(2000) < 0.1 + 0.8 * strata, strata + draw.random(2000)
    bootstrap = Bootstrap(np.arange(2000), 1, 0)
    assert bootstrap.auroc(scores, labels).value[0] > 0.85
    assert bootstrap.auroc(scores, labels, strata=strata).value[0] == pytest.approx(0.5, abs=0.05)


def test_intervals_widen_for_repeated_groups_and_for_seeds_that_disagree():
    values = np.random.default_rng(0).normal(size=100).repeat(9)

    def width(groups, of):
        return np.ptp(Bootstrap(groups, 3, 0).mean(of).interval())

    alone = width(np.arange(900), values)
    assert width(np.arange(900) // 9, values) == pytest.approx(3 * alone, rel=0.15)
    assert width(np.arange(900), values + np.array([[-1.0], [0.0], [1.0]])) > 5 * alone


def test_a_point_on_too_few_samples_is_a_gap():
    among = np.arange(100)[None, :, None] < [19, 20]
    estimate = Bootstrap(np.arange(100), 3, 0).mean(np.ones(100), among)
    np.testing.assert_equal([estimate.value, estimate.n], [[np.nan, 1], [19, 20]])


def test_holm():
    assert verdicts.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


@pytest.mark.parametrize(
    ("overall", "within", "verdict"),
    [
        ((30, 2), (25, 2), verdicts.HOLDS),
        ((30, 2), (5, 1), verdicts.EXPLAINED),
        ((30, 2), (5, 10), verdicts.ENTANGLED),
        ((30, 2), (np.nan, 1), verdicts.ENTANGLED),
        ((-30, 2), (5, 1), verdicts.REVERSED),
        ((1, 2), (25, 2), verdicts.INCONCLUSIVE),
        ((np.nan, 2), (np.nan, 2), verdicts.INCONCLUSIVE),
    ],
)
def test_each_verdict(overall, within, verdict):
    def estimate(mean, spread):
        return Estimate(
            np.array([mean]), mean + spread * np.random.default_rng(0).normal(size=(999, 1)), [50]
        )

    test = verdicts.Test.of_estimates("x", KNOWN_FACTS, "s", "points", estimate(*overall), estimate(*within))
    assert verdicts.verdict_rows([test])[0]["verdict"] == verdict
