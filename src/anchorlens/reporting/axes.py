"""Limits and ticks, chosen once so that print and page agree."""

from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator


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
    locator = MaxNLocator(nbins=7 if whole else 6, steps=[1, 2, 5, 10], integer=whole)
    ticks = [float(f"{tick:.12g}") + 0.0 for tick in locator.tick_values(low, high)]
    # The margin keeps a line at 0 or 100 clear of the frame.
    margin = 0.025 * (high - low)
    low, high = low - margin, high + margin
    ticks = [tick for tick in ticks if low <= tick <= high]
    return Axis(label, low, high, ticks, [f"{tick:g}".replace("-", "−") for tick in ticks])
