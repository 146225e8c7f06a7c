"""Many logistic regressions on the same features, solved together.

Each has its own rows, labels and strength, and equals scikit-learn's StandardScaler followed by
LogisticRegression(C=strength, class_weight="balanced"). An iteration is two matrix products for all of them.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

_MOST_ITERATIONS = 500
_PRECONDITIONER_RANK = 48


@dataclass(frozen=True)
class Linear:
    """Probes on the features as they come: the standardisation is folded in."""

    weights: Tensor
    """[probes, features]"""
    bias: Tensor

    def logits(self, features: Tensor) -> Tensor:
        """[probes, rows]"""
        return torch.addmm(self.bias[:, None], self.weights, features.to(self.weights).T)

    def __getitem__(self, index: Tensor | list[int]) -> "Linear":
        return Linear(self.weights[index], self.bias[index])


class Design:
    """One matrix of features, prepared once for any number of fits."""

    def __init__(self, features: Tensor, emphasis: Tensor | None = None) -> None:
        """A feature is standardised to a spread of `emphasis`, so a larger one is penalised less."""
        self._emphasis = 1.0 if emphasis is None else emphasis
        features = features.float()
        # Only for the arithmetic: each fit standardises by its own rows.
        self._centre = features.mean(0)
        centred = features - self._centre
        squares = centred.square()
        spread = squares.mean(0).sqrt()
        varies = spread > 1e-6 * self._centre.abs()
        self._spread = spread.where(varies, 1.0)
        self._values = centred.mul_(varies / self._spread)
        self._squares = torch.square(self._values, out=squares)
        emphasised = self._values if emphasis is None else self._values * emphasis
        self._directions, self._variances = _leading_directions(emphasised)

    def fit(
        self,
        labels: Tensor,
        members: Tensor,
        strengths: Tensor,
        tolerance: float,
        start: Linear | None = None,
    ) -> Linear:
        """`labels` and weights `members`: [probes, rows]. `tolerance` is relative to the gradient at 0.

        `strengths` is [probes], or [tries, probes] to fit all the probes again for each try.
        """
        values = self._values
        member, target = members.float(), labels.float()
        count = member.sum(1, keepdim=True)
        positives = (member * target).sum(1, keepdim=True)
        class_sizes = torch.where(labels, positives, count - positives).clamp_(min=1)
        cost = member * (count / 2) / class_sizes
        mean = member @ values / count
        variance = member @ self._squares / count - mean.square()
        # A feature that is constant on a probe's own rows gets no weight.
        scale = variance.rsqrt().where(variance > 1e-5, 0.0) * self._emphasis
        problem = _Problem(target, cost, mean, scale)
        point = values.new_zeros(len(labels), values.shape[1] + 1)
        gradient = self._gradient(problem, point, torch.full_like(target, 0.5))
        # The strength only multiplies the cost and that gradient, so the tries share all the above.
        probes, strength = torch.arange(strengths.numel()) % len(labels), strengths.reshape(-1, 1)
        problem, point, gradient = problem.only(probes), point[probes], gradient[probes] * strength
        problem.cost.mul_(strength)
        mean, scale, goal = problem.mean, problem.scale, tolerance * gradient.norm(dim=1)
        logits = torch.zeros_like(problem.target)
        if start is not None:
            weights = start.weights * self._spread
            bias = start.bias + start.weights @ self._centre + (weights * mean).sum(1)
            point = torch.cat([(weights / scale).where(scale > 0, 0.0), bias[:, None]], dim=1)
            logits = self._logits(problem, point)
            gradient = self._gradient(problem, point, logits.sigmoid())
        point = self._minimise(problem, point, logits, gradient, goal)
        weights = point[:, :-1] * scale
        raw = weights / self._spread
        return Linear(raw, point[:, -1] - (weights * mean).sum(1) - raw @ self._centre)

    def _minimise(
        self, problem: "_Problem", point: Tensor, logits: Tensor, gradient: Tensor, goal: Tensor
    ) -> Tensor:
        """Preconditioned conjugate gradients. A probe leaves the batch once it has converged."""
        solved = point.clone()
        active = torch.arange(len(point), device=point.device)
        probability = logits.sigmoid()
        direction, last_gradient = torch.zeros_like(point), torch.zeros_like(point)
        last_slope = torch.ones_like(goal)
        for _ in range(_MOST_ITERATIONS):
            [going] = torch.where(gradient.norm(dim=1) > goal)
            if len(going) < len(point):
                solved[active] = point
                if not len(going):
                    return solved
                problem = problem.only(going)
                state = (
                    active,
                    goal,
                    point,
                    logits,
                    probability,
                    gradient,
                    direction,
                    last_gradient,
                    last_slope,
                )
                active, goal, point, logits, probability, gradient, direction, last_gradient, last_slope = (
                    part.index_select(0, going) for part in state
                )
            curvature = problem.cost * probability * (1 - probability)
            descent = self._precondition(gradient, curvature)
            memory = ((descent * (gradient - last_gradient)).sum(1) / last_slope).clamp_(min=0)
            direction = memory[:, None] * direction - descent
            last_gradient, last_slope = gradient, (descent * gradient).sum(1)
            change = self._logits(problem, direction)
            step = _line_search(problem, point, direction, logits, change, gradient, curvature)
            point = torch.addcmul(point, step, direction)
            probability = logits.addcmul_(step, change).sigmoid()
            gradient = self._gradient(problem, point, probability)
        solved[active] = point
        return solved

    def _logits(self, problem: "_Problem", point: Tensor) -> Tensor:
        weights = point[:, :-1] * problem.scale
        bias = point[:, -1:] - (weights * problem.mean).sum(1, keepdim=True)
        return torch.addmm(bias, weights, self._values.T)

    def _gradient(self, problem: "_Problem", point: Tensor, probability: Tensor) -> Tensor:
        error = problem.cost * (probability - problem.target)
        total = error.sum(1, keepdim=True)
        of_weights = (error @ self._values - total * problem.mean) * problem.scale + point[:, :-1]
        return torch.cat([of_weights, total], dim=1)

    def _precondition(self, gradient: Tensor, curvature: Tensor) -> Tensor:
        """States vary far more along a few directions than along the rest, which stalls plain descent."""
        total = curvature.sum(1, keepdim=True).clamp_(min=1e-6)
        leading = 1 / (1 + total * self._variances)
        rest = leading[:, -1:]
        of_weights = gradient[:, :-1]
        along = (of_weights @ self._directions) * (leading - rest)
        return torch.cat([rest * of_weights + along @ self._directions.T, gradient[:, -1:] / total], dim=1)


@dataclass(frozen=True)
class _Problem:
    target: Tensor
    cost: Tensor
    mean: Tensor
    scale: Tensor

    def only(self, chosen: Tensor) -> "_Problem":
        return _Problem(*(part.index_select(0, chosen) for part in vars(self).values()))


def _line_search(
    problem: _Problem,
    point: Tensor,
    direction: Tensor,
    logits: Tensor,
    change: Tensor,
    gradient: Tensor,
    curvature: Tensor,
) -> Tensor:
    """A Newton step along the direction, corrected by the slope where it lands. No matrix product."""
    length = direction[:, :-1].square().sum(1, keepdim=True)
    slope = (gradient * direction).sum(1, keepdim=True)
    step = -slope / (length + (curvature * change.square()).sum(1, keepdim=True)).clamp_(min=1e-30)
    error = problem.cost * (torch.addcmul(logits, step, change).sigmoid_() - problem.target)
    penalty = (point[:, :-1] * direction[:, :-1]).sum(1, keepdim=True) + step * length
    landed = (error * change).sum(1, keepdim=True) + penalty
    return step * (slope / (slope - landed)).nan_to_num_(1.0).clamp_(0.1, 2.0)


def _leading_directions(values: Tensor) -> tuple[Tensor, Tensor]:
    """Roughly the first principal axes, and the variance along each, largest first."""
    rank = min(_PRECONDITIONER_RANK, *values.shape)
    basis = values[:: len(values) // rank][:rank].T
    # Each step adds the identity: with features of low rank, LAPACK otherwise underflows into NaNs.
    identity = torch.eye(values.shape[1], rank)
    for _ in range(2):
        basis = torch.linalg.qr(values.T @ (values @ basis) + identity).Q
    projected = values @ basis
    variances, rotation = torch.linalg.eigh(projected.T @ projected / len(values) + identity[:rank])
    return basis @ rotation.flip(1), (variances.flip(0) - 1).clamp_(min=0)
