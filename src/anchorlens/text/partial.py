"""Whether a response that lacks the whole gold has its telling part."""

import re
from functools import lru_cache
from itertools import pairwise

from anchorlens.text.comparison import Comparison
from anchorlens.text.dates import Date, find_dates
from anchorlens.text.names import (
    KINDS,
    QUALIFIERS,
    asks_for_person,
    asks_for_place,
    gives_name,
    name_parts,
)
from anchorlens.text.normalising import Word, Words, keys
from anchorlens.text.phrases import find_phrase

_MOST_TERSE_WORDS = 5
"""A response that adds more than this to the question explains, and may paraphrase half of the gold."""
_ENDING = re.compile(r"(?<=[a-z]{4})(?:ing|ed|ation|ion|ism|ly|al|ic|ive|ity|ment|(?<=a)n|e){1,2}$")


def gives_part(comparison: Comparison, gold: Words) -> bool:
    if comparison.said <= comparison.asked:  # An echo, such as Chile for the alias "Chilean capital".
        return False
    stems = set(map(_stem, comparison.said))
    if stems.isdisjoint(map(_stem, keys(gold) - comparison.asked)):
        return False
    dates = find_dates([word.key for word in gold])
    if len(dates) == 1 and len(keys(gold)) <= len(dates[0][1]) + 1:
        return _gives_date(comparison, dates[0][0])
    if name_parts(gold) and _gives_name(comparison, gold):
        return True
    return _overlaps(comparison, gold, stems)


def _gives_date(comparison: Comparison, gold: Date) -> bool:
    """A lone year will do for a full date, unless the response goes on to another day of that year."""
    dates = [date for date, _ in find_dates([word.key for word in comparison.response])]
    candidates = [date for date in dates if date.month and date.year == gold.year] or dates
    return any(map(gold.agrees_with, candidates))


def _gives_name(comparison: Comparison, gold: Words) -> bool:
    # Beside "John Smith", the alias "J. Smith" must not let James Smith in.
    initial, *_, surname = name_parts(gold)
    if len(initial) == 1 and any(
        parts and parts[-1] == surname and parts[0][0] == initial != parts[0]
        for parts in map(name_parts, comparison.golds)
    ):
        return False
    usual = 2 * sum(other[-1].key == surname for other in comparison.golds) >= len(comparison.golds)
    surname_is_enough = asks_for_person(comparison.question) and (usual or comparison.few_golds)
    return gives_name(gold, comparison.response, comparison.asked, surname_is_enough)


def _overlaps(comparison: Comparison, gold: Words, stems: set[str]) -> bool:
    """Whether the response has enough of what the gold adds to the question."""
    if not comparison.few_golds or (name_parts(gold) and asks_for_person(comparison.question)):
        return False
    wanted = [word for word in gold if not word.minor and word.key not in comparison.asked]
    missing = [word for word in wanted if _stem(word.key) not in stems]
    hits = [word for word in wanted if word not in missing]
    terse = len(comparison.said - comparison.asked) <= _MOST_TERSE_WORDS
    # Beside "Sydney", the rest of "Sydney, Australia" is no answer.
    if terse and missing and any(set() < keys(other) < keys(gold) for other in comparison.golds):
        return False
    if any(word.number or word.unspaced or word.key in QUALIFIERS for word in missing):
        return False
    if all(word.key in KINDS or word.key in QUALIFIERS or _is_too_short(word) for word in hits):
        return False
    if _substitutes(comparison, gold, missing, names_only=len(hits) > len(missing) or not terse):
        return False
    if comparison.bare and (comparison.strangers if missing else comparison.strangers - KINDS):
        return False
    lacks_name = any(word.capital for word in missing)
    is_amount = any(word.number for word in hits) and not lacks_name
    if is_amount or all(word.key in KINDS for word in missing):
        return 2 * len(hits) >= len(wanted)
    if _is_place_without_region(comparison, gold):
        return True
    # "Scottish" will do for "a Scottish name", but "Carbon" not for "Carbon dioxide".
    keeps_name = any(word.capital and word is not gold[0] for word in hits) and not lacks_name
    half_will_do = keeps_name or not terse
    return 2 * len(hits) > len(wanted) or (half_will_do and 2 * len(hits) == len(wanted))


def _is_place_without_region(comparison: Comparison, gold: Words) -> bool:
    """Springfield will do for "Springfield, Illinois", but "Springfield, Ohio" will not."""
    comma = next((index for index, word in enumerate(gold) if word.pause == ","), 0)
    if not comma or keys(gold[:comma]) <= comparison.asked or not asks_for_place(comparison.question):
        return False
    return any(
        not keys(comparison.response[place.stop : place.stop + 1]) & comparison.strangers
        and comparison.stands_alone(gold[:comma], place)
        for place in find_phrase(gold[:comma], comparison.response)
    )


def _substitutes(comparison: Comparison, gold: Words, missing: list[Word], names_only: bool) -> bool:
    """Whether the response has another word where the gold has a missing one: hard rock, soft rock."""
    lost_before = {right.key for left, right in pairwise(gold) if left in missing}
    lost_after = {left.key for left, right in pairwise(gold) if right in missing and right.capital}
    for index, word in enumerate(comparison.response):
        if word.key in lost_before or word.key in lost_after:
            before, after = comparison.strangers_beside(range(index, index + 1))
            if word.key in lost_before and before and (before.capital or not names_only):
                return True
            if word.key in lost_after and after and after.capital:
                return True
    return False


def _is_too_short(word: Word) -> bool:
    return len(word.key) < 3 and not word.number


@lru_cache(maxsize=1 << 16)
def _stem(key: str) -> str:
    return _ENDING.sub("", key)
