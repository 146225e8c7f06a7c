"""Numbers in one spelling, whether they were written in digits, English words or Roman numerals."""

import re
from collections.abc import Sequence
from decimal import Decimal

_CARDINALS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_ORDINALS = """zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth
    thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth fortieth
    fiftieth sixtieth seventieth eightieth ninetieth"""
_VALUES = {
    word: value
    for words in (_CARDINALS, _ORDINALS)
    for word, value in zip(words.split(), [*range(20), *range(20, 100, 10)], strict=True)
}
_VALUES |= {"once": 1, "twice": 2}
_ORDINAL_WORDS = frozenset(_ORDINALS.split())
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALES["trillion"] = 10**12
_UNITS = ("", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX")
# Lone letters are kept apart: I, V and X are more often a pronoun or an initial.
_ROMAN = {"X" * (n // 10) + _UNITS[n % 10]: n for n in range(2, 40) if n not in (5, 10)}
_AFTER_NAME = ("of", "and", "in", "was", "is")
_ROMAN_LETTERS = {"I": 1, "V": 5, "X": 10}
_DIGITS = re.compile(r"(-?\d{1,3}(?:,\d{3}){1,9}|-?\d{1,30})(\.\d+)?(?:st|nd|rd|th)?", re.IGNORECASE)


def starts_number(token: str) -> bool:
    lower = token.lower()
    return lower in _VALUES or lower in _SCALES or token in _ROMAN or _DIGITS.fullmatch(token) is not None


def read_number(tokens: Sequence[str], start: int) -> tuple[str, int] | None:
    """The number at `start` in plain digits, and where it ends."""
    if tokens[start] in _ROMAN_LETTERS and _ends_name(tokens, start):
        return str(_ROMAN_LETTERS[tokens[start]]), start + 1
    if not starts_number(tokens[start]):
        return None
    if tokens[start] in _ROMAN:
        return str(_ROMAN[tokens[start]]), start + 1
    digits = _DIGITS.fullmatch(tokens[start])
    if not digits:
        return _read_spelled(tokens, start)
    written = digits[1].replace(",", "") + (digits[2] or "")
    scale = _SCALES.get(_lower(tokens, start + 1))
    if scale:
        return f"{(Decimal(written) * scale).normalize():f}", start + 2
    if written.startswith("00"):
        return written, start + 1  # A code, such as 007.
    plain = f"{Decimal(written):f}"
    return plain.rstrip("0").rstrip(".") if digits[2] else plain, start + 1


def _ends_name(tokens: Sequence[str], index: int) -> bool:
    """As in "Henry V", and not in "John V. Smith" or "Paris I think"."""
    following = _lower(tokens, index + 1)
    return index > 0 and tokens[index - 1].istitle() and (not following.isalpha() or following in _AFTER_NAME)


def _lower(tokens: Sequence[str], index: int) -> str:
    return tokens[index].lower() if index < len(tokens) else ""


def _read_spelled(tokens: Sequence[str], start: int) -> tuple[str, int]:
    total, group, end = 0, 0, start
    room = 100  # The next word must be worth less: "twenty one" is one number, "one two" is two.
    while True:
        word = _lower(tokens, end)
        if word in _VALUES and _VALUES[word] < room:
            group += _VALUES[word]
            room = 10 if _VALUES[word] >= 20 else 0
        elif word in _VALUES and _VALUES[word] >= 10 and end == start + 1 and 13 <= group <= 20:
            group = group * 100 + _VALUES[word]  # A year: nineteen eighty-four.
            room = 10 if _VALUES[word] >= 20 else 0
        elif word in _SCALES and group < _SCALES[word]:
            group, room = (group or 1) * _SCALES[word], 100
            if _SCALES[word] >= 1000:
                total, group = total + group, 0
        elif not (word == "and" and room == 100 and _lower(tokens, end + 1) in _VALUES):
            return str(total + group), end
        end += 1
        if word in _ORDINAL_WORDS:
            return str(total + group), end
