"""Pathway Reweighting: a probe reads the state with the answer's attention to the question rescaled."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from anchorlens.detectors import evidence as ev
from anchorlens.detectors.examples import Examples
from anchorlens.detectors.scorers import Form, Scorer, reweighted, side_by_side
from anchorlens.detectors.training import Training
from anchorlens.engine import Request, Session
from anchorlens.language_model import LanguageModel
from anchorlens.transcript import Transcript

EPOCHS = 3
_BATCH = 32
_ALPHA_RATE, _PROBE_RATE = 0.02, 3e-4

Lesson = tuple[Transcript, float, bool]
"""A response, its π, and whether it is right."""


def most_training_rows(device: str) -> int:
    return 500 if device == "cpu" else 5000


def fit(training: Training, *, constant_gate: bool = False, epochs: int = EPOCHS) -> tuple[Scorer, Tensor]:
    examples, probe = training.examples, training.best_probe()
    q_anchored, gate = training.gate(probe)
    if constant_gate:
        gate = training.constant(probe).calibrated(q_anchored)
    shares = gate.held_out.sigmoid().tolist()
    lessons = [(row.transcript, share, row.correct) for row, share in zip(examples.rows, shares, strict=True)]
    clean = side_by_side(examples.evidence, probe.form.keys)
    learn = partial(_learn, probe=probe.form, centre=clean.mean(0), spread=clean.std(0), epochs=epochs)
    [alphas] = examples.through_model(learn, [lessons])
    key = probe.form.keys[0].replace(ev.ANSWER, ev.REWEIGHTED)
    # With the α settled, the probe's own problem is convex, so it is solved exactly.
    final = training.fit([key], features=_states(examples, key, alphas, shares))
    return Scorer({"gate": gate.form, "correct": final.form}, alphas), final.held_out


def with_reweighted_states(scorer: Scorer, examples: Examples) -> ev.Evidence:
    """The examples' evidence, and the state that only this scorer's own pass gives."""
    if scorer.alphas is None:
        return examples.evidence
    [own_key], shares = scorer.forms["correct"].keys, scorer.forms["gate"](examples.evidence).sigmoid()
    states = _states(examples, own_key, scorer.alphas, shares.tolist())
    return ev.LazyEvidence(lambda key: states if key == own_key else examples.evidence[key])


def _states(examples: Examples, key: str, alphas: Tensor, shares: Sequence[float]) -> Tensor:
    edited = [
        reweighted(row.transcript, alphas, share) for row, share in zip(examples.rows, shares, strict=True)
    ]
    return torch.stack(examples.through_model(partial(_read, key=key), edited)).float()


def _read(model: LanguageModel, transcripts: Sequence[Transcript], key: str) -> list[Tensor]:
    results = dict(model.read(transcripts, ev.taps_for([key]), [ev.ANSWER]))
    return [results[n].states[transcript.place(ev.ANSWER)][0, 0] for n, transcript in enumerate(transcripts)]


def _learn(
    model: LanguageModel,
    courses: Sequence[list[Lesson]],
    probe: Form,
    centre: Tensor,
    spread: Tensor,
    epochs: int,
) -> list[Tensor]:
    """Train the α together with the probe, starting from the clean probe and α = 0. The model is frozen."""
    [lessons] = courses
    # Only the answer's tokens are edited, so each question is computed once and kept for all epochs.
    session = Session(
        model.engine, ev.taps_for(probe.keys), predicts=False, spare=sum(len(t.tokens) for t, _, _ in lessons)
    )
    spread = spread.clamp(min=1e-6)
    alphas = torch.zeros(2, model.identity.layers, requires_grad=True)
    weights = (probe.weights * spread).requires_grad_()
    bias = (probe.bias + probe.weights @ centre).requires_grad_()
    optimiser = torch.optim.Adam([weights, bias], _PROBE_RATE)
    optimiser.add_param_group({"params": [alphas], "lr": _ALPHA_RATE})
    labels = torch.tensor([correct for _, _, correct in lessons], dtype=torch.float32)
    costs = torch.where(labels > 0, 1 / labels.mean(), 1 / (1 - labels.mean())) / 2
    order = torch.Generator().manual_seed(0)
    for _ in range(epochs):
        for batch in torch.randperm(len(lessons), generator=order).split(_BATCH):
            with torch.enable_grad():
                edited = [reweighted(lessons[n][0], alphas, lessons[n][1]) for n in batch]
                results = session.differentiate(
                    [Request(t.tokens, t.edits, [t.place(ev.ANSWER)]) for t in edited]
                )
                states = torch.stack([next(iter(result.states.values()))[0, 0] for result in results]).float()
                logits = (states - centre) / spread @ weights + bias
                loss = binary_cross_entropy_with_logits(logits, labels[batch], costs[batch])
                optimiser.zero_grad()
                loss.backward(inputs=[alphas, weights, bias])
            optimiser.step()
    return [alphas.detach()]
