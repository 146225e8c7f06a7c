"""Limits and ticks, chosen once so that print and page agree."""

from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator

_LETTERS_ACROSS = 32
"""How many fit under the narrowest panel."""


@dataclass
class Axis:
    label: str
    low: float
    high: float
    ticks: list[float]
    tick_labels: list[str]


def axis_over(label: str, values: list[float], whole: bool = False) -> Axis:
    """An axis that holds all `values`. With `whole`, it ends at them and has whole-numbered ticks."""
    if not values:
        return Axis(label, 0, 1, [], [])
    low, high = min(values), max(values)
    if high - low <= 1e-9 * abs(high):
        low, high = low - 1, high + 1
    # The margin keeps a line at 0 or 100 clear of the frame.
    start, end = low - 0.025 * (high - low), high + 0.025 * (high - low)
    for bins in (7 if whole else 6, 5, 4):
        locator = MaxNLocator(nbins=bins, steps=[1, 2, 5, 10], integer=whole)
        ticks = [
            round(float(tick), 14) + 0.0 for tick in locator.tick_values(low, high) if start <= tick <= end
        ]
        labels = [f"{tick:.12g}".replace("-", "−") for tick in ticks]
        if len(" ".join(labels)) <= _LETTERS_ACROSS:
            break
    return Axis(label, start, end, ticks, labels)
