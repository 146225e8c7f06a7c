"""Whether a response gives a person's name in a shorter or a longer form."""

from anchorlens.text.function_words import ARTICLES, NAME_JOINERS, word_set
from anchorlens.text.normalising import Word, Words

TITLES = word_set(
    """mr mrs ms dr sir dame lord lady king queen prince princess emperor pope st president general captain
    admiral professor prime minister senator governor justice chief judge actor actress singer author writer
    poet novelist composer director painter artist scientist philosopher explorer inventor player leader"""
)
KINDS = word_set(
    """river lake sea ocean mt mountain island city town county state province region district area republic
    kingdom empire dynasty university college school company corporation inc ltd group band team club fc party
    church music film language system war act award museum park street bay desert valley stadium season
    people"""
)
"""Words for a kind of thing, which many names share and which may be left out of one."""
QUALIFIERS = word_set("new north south east west northern southern eastern western upper lower left right")
"""Words that make the name of one thing into another's."""

_PARTICLES = NAME_JOINERS - ARTICLES - {"of", "al"}
_SUFFIXES = word_set("jr sr")
_PERSON_CUES = TITLES | word_set("who whom whose he she his her man woman person")
_PLACE_CUES = word_set("where city town village country place located capital")
_MOST_PARTS = 5


def asks_for_person(question: Words) -> bool:
    return any(word.key in _PERSON_CUES for word in question)


def asks_for_place(question: Words) -> bool:
    return any(word.key in _PLACE_CUES for word in question)


def name_parts(gold: Words) -> list[str]:
    """Given names and then the surname, or nothing if the gold lacks the shape of a person's name."""
    parts = [word for word in gold if word.key not in _PARTICLES and word.key not in _SUFFIXES]
    if not 2 <= len(parts) <= _MOST_PARTS or not all(map(_can_be_in_name, parts)):
        return []
    while len(parts) > 2 and parts[0].key in TITLES:
        del parts[0]
    return [word.key for word in parts]


def gives_name(gold: Words, response: Words, asked: set[str], surname_is_enough: bool) -> bool:
    """Whether the response has the gold's surname, and no other part that contradicts the gold."""
    *given, surname = name_parts(gold)
    if len(({word.key for word in gold + response}) & _SUFFIXES) > 1:
        return False
    words = tuple(word for word in response if word.key not in _PARTICLES)
    places = [index for index, word in enumerate(words) if word.key == surname]
    for index in places:
        after = words[index + 1 : index + 2]
        if after and after[0].capital and not after[0].pause and after[0].key not in _SUFFIXES:
            continue
        said = _given_names(words, index, given)
        if said and not {*said, surname} <= asked and _given_names_agree(said, given):
            return True
        # Beside another bearer's full name, the bare surname means that person.
        if not said and surname_is_enough and surname not in asked and len(places) == 1:
            return True
    return False


def _can_be_in_name(word: Word) -> bool:
    ordinary = (
        word.number or (word.minor and len(word.key) > 1) or word.key in KINDS or word.key in QUALIFIERS
    )
    return word.capital and not ordinary and "," not in word.pause


def _given_names(words: Words, surname_at: int, expected: list[str]) -> list[str]:
    said = []
    for index in range(surname_at, max(surname_at - _MOST_PARTS, 0), -1):
        word, before = words[index], words[index - 1]
        is_part = before.capital or before.key in expected or not word.capital
        if word.pause.strip('"') or (before.minor and len(before.key) > 1) or not is_part:
            break
        if before.key not in TITLES:
            said.append(before.key)
    return said[::-1]


def _given_names_agree(said: list[str], given: list[str]) -> bool:
    """Either may leave names out, but those that both have come in the same order."""
    shorter, longer = sorted((said, given), key=len)
    rest = iter(longer)
    return all(any(_same_given_name(name, other) for other in rest) for name in shorter)


def _same_given_name(first: str, second: str) -> bool:
    """C. and Chris may be Christopher, but Paul is not Paula."""
    short, long = sorted((first, second), key=len)
    if len(short) == len(long) >= 7 and short[-1] == long[-1]:
        return sum(a != b for a, b in zip(short, long, strict=True)) <= 1  # Catherine, Katherine.
    return long.startswith(short) and (
        len(short) in (1, len(long)) or (len(long) - len(short) >= 3 and short[-1] != "a")
    )
