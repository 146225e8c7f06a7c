"""From logits to next tokens and token scores."""

import torch
from torch import Tensor

from anchorlens.engine.jobs import Job
from anchorlens.errors import UserError

_CPU_ROWS_AT_ONCE = 8  # Stays in the cache over the several sweeps below.


def require_finite(values: Tensor) -> None:
    if not values.isfinite().all():
        raise UserError(
            f"The model's activations overflowed ({values.dtype}). Use --dtype bfloat16 or --dtype float32."
        )


def absorb_logits(predictions: list[tuple[Job, int, int]], logits: Tensor) -> None:
    """Score the given tokens, and extend each job that is at its end and may go on."""
    peak, greedy = logits.max(-1)
    require_finite(peak)
    following = greedy.tolist()
    for row, (job, place, _) in enumerate(predictions):
        decoding = job.request.decoding
        if place + 1 < len(job.tokens):
            following[row] = job.tokens[place + 1]
        elif decoding and decoding.temperature > 0 and job.random:
            following[row] = _sample(logits[row], decoding.temperature, decoding.top_p, job.random.random())
    scored = any(job.request.score_from is not None for job, _, _ in predictions)
    scores, normalisers = _token_scores(logits, greedy, following) if scored else ([], [])
    for row, (job, place, _) in enumerate(predictions):
        request, token = job.request, following[row]
        job.next_prediction = place + 1
        given = place + 1 < len(job.tokens)
        if given or (job.may_continue and request.decoding and token not in request.decoding.end_tokens):
            if request.score_from is not None:
                job.token_scores.append(scores[row])
            if not given:
                job.extend(token)
        elif request.watch:
            job.watched = logits[row, list(request.watch)].float().cpu() - normalisers[row]


def _token_scores(
    logits: Tensor, greedy: Tensor, following: list[int]
) -> tuple[list[list[float]], list[float]]:
    rows_at_once = _CPU_ROWS_AT_ONCE if logits.is_cpu else 512
    chosen = torch.stack([torch.tensor(following, device=logits.device), greedy], dim=1)
    parts = []
    for block, indexes in zip(logits.split(rows_at_once), chosen.split(rows_at_once), strict=True):
        logprobs = block.log_softmax(-1, dtype=torch.float32)
        picked = logprobs.gather(1, indexes)
        normaliser = block.gather(1, indexes[:, 1:])[:, 0].float() - picked[:, 1]
        entropy = -logprobs.exp().mul_(logprobs).nansum(-1)
        runner_up = logprobs.scatter_(1, indexes[:, 1:], -torch.inf).amax(-1)
        parts.append(torch.stack([picked[:, 0], entropy, picked[:, 1], runner_up, normaliser], dim=1))
    table = torch.cat(parts).cpu().nan_to_num_(neginf=-1e4)
    return table[:, :4].tolist(), table[:, 4].tolist()


def _sample(logits: Tensor, temperature: float, top_p: float, uniform: float) -> int:
    """Each job brings its own random number, so a seed gives the same token in any batch."""
    shifted = logits.float() - logits.max()
    probabilities = (shifted / max(temperature, 1e-6)).softmax(-1)
    if top_p < 1:
        ordered, tokens = probabilities.sort(descending=True)
        outside = ordered.cumsum(0) - ordered >= top_p
        outside[0] = False
        probabilities[tokens[outside]] = 0
    cumulative = probabilities.cumsum(0)
    return int(torch.searchsorted(cumulative, cumulative[-1:] * (1 - uniform)))
