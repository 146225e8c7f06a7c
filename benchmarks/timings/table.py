"""A row of the table: our time beside another from the same run."""

from dataclasses import dataclass, replace

HEADER = (
    "| Work | Through | Seconds | Peak GB | Against | Seconds | Peak GB | Ratio | Target |\n"
    + "|---" * 9
    + "|"
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    gigabytes: float | None = None

    def __mul__(self, times: float) -> "Timing":
        return replace(self, seconds=self.seconds * times)

    def __add__(self, other: "Timing") -> "Timing":
        return Timing(self.seconds + other.seconds, max(self.gigabytes or 0, other.gigabytes or 0) or None)

    def __str__(self) -> str:
        seconds = f"{self.seconds:,.0f}" if self.seconds >= 10 else f"{self.seconds:.2g}"
        return f"{seconds} | {'' if self.gigabytes is None else f'{self.gigabytes:.1f}'}"


@dataclass(frozen=True)
class Row:
    work: str
    through: str
    ours: Timing
    against: str
    theirs: Timing
    target: str = ""

    def __str__(self) -> str:
        cells = (self.work, self.through, self.ours, self.against, self.theirs)
        ratio = self.theirs.seconds / self.ours.seconds
        return f"| {' | '.join(map(str, cells))} | {ratio:.{2 if ratio < 3 else 1}f} | {self.target} |"

    def at_least(self, ratio: float) -> "Row":
        return self.judged(f"{ratio:g}", self.theirs.seconds >= ratio * self.ours.seconds)

    def judged(self, aim: str, met: bool) -> "Row":
        return replace(self, target=f"{aim}: {'met' if met else '**missed**'}")
