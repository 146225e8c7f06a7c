"""How things are named and coloured for the reader."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

# Okabe and Ito's and Paul Tol's colours, which readers with colour blindness can tell apart.
BLUE, VERMILION, GREEN, PINK, ORANGE = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"
INDIGO, WINE, SKY, OLIVE, GREY = "#332288", "#882255", "#56B4E9", "#999933", "#666666"
PALETTE = (WINE, OLIVE, SKY, ORANGE, GREY, BLUE, VERMILION, GREEN, PINK, INDIGO)

_KNOWN_DATA = {
    "popqa": ("PopQA", BLUE),
    "triviaqa": ("TriviaQA", VERMILION),
    "hotpotqa": ("HotpotQA", GREEN),
    "nq": ("NQ", PINK),
    "nq_open": ("NQ", PINK),
    "builtin": ("Built-in", INDIGO),
}
SITES = {"mlp": "MLP output", "attention": "attention output", "residual": "residual stream"}
POSITIONS = {
    "exact_answer": "last token of the exact answer",
    "before_answer": "token before the exact answer",
    "last_token": "last token of the response",
}
PATHWAYS = {"q_anchored": "Q-Anchored", "a_anchored": "A-Anchored"}
PREDICTIONS = {"predicted_correct": "Predicted correct", "predicted_hallucinated": "Predicted hallucinated"}


class View(NamedTuple):
    """Where a probe reads the model's state."""

    site: str
    position: str

    @property
    def key(self) -> str:
        return f"{self.site}_{self.position}"

    @property
    def words(self) -> str:
        return f"{SITES[self.site]} at the {POSITIONS[self.position]}"


class DataStyle(NamedTuple):
    label: str
    colour: str


def data_styles(names: Iterable[str]) -> dict[str, DataStyle]:
    """A label and a colour for each data set. No two share a label."""
    distinct = list(dict.fromkeys(names))
    styles: dict[str, DataStyle] = {}
    for name in distinct:
        if name in _KNOWN_DATA:
            style = DataStyle(*_KNOWN_DATA[name])
            if style not in styles.values() and style.label not in distinct:
                styles[name] = style
    taken = {style.colour for style in styles.values()}
    free = [colour for colour in PALETTE if colour not in taken]
    for index, name in enumerate([name for name in distinct if name not in styles]):
        styles[name] = DataStyle(name, free[index % len(free)])
    return styles


def short_names(paths: Sequence[str]) -> list[str]:
    """The last part of each path, with as many parts before it as tell it from the others."""
    split = [path.replace("\\", "/").rstrip("/").split("/") for path in paths]

    def shortest(parts: list[str]) -> str:
        others = [other for other in split if other != parts]
        kept = 1
        while any(other[-kept:] == parts[-kept:] for other in others):
            kept += 1
        return "/".join(parts[-kept:])

    return [shortest(parts) for parts in split]


def listed(items: Iterable[str]) -> str:
    """`a, b and c`."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last
