"""Golds that stand in the question: telling an answer from an echo."""

from anchorlens.text.comparison import Comparison, is_copula
from anchorlens.text.function_words import ARTICLES
from anchorlens.text.normalising import Words, keys
from anchorlens.text.phrases import find_phrase
from anchorlens.text.stance import first_sentence


def is_in_question(comparison: Comparison, gold: Words) -> bool:
    return any(find_phrase(gold, comparison.question)) if gold[0].unspaced else keys(gold) <= comparison.asked


def picks_from_question(comparison: Comparison, gold: Words, places: list[range]) -> bool:
    """For a gold that the question contains: whether the response does more than repeat it."""
    options = _options(comparison.question)
    if options & keys(gold):
        return _chooses(comparison, places, options - keys(gold))
    # "The capital of Monaco is Monaco" names it once more than the question, or as its conclusion.
    sentence = first_sentence(comparison.response)
    echoes = sum(word.key == gold[-1].key for word in comparison.question)
    repeated = sum(word.key == gold[-1].key for word in sentence) > echoes
    return any(
        comparison.stands_alone(gold, place)
        for place in places
        if place.stop <= len(sentence)
        and (repeated or (place.stop == len(sentence) and _follows_copula(comparison, place.start)))
    )


def _options(question: Words) -> set[str]:
    """The words by which a question's alternatives can be told: those at the joints of its list."""
    links = ("or", "and") if any(word.pause == "," for word in question) else ("or",)
    options: set[str] = set()
    for index, link in enumerate(question):
        if link.key in links:
            after = [word for word in question[index + 1 : index + 4] if not word.minor]
            options |= keys((*question[index - 1 : index], *after[:1], *(w for w in after[1:2] if w.capital)))
    listed = tuple(word for word in question if word.pause and word.capital)
    return options | keys(listed) if options else options


def _chooses(comparison: Comparison, places: list[range], rivals: set[str]) -> bool:
    """The choice is the first option to be named outside a pair such as "A or B"."""
    start = 0
    for index, word in enumerate(comparison.response):
        if word.key in ("or", "and") and any(index in (p.stop, p.start - 1) for p in places):
            rest = range(index + 1, len(comparison.response))
            start = next((i for i in rest if comparison.response[i].pause), len(comparison.response))
            break
    chosen = next((place for place in places if place.start >= start), None)
    return chosen is not None and not rivals & keys(comparison.response[start : chosen.start])


def _follows_copula(comparison: Comparison, index: int) -> bool:
    lead = [word for word in comparison.response[max(index - 2, 0) : index] if word.key not in ARTICLES]
    return bool(lead) and (is_copula(lead[-1]) or lead[-1].key == "是")
