"""Proves, as a model is loaded, that a knockout in it does what it says."""

import logging
import random

import torch
from torch import Tensor

from anchorlens.edits import Block
from anchorlens.engine.hardware import is_out_of_memory
from anchorlens.engine.jobs import Job
from anchorlens.engine.requests import Request, Taps
from anchorlens.engine.runner import Harvest, Runner
from anchorlens.engine.session import Engine
from anchorlens.errors import UserError

log = logging.getLogger(__name__)

_LENGTH = 12
_BLOCKED = (2, 3, 6)
_READ = range(7, _LENGTH)


def checked_engine(runner: Runner, name: str) -> Engine:
    """The fast engine if it equals stock eager attention, else the slow one, else a refusal."""
    vocabulary = runner.model.get_input_embeddings().weight.shape[0]
    draw = random.Random(0)
    tokens = [draw.randrange(vocabulary // 10, vocabulary // 2) for _ in range(_LENGTH)]
    swapped = [token + 1 if place in _BLOCKED else token for place, token in enumerate(tokens)]
    taps = Taps(("residual", "attention", "mlp"), tuple(range(runner.anatomy.layers)))
    tolerance = 1e-3 if runner.model.dtype == torch.float32 else 0.1
    requests = [
        Request(tokens, (Block(keys=_BLOCKED),), _READ),
        Request(swapped, (Block(keys=_BLOCKED),), _READ),
        Request(tokens, (), _READ),
    ]

    def states(engine: Engine) -> list[Tensor]:
        results = engine.run(requests, taps)
        return [torch.stack([result.states[place] for place in _READ]).float() for result in results]

    def refusal(reason: str) -> UserError:
        return UserError(f"{name} ({type(runner.model).__name__}) {reason}. Choose another model.")

    slow = Engine(runner, packs=False)
    knocked, knocked_swapped, clean = states(slow)
    if _distance(knocked, knocked_swapped) > tolerance / 2:
        raise refusal("lets a masked token influence later ones, so a knockout would not hold in it")
    stream, attention, mlp = clean.unbind(1)
    added = stream[:, :-1] + attention[:, 1:] + mlp[:, 1:]
    if runner.anatomy.layers > 1 and _distance(added[:, None], stream[:, None, 1:]) > tolerance:
        raise refusal("does not simply add its attention and MLP outputs to the residual stream")

    def equal(attempt: Tensor, expected: Tensor) -> bool:
        return _distance(attempt, expected) <= tolerance

    fast = Engine(runner)
    try:
        if all(map(equal, states(fast), (knocked, knocked_swapped, clean))):
            return fast
        reason = "its results differ there"
    except Exception as error:  # Whatever an architecture does with an attention that it does not expect.
        if isinstance(error, RuntimeError) and is_out_of_memory(error):
            raise
        reason = f"{type(error).__name__}: {error}"
    try:
        keeps_positions = equal(_under_explicit_mask(runner, requests[0], taps), knocked)
    except (ValueError, RuntimeError):
        keeps_positions = False
    if not keeps_positions:
        raise refusal("has no attention interface and takes no explicit mask, so tokens cannot be blocked")
    log.warning("%s runs on the slow exact path, as the fast one does not fit it (%s).", name, reason)
    return slow


@torch.no_grad()
def _under_explicit_mask(runner: Runner, request: Request, taps: Taps) -> Tensor:
    """Some models count positions along a padding mask, which would close the gap that a block leaves."""
    visible = torch.ones(_LENGTH, _LENGTH, dtype=torch.bool).tril()
    visible[:, _BLOCKED] = False
    dtype = runner.model.dtype
    mask = torch.zeros(visible.shape, dtype=dtype).masked_fill(~visible, torch.finfo(dtype).min)
    harvest = Harvest(reads=[(Job(request), place, place) for place in _READ])
    places = list(range(_LENGTH))
    runner.forward(request.tokens, places, mask[None, None], "eager", harvest, taps, runner.anatomy.layers)
    assert harvest.states is not None
    return harvest.states.float()


def _distance(states: Tensor, expected: Tensor) -> float:
    """The worst layer's relative error in the stream. The median token's, as rounding can reroute experts."""
    error = (states - expected)[:, 0].norm(dim=-1) / expected[:, 0].norm(dim=-1).clamp(min=1e-12)
    return float(error.median(dim=0).values.max())
