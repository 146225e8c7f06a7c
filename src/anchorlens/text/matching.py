"""Whether a response states a gold answer, in whole or in its telling part."""

import re
from collections.abc import Sequence
from itertools import pairwise

from anchorlens.text.dates import Date, find_dates
from anchorlens.text.function_words import ARTICLES, COPULAS
from anchorlens.text.golds import MOST_DISTINCT_GOLDS
from anchorlens.text.names import (
    KINDS,
    QUALIFIERS,
    TITLES,
    asks_for_person,
    asks_for_place,
    gives_name,
    name_parts,
)
from anchorlens.text.normalising import Word, Words, keys
from anchorlens.text.phrases import find_phrase, joined
from anchorlens.text.stance import NEGATIONS, first_sentence

_MOST_BARE_WORDS = 6
_ENDING = re.compile(r"(?<=[a-z]{4})(?:ing|ed|ation|ion|ism|ly|(?<=a)n|e){1,2}$")


class Comparison:
    """One response, held against the golds of its question."""

    def __init__(self, question: Words, golds: Sequence[Words], response: Words) -> None:
        self.question, self.golds, self.response = question, golds, response
        self.asked, self.said = keys(question), keys(response)
        self.strangers = self.said - self.asked - {word.key for gold in golds for word in gold}
        self.bare = len(response) <= _MOST_BARE_WORDS and not any(map(_is_copula, response))
        self.dates = [date for date, _ in find_dates([word.key for word in response])]
        self.stems = set(map(_stem, self.said))

    def is_exact(self) -> bool:
        """Whether the response is a gold and nothing else."""
        whole = joined(self.response)
        is_link = len(self.response) == 1 and self.response[0].minor  # "in" is not the alias IN.
        return any(joined(gold) == whole and (gold[-1].minor or not is_link) for gold in self.golds)

    def matches(self) -> bool:
        is_echo = joined(self.response) == joined(self.question)
        return self.is_exact() or (not is_echo and any(map(self._states, self.golds)))

    def _states(self, gold: Words) -> bool:
        places = list(find_phrase(gold, self.response))
        if places and self._is_in_question(gold):
            return self._picks_from_question(gold, places)
        if places:
            return any(self._stands_alone(gold, place) for place in places)
        if not self.stems & set(map(_stem, keys(gold) - self.asked)):
            return False
        dates = find_dates([word.key for word in gold])
        if len(dates) == 1 and len(keys(gold)) <= len(dates[0][1]) + 1:
            return self._gives_date(dates[0][0])
        if name_parts(gold) and self._gives_name(gold):
            return True
        return self._overlaps(gold)

    def _is_in_question(self, gold: Words) -> bool:
        return any(find_phrase(gold, self.question)) if gold[0].unspaced else keys(gold) <= self.asked

    def _picks_from_question(self, gold: Words, places: list[range]) -> bool:
        """For a gold that the question contains: whether the response does more than repeat it."""
        options = {
            key
            for index, link in enumerate(self.question)
            if link.key == "or" or (link.key == "and" and any(w.pause == "," for w in self.question))
            for key in keys(self.question[max(index - 1, 0) : index + 3])
        }
        if options:
            options |= {word.key for word in self.question if word.pause and word.capital and not word.minor}
        if options & keys(gold):
            return self._chooses(places, options - keys(gold))
        # "The capital of Monaco is Monaco."
        sentence = first_sentence(self.response)
        echoes = sum(word.key == gold[-1].key for word in self.question)
        repeated = sum(word.key == gold[-1].key for word in sentence) > echoes
        return any(
            self._stands_alone(gold, place)
            for place in places
            if place.stop <= len(sentence)
            and (repeated or (place.stop == len(sentence) and self._follows_copula(place.start)))
        )

    def _chooses(self, places: list[range], rivals: set[str]) -> bool:
        """The choice is the first option to be named outside a pair such as "A or B"."""
        start = 0
        for index, word in enumerate(self.response):
            if word.key in ("or", "and") and any(index in (p.stop, p.start - 1) for p in places):
                rest = range(index + 1, len(self.response))
                start = next((i for i in rest if self.response[i].pause), len(self.response))
                break
        chosen = next((place for place in places if place.start >= start), None)
        return chosen is not None and not rivals & keys(self.response[start : chosen.start])

    def _follows_copula(self, index: int) -> bool:
        lead = [word for word in self.response[max(index - 2, 0) : index] if word.key not in ARTICLES]
        return bool(lead) and (_is_copula(lead[-1]) or lead[-1].key == "是")

    def _stands_alone(self, gold: Words, place: range) -> bool:
        """Whether these words mean the gold here, and are not denied or part of another name."""
        first, last = self.response[place.start], self.response[place.stop - 1]
        if self._is_denied(place.start) or (
            len(gold) == 1 and not self._means_short_word(gold[0], place.start)
        ):
            return False
        before, after = self._strangers_beside(place)
        if last.number and after and after.key == "bc":
            return False
        if first.number or first.unspaced:
            return True
        if before and before.key in QUALIFIERS and before.capital and first.capital:
            return False
        if after and last.capital and self._extends_name(after) and (self.bare or self._is_short_alias(gold)):
            return False
        if before and before.key not in TITLES and (self.bare or (before.capital and first.capital)):
            is_fixed = self._is_short_alias(gold) or (self.bare and asks_for_place(self.question))
            if is_fixed and before.capital and first.capital and before.key not in KINDS:
                return False
            # "Orwell" may be said as "George Orwell", unless an alias shows that he has another name.
            return not any(self._has_own_modifier(other, gold) for other in self.golds)
        return True

    def _is_short_alias(self, gold: Words) -> bool:
        return len(gold) == 1 and (bool(name_parts(self.golds[0])) or not self._few_golds())

    def _is_denied(self, index: int) -> bool:
        lead = [word for word in self.response[max(index - 3, 0) : index] if not word.minor]
        return bool(lead) and lead[-1].key in NEGATIONS and not self.response[index].pause

    def _extends_name(self, word: Word) -> bool:
        return (word.capital or (word.number and self.bare)) and word.key not in KINDS and word.key != "jr"

    @staticmethod
    def _has_own_modifier(alias: Words, gold: Words) -> bool:
        modifiers = (alias[place.start - 1] for place in find_phrase(gold, alias) if place.start)
        return any(not word.minor and word.key not in TITLES for word in modifiers)

    def _means_short_word(self, gold: Word, index: int) -> bool:
        """`IN` and `US` are not the words "in" and "us", `J` is no initial, and "one of" is no count."""
        found, rest = self.response[index], self.response[index + 1 : index + 2]
        if gold.number or gold.unspaced:
            return not (found.written.lower() == "one" and rest and rest[0].key == "of")
        if len(gold.key) == 1 or gold.minor:
            return found.written == gold.written and (not rest or bool(rest[0].pause))
        is_code = len(gold.key) == 2 or (len(gold.key) == 3 and gold.written.isupper())
        return not is_code or found.written.replace(".", "") == gold.written.replace(".", "")

    def _strangers_beside(self, place: range) -> tuple[Word | None, Word | None]:
        """The words on either side, where no punctuation parts them and no gold or question has them."""
        words = self.response
        before = words[place.start - 1] if place.start and not words[place.start].pause else None
        after = words[place.stop] if place.stop < len(words) and not words[place.stop].pause else None
        return (
            before if before and before.key in self.strangers else None,
            after if after and after.key in self.strangers else None,
        )

    def _gives_date(self, gold: Date) -> bool:
        """A lone year will do for a full date, unless the response goes on to another day of that year."""
        candidates = [date for date in self.dates if date.month and date.year == gold.year] or self.dates
        return any(map(gold.agrees_with, candidates))

    def _gives_name(self, gold: Words) -> bool:
        # Beside "John Smith", the alias "J. Smith" must not let James Smith in.
        initial, *_, surname = name_parts(gold)
        if len(initial) == 1 and any(
            parts and parts[-1] == surname and parts[0][0] == initial != parts[0]
            for parts in map(name_parts, self.golds)
        ):
            return False
        usual = 2 * sum(other[-1].key == surname for other in self.golds) >= len(self.golds)
        surname_is_enough = asks_for_person(self.question) and (usual or self._few_golds())
        return gives_name(gold, self.response, self.asked, surname_is_enough)

    def _few_golds(self) -> bool:
        return len(self.golds) <= MOST_DISTINCT_GOLDS

    def _overlaps(self, gold: Words) -> bool:
        """Whether the response has enough of what the gold adds to the question."""
        if not self._few_golds() or (name_parts(gold) and asks_for_person(self.question)):
            return False
        wanted = [word for word in gold if not word.minor and word.key not in self.asked]
        missing = [word for word in wanted if _stem(word.key) not in self.stems]
        hits = [word for word in wanted if word not in missing]
        # Beside "Sydney", the rest of "Sydney, Australia" is no answer.
        if missing and any(set() < keys(other) < keys(gold) for other in self.golds):
            return False
        if any(word.number or word.unspaced or word.key in QUALIFIERS for word in missing):
            return False
        if all(word.key in KINDS or word.key in QUALIFIERS or _is_too_short(word) for word in hits):
            return False
        if self._substitutes(gold, missing):
            return False
        if self.bare and (self.strangers if missing else self.strangers - KINDS):
            return False
        is_amount = any(word.number for word in hits) and not any(word.capital for word in missing)
        if is_amount or all(word.key in KINDS for word in missing):
            return 2 * len(hits) >= len(wanted)
        if self._is_place_without_region(gold):
            return True
        keeps_name = any(word.capital for word in hits) and not any(word.capital for word in missing)
        strict = (self.bare and not keeps_name) or all(word.capital for word in wanted)
        return 2 * len(hits) >= len(wanted) + strict

    def _is_place_without_region(self, gold: Words) -> bool:
        """Springfield will do for "Springfield, Illinois", but "Springfield, Ohio" will not."""
        comma = next((index for index, word in enumerate(gold) if word.pause == ","), 0)
        if not comma or keys(gold[:comma]) <= self.asked or not asks_for_place(self.question):
            return False
        return any(
            not keys(self.response[place.stop : place.stop + 1]) & self.strangers
            and self._stands_alone(gold[:comma], place)
            for place in find_phrase(gold[:comma], self.response)
        )

    def _substitutes(self, gold: Words, missing: list[Word]) -> bool:
        """Whether a name in the response has another word where the gold has a missing one."""
        lost_before = {right.key for left, right in pairwise(gold) if left in missing and left.capital}
        lost_after = {left.key for left, right in pairwise(gold) if right in missing and right.capital}
        for index, word in enumerate(self.response):
            if word.key in lost_before or word.key in lost_after:
                before, after = self._strangers_beside(range(index, index + 1))
                if (word.key in lost_before and before and before.capital) or (
                    word.key in lost_after and after and after.capital
                ):
                    return True
        return False


def _is_too_short(word: Word) -> bool:
    return len(word.key) < 3 and not word.number


def _is_copula(word: Word) -> bool:
    return word.minor and word.key in COPULAS


def _stem(key: str) -> str:
    return _ENDING.sub("", key)
