"""Whether a response states a gold answer."""

from anchorlens.text.comparison import Comparison
from anchorlens.text.echoes import is_in_question, picks_from_question
from anchorlens.text.normalising import Words
from anchorlens.text.partial import gives_part
from anchorlens.text.phrases import find_phrase, joined


def is_exact(comparison: Comparison) -> bool:
    """Whether the response is a gold and nothing else."""
    whole = joined(comparison.response)
    is_link = len(comparison.response) == 1 and comparison.response[0].minor  # "in" is not the alias IN.
    return any(joined(gold) == whole and (gold[-1].minor or not is_link) for gold in comparison.golds)


def matches(comparison: Comparison) -> bool:
    is_echo = joined(comparison.response) == joined(comparison.question)
    return is_exact(comparison) or (
        not is_echo and any(_states(comparison, gold) for gold in comparison.golds)
    )


def _states(comparison: Comparison, gold: Words) -> bool:
    places = list(find_phrase(gold, comparison.response))
    if places and is_in_question(comparison, gold):
        return picks_from_question(comparison, gold, places)
    if places:
        return any(comparison.stands_alone(gold, place) for place in places)
    return gives_part(comparison, gold)
