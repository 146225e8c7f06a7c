"""Find the entity in a response that answers the question, with no sight of the gold answer."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import regex

from anchorlens.errors import UserError
from anchorlens.records import Span
from anchorlens.text.function_words import (
    AUXILIARIES,
    COPULAS,
    MONTHS,
    NAME_JOINERS,
    NUMBER_WORDS,
    ORDINALS,
    word_set,
)
from anchorlens.text.question_spans import locate, locate_verbatim
from anchorlens.text.words import (
    Word,
    find_quotations,
    find_runs,
    find_words,
    has_letter_or_digit,
    sentence_spans,
    span_of,
)

SENTENCES_READ = 4
LONGEST_BARE_WORDS = 8
LONGEST_PHRASE_WORDS = 8

Kind = Literal["name", "title", "date", "number", "phrase"]

# For each sort of question, how well each kind of candidate answers it. The first pattern to match wins.
_FIT: list[tuple[regex.Pattern, dict[Kind, float]]] = [
    (regex.compile(pattern), fit)
    for pattern, fit in [
        (
            r"^\W*when\b|\b(?:what|which) (?:year|date|day|month|century|decade|time)\b|\bdate\b|\bwhen\W*$",
            {"date": 6, "number": 2.5, "name": 2, "title": 2.5, "phrase": 1},
        ),
        (
            r"\bhow (?:many|much|long|old|far|tall|big|high|fast|deep|large|often)\b"
            r"|\b(?:what|which) (?:\w+ ){0,3}(?:number|age|percent|percentage|population|season|episode)\b",
            {"number": 6, "date": 3, "name": 1, "title": 2.5, "phrase": 1},
        ),
        (r"^\W*(?:\w+ )?who(?:m|se)?\b", {"name": 5, "title": 3, "phrase": 2, "number": 0, "date": 0}),
        (r"^\W*where\b", {"name": 4.5, "title": 3, "phrase": 2.5, "number": 1, "date": 0}),
        (r"", {"name": 4, "title": 4.5, "phrase": 3, "number": 2.5, "date": 1}),
    ]
]
_MONTH = "|".join(sorted(month.title() for month in MONTHS))
_DAY = r"\d\d?(?:st|nd|rd|th)?\b"
_DATE = regex.compile(
    rf"""\b(?: (?:{_DAY}\ (?:of\ )?)? (?:{_MONTH})\b (?:\.?\ {_DAY})? (?:,?\ (?:of\ )?\d{{4}})?
    | \d{{1,4}}\ (?:BCE?|AD|CE)\b | {_DAY}[ -]century | (?:1\d|20)\d\d(?:s|[-–]\d{{2,4}})?\b(?![,.]\d) )""",
    regex.VERBOSE,
)
_YES_OR_NO = regex.compile(r"(?i)[\W_]*+(yes|no)(?=[*_]*+\s*+(?:[,.!;:—\n]|$))")
_LABEL = regex.compile(r"(?i)[\W_]*+(?:(?:final |short )?answer|a)[*_]*:")
_BOLD = regex.compile(r"\*\*([^*\n]{1,80})\*\*")
_CHOICE = regex.compile(r"\bor\b")
_CUES = COPULAS | word_set("by called named as")
_ENTITY_JOINERS = NAME_JOINERS | {"'s", "and"}
_PHRASE_JOINERS = word_set("of the and or a 's")
# Words with which a response talks about its answer, or leads up to it.
_FILLER = word_set(
    """answer question according based sure certainly well sorry ai language model information know think
    believe unfortunately currently typically usually generally primarily mainly mostly commonly often
    approximately originally officially actually located situated found called named known referred refers
    used considered means made played written comes takes place include includes including following
    specific specifically several various different main other more most now still here real-time access
    context provide clear unclear depends depending may"""
)


class _Candidate(NamedTuple):
    kind: Kind
    span: Span


def answer_span(question: str, response: str, given: str | None = None) -> Span | None:
    """The entity that answers; None only if the response has no letter or digit."""
    if given and given.strip():
        return _locate_given(response, given)
    if not has_letter_or_digit(response):
        return None
    if verdict := _YES_OR_NO.match(response):
        return verdict.span(1)
    label = _LABEL.match(response)
    offset = label.end() if label and has_letter_or_digit(response[label.end() :]) else 0
    sentences = [
        find_words(response, (start + offset, end + offset))
        for start, end in sentence_spans(response[offset:])[:SENTENCES_READ]
    ]
    sentences = [words for words in sentences if words] or [find_words(response)]
    asked = {_stem(word) for word in find_words(question) if not word.is_function}
    if _is_bare(response, sentences[0], asked):
        return _with_attached_signs(response, span_of(sentences[0]))
    scored = _score_candidates(question.lower(), response, sentences, asked)
    best = max(scored, key=lambda pair: pair[0], default=(0, span_of(sentences[0])))
    return _with_attached_signs(response, best[1])


def _locate_given(response: str, given: str) -> Span:
    place = next(iter(locate(response, given)), None) or locate_verbatim(response, given)
    if place is None:
        raise UserError(
            f"exact_answer {given!r} is not in the response {response[:80]!r}. "
            "Copy it from the response, or leave the cell empty to have it found."
        )
    return place


def _stem(word: Word) -> str:
    """Enough to match "plays" with "played"; names and numbers keep what tells them apart."""
    key = word.key.replace(".", "")
    for ending in ("ing", "ed", "es", "s", "e"):
        if key.endswith(ending) and len(key) - len(ending) > 2:
            return key.removesuffix(ending)
    return key


def _is_bare(response: str, words: list[Word], asked: set[str]) -> bool:
    """The sentence is only an answer: it has no verb of its own and does not restate the question."""
    if response.startswith(":", words[-1].end) or len(words) > 2 * LONGEST_BARE_WORDS:
        return False
    if len(words) > 1 and words[0].key in ("it", "he", "she", "they", "that") and not words[1].capitalised:
        return False
    common = [word for word in words if not word.capitalised and not word.key[0].isdigit()]
    if any(
        word.key in AUXILIARIES or (word.is_function and not word.gap)
        for word in common[:]
        if word.key != "'s" and word is not words[0]
    ):
        return False
    content = [word for word in common if not word.is_function]
    echoes = sum(_stem(word) in asked for word in content)
    return not content or len(words) <= 2 or (len(words) <= LONGEST_BARE_WORDS and not echoes)


def _with_attached_signs(response: str, span: Span) -> Span:
    """Take in the sign of "-40" or "$5", and the bracket that closes "Mercury (planet)"."""
    start, end = span
    if start and response[start - 1] in "-−$£€¥" and response[start].isdigit():
        start -= not response[start - 2 : start - 1].isalnum()
    if response.startswith(")", end) and response.count("(", start, end) > response.count(")", start, end):
        end += 1
    return start, end


def _is_number(word: Word) -> bool:
    return word.key[0].isdigit() or word.key.partition("-")[0] in NUMBER_WORDS or word.key in ORDINALS


def _candidates(response: str, words: list[Word], asked: set[str]) -> Iterator[_Candidate]:
    sentence = span_of(words)
    dates = [match.span() for match in _DATE.finditer(response, *sentence)]
    yield from (_Candidate("date", span) for span in dates)
    with_marks = (max(sentence[0] - 1, 0), sentence[1] + 2)
    yield from (_Candidate("title", span) for span in find_quotations(response, with_marks))
    dated = {place for span in dates for place in range(*span)}

    def is_name(word: Word) -> bool:
        opens = word is words[0] and (word.is_function or word.key in _FILLER)
        return (
            word.capitalised and not opens and word.start not in dated and word.key not in ("i", "ai", "i'm")
        )

    def is_new(word: Word) -> bool:
        plain = word.is_function or word.key in _FILLER or word.start in dated
        return not plain and _stem(word) not in asked and (word is words[0] or not word.capitalised)

    for run in find_runs(words, is_name, _ENTITY_JOINERS):
        yield _Candidate("name", span_of(run))
    for run in find_runs(words, lambda word: _is_number(word) and word.start not in dated, _RANGE_JOINERS):
        yield _Candidate("number", span_of(run))
    for run in find_runs(words, is_new, _PHRASE_JOINERS):
        yield _Candidate("phrase", span_of(run[:LONGEST_PHRASE_WORDS]))


_RANGE_JOINERS = word_set("to and or")


def _score_candidates(
    question: str, response: str, sentences: list[list[Word]], asked: set[str]
) -> Iterator[tuple[float, Span]]:
    fit = next(fit for pattern, fit in _FIT if pattern.search(question))
    offers_choice = _CHOICE.search(question) is not None
    for number, words in enumerate(sentences):
        index_at = {word.start: index for index, word in enumerate(words)}
        for kind, (start, end) in _candidates(response, words, asked):
            content = [word for word in find_words(response, (start, end)) if not word.is_function]
            if not content:
                continue
            new = sum(_stem(word) not in asked for word in content) / len(content)
            index = index_at.get(start, 0)
            before = [word.key for word in words[max(index - 2, 0) : index]]
            score = fit[kind] - 1.5 * number - 0.03 * index
            score += 1.5 * new if new else (1 if offers_choice and kind == "name" else -6)
            score += 0.7 * (not _CUES.isdisjoint(before))
            score += 2 * response.endswith("**", 0, start)
            yield score, (start, end)
