"""A response beside its question and golds, and whether a phrase in it means what it does alone."""

from collections.abc import Sequence

from anchorlens.text.function_words import COPULAS
from anchorlens.text.golds import MOST_DISTINCT_GOLDS
from anchorlens.text.names import (
    KINDS,
    QUALIFIERS,
    TITLES,
    asks_for_place,
    name_parts,
)
from anchorlens.text.normalising import Word, Words, keys
from anchorlens.text.phrases import find_phrase
from anchorlens.text.stance import NEGATIONS

_MOST_BARE_WORDS = 6


class Comparison:
    """One response, held against the golds of its question."""

    def __init__(self, question: Words, golds: Sequence[Words], response: Words) -> None:
        self.question, self.golds, self.response = question, golds, response
        self.asked, self.said = keys(question), keys(response)
        self.strangers = self.said - self.asked - {word.key for gold in golds for word in gold}
        """The response's words that come from neither the question nor a gold."""
        self.bare = len(response) <= _MOST_BARE_WORDS and not any(map(is_copula, response))
        """Whether the response is an answer alone, not a sentence."""
        self.few_golds = len(golds) <= MOST_DISTINCT_GOLDS

    def stands_alone(self, gold: Words, place: range) -> bool:
        """Whether these words mean the gold here, and are not denied or part of another name."""
        first, last = self.response[place.start], self.response[place.stop - 1]
        if self._is_denied(place.start) or (
            len(gold) == 1 and not self._means_short_word(gold[0], place.start)
        ):
            return False
        before, after = self.strangers_beside(place)
        if last.number and after and after.key == "bc":
            return False
        if first.number or first.unspaced:
            return True
        if before and before.key in QUALIFIERS and before.capital and first.capital:
            return False
        if after and last.capital and self._extends_name(after) and (self.bare or self._is_short_alias(gold)):
            return False
        if after and len(gold) == 1 and len(self.response) == 2 and after.key not in KINDS:
            return False  # Carbon dioxide is not carbon.
        if before and before.key not in TITLES and (self.bare or (before.capital and first.capital)):
            is_fixed = self._is_short_alias(gold) or (self.bare and asks_for_place(self.question))
            if is_fixed and before.capital and first.capital and before.key not in KINDS:
                return False
            # "Orwell" may be said as "George Orwell", unless an alias shows that he has another name.
            return not any(_has_own_modifier(other, gold) for other in self.golds)
        return True

    def _is_short_alias(self, gold: Words) -> bool:
        return len(gold) == 1 and (bool(name_parts(self.golds[0])) or not self.few_golds)

    def _is_denied(self, index: int) -> bool:
        lead = [word for word in self.response[max(index - 3, 0) : index] if not word.minor]
        return bool(lead) and lead[-1].key in NEGATIONS and not self.response[index].pause

    def _extends_name(self, word: Word) -> bool:
        return (word.capital or (word.number and self.bare)) and word.key not in KINDS and word.key != "jr"

    def _means_short_word(self, gold: Word, index: int) -> bool:
        """`IN` and `US` are not the words "in" and "us", `J` is no initial, and "one of" is no count."""
        found, rest = self.response[index], self.response[index + 1 : index + 2]
        if gold.number or gold.unspaced:
            return not (found.written.lower() == "one" and rest and rest[0].key == "of")
        if len(gold.key) == 1 or gold.minor:
            return found.written == gold.written and (not rest or bool(rest[0].pause))
        is_code = len(gold.key) == 2 or (len(gold.key) == 3 and gold.written.isupper())
        return not is_code or found.written.replace(".", "") == gold.written.replace(".", "")

    def strangers_beside(self, place: range) -> tuple[Word | None, Word | None]:
        """The words on either side, where no punctuation parts them and no gold or question has them."""
        words = self.response
        before = words[place.start - 1] if place.start and not words[place.start].pause else None
        after = words[place.stop] if place.stop < len(words) and not words[place.stop].pause else None
        return (
            before if before and before.key in self.strangers else None,
            after if after and after.key in self.strangers else None,
        )


def _has_own_modifier(alias: Words, gold: Words) -> bool:
    modifiers = (alias[place.start - 1] for place in find_phrase(gold, alias) if place.start)
    return any(not word.minor and word.key not in TITLES for word in modifiers)


def is_copula(word: Word) -> bool:
    return word.minor and word.key in COPULAS
