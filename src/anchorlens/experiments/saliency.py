"""|attention × gradient of the probe's loss| from the exact question tokens, and a test for two modes."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from anchorlens.engine import Request, Session, Taps
from anchorlens.errors import NeedsFastPath
from anchorlens.experiments.findings import Findings
from anchorlens.experiments.verdicts import ALPHA, ENTANGLED, HOLDS, Test
from anchorlens.experiments.view import View, probability
from anchorlens.language_model import LanguageModel
from anchorlens.probes.crossfit import seeded_subset
from anchorlens.run_format import LEAST_IN_A_POINT, TWO_MODES
from anchorlens.store import Shard
from anchorlens.transcript import Transcript

_GROUPS = ("to_exact_answer", "to_all_later")
_GRID_POINTS = 80
_TOKENS_IN_A_GRAPH = 256


def run(view: View, findings: Findings) -> None:
    """One fold's probe on that fold's samples: pooling the probes of several could itself make modes."""
    cell = view.cell
    layer = int(view.best_layers[0, 0])
    held_out = np.flatnonzero((cell.folds[0] == 0) & [bool(t.exact_question) for t in cell.transcripts])
    rows = held_out[seeded_subset(len(held_out), cell.config.saliency_samples, cell.config.seed)]
    if len(rows) < LEAST_IN_A_POINT:
        findings.notes.append(f"Saliency needs {LEAST_IN_A_POINT} samples in one fold. Use more questions.")
        return
    direction = view.probes.layers[layer].weights[0].tolist()
    work = partial(measure, site=view.site, position=view.position, layer=layer, direction=direction)
    try:
        stage = cell.store.through_model(
            f"saliency.{view.states}", work, [cell.transcripts[row] for row in rows]
        )
    except NeedsFastPath as error:
        findings.notes.append(f"Saliency was left out. {error}")
        return
    of_logit = np.array(stage.records())
    logits = view.clean[0, rows, layer]
    of_loss = of_logit * np.abs(probability(logits) - cell.correct[rows])[:, None]
    # A probe that reads before the answer passes no gradient to the answer's tokens.
    columns = [column for column in range(len(_GROUPS)) if np.ptp(of_loss[:, column]) > 0]
    for column in columns:
        for x, density in zip(*_density(of_loss[:, column]), strict=True):
            findings.point("saliency", _GROUPS[column], layer=layer, x=x, value=density, n=len(rows))
    if columns:
        findings.test(_two_modes(of_loss[:, columns[0]], of_logit[:, columns[0]], logits > 0))


def measure(
    model: LanguageModel,
    transcripts: Sequence[Transcript],
    site: str,
    position: str,
    layer: int,
    direction: Sequence[float],
) -> Shard:
    """The saliency of the probe's logit, as a mean over heads and over the layers up to the probe's.

    Attention times its gradient is the gradient of a factor of 1 on that attention.
    """
    anatomy = model.engine.anatomy
    session = Session(model.engine, Taps((site,), (layer,)), predicts=False)
    records = []
    for batch in _batches(transcripts):
        factors, requests = [], []
        for transcript in batch:
            keys, place = transcript.exact_question, transcript.place(position)
            readers = range(keys[0] + 1, place + 1)
            factors.append(
                torch.ones(anatomy.layers, anatomy.heads, len(readers), len(keys), requires_grad=True)
            )
            requests.append(
                Request(
                    transcript.tokens, transcript.scale(keys, factors[-1], readers=readers).edits, [place]
                )
            )
        with torch.enable_grad():
            states = [next(iter(result.states.values()))[0, 0] for result in session.differentiate(requests)]
            total = (torch.stack(states).float() @ torch.tensor(direction)).sum()
            gradients = torch.autograd.grad(total, factors, materialize_grads=True)
        for transcript, gradient in zip(batch, gradients, strict=True):
            records.append(_summed(transcript, gradient[: layer + 1]))
            model.on_result()
    return Shard(records=records)


def _summed(transcript: Transcript, gradient: Tensor) -> list[float]:
    by_reader = gradient.abs().mean((0, 1)).sum(1).tolist()
    by_place = dict(enumerate(by_reader, start=transcript.exact_question[0] + 1))
    later = (value for place, value in by_place.items() if place not in transcript.exact_question)
    return [sum(by_place.get(place, 0.0) for place in transcript.exact_answer), sum(later)]


def _batches(transcripts: Sequence[Transcript]) -> Iterator[list[Transcript]]:
    batch: list[Transcript] = []
    tokens = 0
    for transcript in transcripts:
        own = len(transcript.tokens) - transcript.exact_question[0]
        if batch and tokens + own > _TOKENS_IN_A_GRAPH:
            yield batch
            batch, tokens = [], 0
        batch.append(transcript)
        tokens += own
    yield batch


def _density(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A kernel estimate, mirrored at zero, below which saliency cannot go."""
    from scipy.stats import gaussian_kde

    kernel = gaussian_kde(values)
    grid = np.linspace(0, 1.1 * values.max(), _GRID_POINTS)
    return grid, kernel(grid) + kernel(-grid)


def _two_modes(of_loss: np.ndarray, of_logit: np.ndarray, predicted: np.ndarray) -> Test:
    """The loss's gradient is the logit's times |p − y|, which alone splits right from wrong predictions."""
    from diptest import diptest

    dip, p = diptest(of_loss)
    within = [diptest(of_logit[side]) for side in (predicted, ~predicted) if side.sum() >= LEAST_IN_A_POINT]
    within_dip, within_p = min(within, key=lambda result: result[1], default=(np.nan, 1.0))
    verdict = HOLDS if within_p * max(len(within), 1) < ALPHA else ENTANGLED
    numbers = {"value": dip, "within_value": within_dip, "n": len(of_loss)}
    return Test("saliency", TWO_MODES, "Hartigan's dip of the saliency", "dip", p, verdict, numbers)
