"""Everything in a sentence that could be an answer: names, titles, dates, numbers and noun phrases."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

import regex

from anchorlens.records import Span
from anchorlens.text.function_words import (
    FILLER,
    MONTHS,
    NAME_JOINERS,
    NUMBER_WORDS,
    ORDINALS,
    VERB_FORMS,
    word_set,
)
from anchorlens.text.words import Word, find_quotations, find_runs, span_of

LONGEST_PHRASE_WORDS = 8

Kind = Literal["name", "title", "date", "number", "phrase"]

_MONTH = "|".join(sorted(month.title() for month in MONTHS))
_DAY = r"\d\d?(?:st|nd|rd|th)?\b"
_DATE = regex.compile(
    rf"""\b(?: (?:{_DAY}\ (?:of\ )?)? (?:{_MONTH})\b (?:\.?\ {_DAY})? (?:,?\ (?:of\ )?\d{{4}})?
    | \d{{1,4}}\ (?:BCE?|AD|CE)\b | {_DAY}[ -]century | (?:1\d|20)\d\d(?:s|[-–]\d{{2,4}})?\b(?![,.]\d) )""",
    regex.VERBOSE,
)
_ENTITY_JOINERS = NAME_JOINERS | {"'s", "and"}
_PHRASE_JOINERS = word_set("of the and or a 's")
_RANGE_JOINERS = word_set("to and or")
_NATIONALITY = regex.compile(r"(?:an|ish|ese|ch|ic|ss|[^aeiou]i|ek)$")
_BETWEEN_PARTS = regex.compile(r", |,? (?:and|or)(?: the)? |(?<=\d),? to ")
_MARKS = regex.compile(r"[\p{M}.]")


class Candidate(NamedTuple):
    kind: Kind
    words: list[Word]


@lru_cache(maxsize=1 << 14)
def stem(key: str) -> str:
    """Enough to match "plays" with "played", "sang" with "sung", and "Misérables" with "miserables"."""
    plain = VERB_FORMS.get(key) or _MARKS.sub("", unicodedata.normalize("NFD", key))
    for ending in ("ing", "ed", "es", "s", "e"):
        if plain.endswith(ending) and len(plain) - len(ending) > 2:
            return plain.removesuffix(ending)
    return plain


def is_asked(word: Word, asked: set[str]) -> bool:
    """The word repeats the question, whose stems are `asked`."""
    if "-" in word.key and all(stem(part) in asked for part in word.key.split("-")):
        return True
    return stem(word.key) in asked


def is_number(word: Word) -> bool:
    return word.key[0].isdigit() or word.key.partition("-")[0] in NUMBER_WORDS or word.key in ORDINALS


def find_candidates(response: str, words: list[Word], asked: set[str]) -> Iterator[Candidate]:
    """The candidates among one sentence's words."""
    start, end = span_of(words)
    dates = [_within(words, match.span()) for match in _DATE.finditer(response, start, end)]
    titles = [_within(words, span) for span in find_quotations(response, (max(start - 1, 0), end + 2))]
    yield from (Candidate("date", run) for run in _join_parts(response, list(filter(None, dates)), asked))
    yield from (Candidate("title", title) for title in titles if title)
    taken = {word.start for run in dates + titles for word in run}

    adjectives = _nationalities(words)
    # "Apollo 11" is one name.
    labelled = {word.start for label, word in pairwise(words) if label.capitalised and not label.is_function}

    def is_name(word: Word) -> bool:
        opens = (word is words[0] or ":" in word.gap) and (word.is_function or word.key in FILLER)
        named = word.capitalised or (word.key.isdigit() and word.start in labelled)
        return named and not opens and word.start not in taken and word.key not in ("i", "ai")

    def is_common(word: Word) -> bool:
        plain = word.is_function or word.key in FILLER or word.start in taken
        return not plain and (word is words[0] or not word.capitalised or word.start in adjectives)

    names = find_runs(words, lambda word: is_name(word) and word.start not in adjectives, _ENTITY_JOINERS)
    names = [run for run in names if run[0].capitalised]
    yield from (Candidate("name", run) for run in _join_parts(response, names, asked))
    for run in find_runs(words, lambda word: is_number(word) and word.start not in taken, _RANGE_JOINERS):
        yield Candidate("number", run)
    for run in _join_parts(response, find_runs(words, is_common, _PHRASE_JOINERS), asked):
        while run and (run[0].is_function or _looks_like_verb(run[0]) or is_asked(run[0], asked)):
            run = run[1:]
        while run and (run[-1].is_function or _looks_like_verb(run[-1])):
            run = run[:-1]
        if run:
            yield Candidate("phrase", run[:LONGEST_PHRASE_WORDS])


def _nationalities(words: list[Word]) -> set[int]:
    """The starts of words like the "French" of "a French singer", which belong to the noun after them."""
    return {
        word.start
        for before, word, noun in zip(words, words[1:], words[2:], strict=False)
        if word.capitalised
        and (before.is_function or not before.capitalised)
        and noun.follows_closely
        and not (noun.capitalised or noun.is_function or is_number(noun) or _looks_like_verb(noun))
        and _NATIONALITY.search(word.key)
    }


def _within(words: list[Word], span: Span) -> list[Word]:
    return [word for word in words if word.start < span[1] and span[0] < word.end]


def _looks_like_verb(word: Word) -> bool:
    return word.key in VERB_FORMS or (len(word.key) > 4 and word.key.endswith("ed"))


def _join_parts(response: str, runs: list[list[Word]], asked: set[str]) -> list[list[Word]]:
    """One answer may have several parts: "Austin, Texas", "Tom, Dick, or Harry", "1914 to 1918"."""
    joined: list[list[Word]] = []
    for run in runs:
        if (
            joined
            and _BETWEEN_PARTS.fullmatch(response, joined[-1][-1].end, run[0].start)
            and len(joined[-1]) + len(run) <= LONGEST_PHRASE_WORDS
            and not is_asked(joined[-1][-1], asked)
            and not any(is_asked(word, asked) for word in run)
        ):
            joined[-1] = joined[-1] + run
        else:
            joined.append(run)
    return joined
