"""From a row's list of gold answers to the forms that a response may take."""

import re
from collections.abc import Sequence

from anchorlens.text.names import name_parts
from anchorlens.text.normalising import Words, keys, read_words
from anchorlens.text.phrases import find_phrase
from anchorlens.text.stance import asks_for_several

MOST_DISTINCT_GOLDS = 10
"""A longer list is one of aliases: it has the short forms, and parts of its odd entries mean nothing."""

_GLOSS = re.compile(r"(?<=\S) \([^()]*\)$")
"""The end of "Mercury (planet)"."""


def read_golds(question: Words, answers: Sequence[str]) -> list[Words]:
    golds = [words for answer in answers if (words := read_words(_GLOSS.sub("", answer)))]
    golds = [gold for gold in golds if not _is_given_away(gold, golds[0], question)]
    if len(golds) <= MOST_DISTINCT_GOLDS and not asks_for_several(question):
        golds += [name for gold in golds for name in _people_in(gold)]
    return golds


def _is_given_away(alias: Words, main: Words, question: Words) -> bool:
    """Asked who wrote as Mark Twain, the alias "Mark Twain" is no answer."""
    place = next(find_phrase(alias, question), None)
    if place is None or keys(alias) <= keys(main) or any(word.key == "or" for word in question):
        return False
    # The US Open is in the US: taking a word out of a longer name can be an answer.
    beside = question[max(place.start - 1, 1) : place.start] + question[place.stop : place.stop + 1]
    return not any(word.capital and not word.minor and not word.pause for word in beside)


def _people_in(gold: Words) -> list[Words]:
    """The full names in "the chemist Marie Curie" or "John Lennon and Paul McCartney"."""
    runs: list[Words] = [()]
    for word in gold:
        if word.capital and not word.pause:
            runs[-1] += (word,)
        elif word.key == "and" or not runs[-1]:
            runs.append((word,) if word.capital else ())
        else:
            return []
    names = [run for run in runs if run]
    return names if all(map(name_parts, names)) and names != [gold] else []
