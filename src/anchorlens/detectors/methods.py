"""Every method behind one interface: the evidence that it trains on, and how it fits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from anchorlens.config import SITES
from anchorlens.detectors import evidence as ev
from anchorlens.detectors import joint, mixture, reweighting
from anchorlens.detectors.calibration import fit_calibration
from anchorlens.detectors.scorers import Form, Scorer
from anchorlens.detectors.training import Training
from anchorlens.probes.crossfit import STRENGTHS


@dataclass(frozen=True)
class Method:
    keys: Callable[[int], list[str]]
    """From the model's number of layers."""
    fit_raw: Callable[[Training], tuple[Scorer, Tensor]]
    """Gives the scorer, and each training row's held-out log-odds."""
    trains_through_model: bool = False

    def fit(self, training: Training) -> Scorer:
        scorer, held_out = self.fit_raw(training)
        return replace(scorer, calibration=fit_calibration(held_out.numpy(), training.correct.numpy()))


def pathway_keys(layers: int, sites: Sequence[str] = SITES[:1]) -> list[str]:
    return ev.state_keys([ev.ANSWER, ev.KNOCKED], range(layers), sites)


def _number(key: str, column: int, sign: int = 1) -> Method:
    def fit(training: Training) -> tuple[Scorer, Tensor]:
        numbers = training.examples.evidence[key]
        form = Form((key,), sign * torch.eye(numbers.shape[1])[column])
        return Scorer({"correct": form}), sign * numbers[:, column]

    return Method(lambda _: [key], fit)


def _probe(sites: Sequence[str], strengths: Sequence[float]) -> Method:
    def fit(training: Training) -> tuple[Scorer, Tensor]:
        best = training.best_probe(sites, strengths)
        return Scorer({"correct": best.form}), best.held_out

    return Method(lambda layers: ev.state_keys([ev.ANSWER], range(layers), sites), fit)


def _joint(*readings: ev.Reading) -> Method:
    return Method(partial(joint.keys, readings), partial(joint.fit, readings=readings))


_BOTH_PATHWAYS = partial(pathway_keys, sites=SITES)

METHODS = {
    "auto": _joint(ev.FIRST_READING),
    "thorough": _joint(ev.FIRST_READING, ev.SECOND_READING),
    "probe": _probe(SITES, STRENGTHS),
    "probe_plain": _probe(SITES[:1], (1.0,)),
    "mop": Method(_BOTH_PATHWAYS, mixture.fit),
    "mop_random_gate": Method(_BOTH_PATHWAYS, partial(mixture.fit, random_gate=True)),
    "mop_shared_experts": Method(_BOTH_PATHWAYS, partial(mixture.fit, shared_experts=True)),
    "reweight": Method(_BOTH_PATHWAYS, reweighting.fit, trains_through_model=True),
    "reweight_constant_gate": Method(
        _BOTH_PATHWAYS, partial(reweighting.fit, constant_gate=True), trains_through_model=True
    ),
    "logprob": _number(ev.TOKENS, ev.LOGPROB_SUM),
    "logprob_mean": _number(ev.TOKENS, ev.LOGPROB_MEAN),
    "logprob_min": _number(ev.TOKENS, ev.LOGPROB_MIN),
    "entropy": _number(ev.TOKENS, ev.ENTROPY_MEAN, sign=-1),
    "p_true": _number(ev.P_TRUE, 0),
}
