"""A fitted detector's arithmetic: linear forms over evidence, and how they combine."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from anchorlens.detectors.evidence import Evidence
from anchorlens.transcript import Transcript


@dataclass(frozen=True)
class Form:
    """A weighted sum of the features under `keys`, laid end to end."""

    keys: tuple[str, ...]
    weights: Tensor
    bias: float = 0.0

    def __call__(self, evidence: Evidence) -> Tensor:
        return side_by_side(evidence, self.keys) @ self.weights + self.bias


def side_by_side(evidence: Evidence, keys: Sequence[str]) -> Tensor:
    return torch.cat([evidence[key] for key in keys], dim=-1).float()


@dataclass(frozen=True)
class Scorer:
    forms: dict[str, Form]
    """`correct` gives the log-odds of a right response; or `q_expert` and `a_expert` do, mixed by `gate`."""
    alphas: Tensor | None = None
    """For Pathway Reweighting, [2, layers]: α_Q and α_A."""
    calibration: tuple[float, float] = (1.0, 0.0)
    """The slope and intercept that turn the raw log-odds into calibrated ones."""

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for form in self.forms.values() for key in form.keys))

    def raw(self, evidence: Evidence) -> Tensor:
        if "correct" in self.forms:
            return self.forms["correct"](evidence)
        return mixture(*(self.forms[name](evidence) for name in ("gate", "q_expert", "a_expert")))

    def risk(self, raw: Tensor) -> Tensor:
        """The probability that the response is wrong."""
        slope, intercept = self.calibration
        return (-(slope * raw.double() + intercept)).sigmoid()

    def reweigh(self, transcript: Transcript, evidence: Evidence) -> Transcript:
        assert self.alphas is not None
        return reweighted(transcript, self.alphas, float(self.forms["gate"](evidence).sigmoid()))


def mixture(gate: Tensor, q_expert: Tensor, a_expert: Tensor) -> Tensor:
    """The log-odds of π·p_Q + (1 − π)·p_A."""
    share = gate.double().sigmoid()
    return torch.lerp(a_expert.double().sigmoid(), q_expert.double().sigmoid(), share).logit(1e-12).float()


def reweighted(transcript: Transcript, alphas: Tensor, share: float) -> Transcript:
    """Scale the attention from the exact answer to the exact question by 1 + π·α_Q − (1 − π)·α_A."""
    factor = 1 + share * alphas[0] - (1 - share) * alphas[1]
    return transcript.scale(
        transcript.exact_question, factor.view(-1, 1, 1, 1), readers=transcript.exact_answer
    )
