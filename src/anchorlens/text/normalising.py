"""Text as a row of words that can be compared, whatever their case, accents, endings and spelling."""

import unicodedata
from functools import lru_cache
from typing import NamedTuple

import regex
from anyascii import anyascii

from anchorlens.text.dates import spell_dates
from anchorlens.text.function_words import ARTICLES, COPULAS, FUNCTION_WORDS, PREPOSITIONS, WH_WORDS, word_set
from anchorlens.text.numerals import read_number, starts_number

_MINOR = (
    ARTICLES | COPULAS | WH_WORDS | PREPOSITIONS | word_set("and or it its his her their that")
) - word_set("before after over under without against up off out")

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Hangul}ー"
_TOKEN = regex.compile(
    rf"""(?:U\.[A-Z]\.?(?:[A-Z]\b\.?)*|[AB]\.[CD]\.(?:E\.)?)(?!\w)     # U.S.A. and B.C., but not initials.
    | (?:(?<![^\s(])-)?\d+(?:,\d{{3}}(?!\d))*(?:\.\d+)?(?:(?:st|nd|rd|th|'?s)\b)?
    | [[\p{{L}}\p{{M}}]--[{_UNSPACED}]]+(?:'(?:s|t|m|d|ll|re|ve)\b|\+\+?(?!\w)|\#)?
    | [{_UNSPACED}]\p{{M}}*                                  # One character counts as a word.
    | (?<!\b(?:[A-Z]|St|Mt|Dr|Mr|Mrs|Jr))\.(?!\w) | [,;:!?()\[\]"\n/&%、。]""",
    regex.VERBOSE | regex.VERSION1,
)
_LIST_NUMBER = regex.compile(r"^\d\d?[.)] ", regex.MULTILINE)
_IS_UNSPACED = regex.compile(f"[{_UNSPACED}]").match
_FOREIGN = regex.compile(r"[[\p{Latin}\p{Pd}\p{Pi}\p{Pf}−]--\p{ASCII}]+", regex.VERSION1)
_ACCENT = regex.compile(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")
_PLURAL = regex.compile(r"(?<=[a-z]{3})(?:ies|(?<=o|x|ss|sh)es|(?<![su])s)$")
_SAME = {"&": "and", "%": "percent", "saint": "st", "mount": "mt", "bce": "bc", "ce": "ad", "junior": "jr"}
_SAME |= {"metre": "m", "meter": "m", "kilometre": "km", "kilometer": "km", "foot": "ft", "feet": "ft"}
_SAME |= {"kilogram": "kg", "centimetre": "cm", "centimeter": "cm", "avenue": "ave", "senior": "sr"}
_SAME |= {"yr": "year", "yrs": "year", "teeth": "tooth", "children": "child", "women": "woman", "men": "man"}


class Word(NamedTuple):
    key: str
    """What is compared: lower case, with no accent or plural ending, and a number in plain digits."""
    written: str
    pause: str = ""
    """The punctuation before it."""
    number: bool = False
    minor: bool = False
    """An article, a preposition or the like."""

    @property
    def capital(self) -> bool:
        return self.written[0].isupper()

    @property
    def plural(self) -> bool:
        return self.written.islower() and self.written.endswith("s") and not self.key.endswith("s")

    @property
    def joinable(self) -> str:
        """The key, for writing words together. Numbers keep their borders, so that "1, 2" is not "12"."""
        return f"<{self.key}>" if self.number else self.key

    @property
    def unspaced(self) -> bool:
        return _IS_UNSPACED(self.key) is not None


Words = tuple[Word, ...]


def read_words(text: str) -> Words:
    if "\n2. " in text or "\n2) " in text:  # The numbers of a list are no answers.
        text = _LIST_NUMBER.sub("", text)
    tokens = _TOKEN.findall(spell_dates(text if text.isascii() else _without_accents(text)))
    words: list[Word] = []
    pause, index = "", 0
    while index < len(tokens):
        word = _read_word(tokens[index])
        end = index + 1
        if word is None:
            pause += tokens[index]
        else:
            if (word.number or len(word.key) == 1) and (number := read_number(tokens, index)):
                word, end = Word(number[0], word.written, number=True), number[1]
            elif word.written == "A" and words and not pause:
                word = word._replace(minor=False)  # Vitamin A.
            words.append(word._replace(pause=pause) if pause else word)
            pause = ""
        index = end
    return tuple(words)


def keys(words: Words) -> set[str]:
    """The keys of the words that carry meaning."""
    return {word.key for word in words if not word.minor}


def _without_accents(text: str) -> str:
    bare = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    # Only Latin letters are respelled (ø, ł): in other scripts that would merge different words.
    return _FOREIGN.sub(lambda letters: anyascii(letters[0]), bare)


@lru_cache(maxsize=1 << 16)
def _read_word(token: str) -> Word | None:
    """None for punctuation."""
    if starts_number(token):
        return Word(token, token, number=True)
    if len(token) == 1 and not token.isalpha() and token not in _SAME:
        return None
    lower = token.casefold().replace(".", "")
    if lower.lstrip("-")[:1].isdigit():
        return Word(lower.replace("'", ""), token, number=True)  # A decade.
    lower = lower.removesuffix("'s")
    lower = _SAME.get(lower, lower)
    if lower in _MINOR:
        return Word(lower, token, minor=len(token) == 1 or not token.isupper())
    if lower in FUNCTION_WORDS:
        return Word(lower, token)
    singular = _PLURAL.sub("y" if lower.endswith("ies") else "", lower)
    return Word(_SAME.get(singular, singular), token)
