"""Words, names, quotations and sentences, with their places in the text."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import regex

from anchorlens.records import Span
from anchorlens.text.function_words import ABBREVIATIONS, FUNCTION_WORDS, NAME_JOINERS, UNSPACED

_PARTICLE = "|".join(sorted(UNSPACED, key=lambda word: (-len(word), word)))
_LETTER = r"[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Thai}\p{Hiragana}\p{Katakana}]]"
_WORD = regex.compile(
    rf"""(?<=[\w.])['’][sS]\b
    | {_LETTER}+ (?: (?: [-.&] | ['’](?![sS]\b) | (?<=\d)[,:/](?=\d) ) {_LETTER}+ )* [+\#%]*
    | {_PARTICLE} | (?:(?!{_PARTICLE})[\p{{Han}}\p{{Thai}}])+ | [\p{{Katakana}}ー]+
    | (\p{{Hiragana}}+)""",
    regex.VERBOSE | regex.VERSION1,
)
# The length bound keeps the search linear when quotation marks are never closed.
_QUOTED = regex.compile(
    r"""(?<!\w)(?|"([^"\n]{1,120})"|['‘](\w(?:[^'‘’\n]|['’](?=\w)){0,120}+)['’])(?!\w)
    | (?|“([^“”\n]{1,120})”|[«《「『]([^«《「『»》」』\n]{1,120})[»》」』])""",
    regex.VERBOSE,
)
_SENTENCE_END = regex.compile(r"""\n|[。！？।؟]+[”」』]*|(?<![.!?…])[.!?…]++["'”’)\]*_]*+(?=\s)""")
_WORD_BEFORE = regex.compile(r"(?r)[\w.]{0,12}")
_NEXT_CHARACTER = regex.compile(r"\s*(\S?)")
_OPENER = regex.compile(r"\s+(?:The|It|He|She|They|This|There|In|However|His|Her|Its)\b")
_LIST_MARKER = regex.compile(r"(?m)^[ \t]*+(?:[-*+•>]|#{1,6}|\d{1,2}[.)])[ \t]+(?=\S)")
_SPACED_LETTER = regex.compile(r"[\w--[\p{Han}\p{Thai}\p{Hiragana}\p{Katakana}\p{Hangul}]]", regex.VERSION1)
_LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{N}]")


class Word(NamedTuple):
    start: int
    end: int
    key: str
    """Its text in lower case."""
    gap: str
    """What stands between the previous word and this one."""
    capitalised: bool
    is_function: bool

    @property
    def follows_closely(self) -> bool:
        """No punctuation parts it from the previous word."""
        return not self.gap.strip(" \xa0")


def find_words(text: str, span: Span | None = None) -> list[Word]:
    previous_end, stop = span or (0, len(text))
    words = []
    for match in _WORD.finditer(text, previous_end, stop):
        start, end = match.span()
        written = match[0]
        key = written.lower().replace("’", "'")
        # Japanese writes its particles and endings in hiragana, the pattern's one group.
        is_function = key in FUNCTION_WORDS or match.lastindex is not None
        words.append(Word(start, end, key, text[previous_end:start], written[0].isupper(), is_function))
        previous_end = end
    return words


def has_letter_or_digit(text: str) -> bool:
    return _LETTER_OR_DIGIT.search(text) is not None


def span_of(words: Sequence[Word]) -> Span:
    return words[0].start, words[-1].end


def locate(text: str, phrase: str) -> list[Span]:
    """Where the phrase stands as whole words, in any case. Places with the same case come first."""
    if not phrase.strip():
        return []
    # Lowering "İ" gives two characters, which would shift every later place.
    lowered, wanted = (part.replace("İ", "i").lower() for part in (text, phrase.strip()))
    places = []
    start = lowered.find(wanted)
    while start >= 0:
        end = start + len(wanted)
        if not _splits_word(text, start) and not _splits_word(text, end):
            places.append((start, end))
        start = lowered.find(wanted, end)
    return sorted(places, key=lambda place: text[place[0] : place[1]] != phrase.strip())


def _splits_word(text: str, place: int) -> bool:
    return place > 0 and all(_SPACED_LETTER.match(text, side) for side in (place - 1, place))


def locate_verbatim(text: str, phrase: str) -> Span | None:
    start = text.find(phrase)
    return (start, start + len(phrase)) if start >= 0 and phrase.strip() else None


def is_abbreviation(key: str) -> bool:
    """A full stop after this word belongs to it: "j", "u.s", "dr"."""
    last_part = key.rpartition(".")[2]
    return key in ABBREVIATIONS or key == "ph.d" or (len(last_part) == 1 and last_part.isalpha())


def find_runs(
    words: Iterable[Word], belongs: Callable[[Word], bool], joiners: frozenset[str] = NAME_JOINERS
) -> list[list[Word]]:
    """Unbroken runs of the words that belong, bridged by up to two joiners ("Statue of Liberty")."""
    runs: list[list[Word]] = []
    bridge: list[Word] = []
    previous = None
    for word in words:
        if previous and not (
            word.follows_closely
            or word.gap in (" & ", "–")
            or (word.gap.rstrip(" ") == "." and is_abbreviation(previous.key))
        ):
            previous = None
        if belongs(word):
            if previous:
                runs[-1] += [*bridge, word]
            else:
                runs.append([word])
            previous, bridge = word, []
        elif previous and word.key in joiners and len(bridge) < 2:
            previous = word
            bridge.append(word)
        else:
            previous = None
    return runs


def find_quotations(text: str, span: Span | None = None) -> list[Span]:
    """What stands between quotation marks, from its first word to its last."""
    inner = (find_words(text, match.span(match.lastindex)) for match in _QUOTED.finditer(text, *span or ()))
    return [span_of(words) for words in inner if words]


def sentence_spans(response: str) -> list[Span]:
    """The response's sentences. A line or list item is one too, without its bullet or number."""
    text = _LIST_MARKER.sub(lambda marker: " " * len(marker[0]), response)
    ends = [stop.end() for stop in _SENTENCE_END.finditer(text) if _ends_sentence(text, stop.span())]
    spans = []
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        piece = text[start:end]
        if has_letter_or_digit(piece):
            spans.append((end - len(piece.lstrip()), start + len(piece.rstrip())))
    return spans


def _ends_sentence(text: str, stop: Span) -> bool:
    start, end = stop
    if text[start] not in ".!?…":
        return True
    following = _NEXT_CHARACTER.match(text, end)[1]
    if following.islower():
        return False
    if text[start:end] != ".":
        return True
    before = _WORD_BEFORE.match(text, 0, start)[0].lower()
    if before == "no":
        return not following.isdigit()
    opens_sentence = _OPENER.match(text, end) is not None
    return not is_abbreviation(before) or (opens_sentence and before not in ("vs", "v", "e.g", "i.e"))
