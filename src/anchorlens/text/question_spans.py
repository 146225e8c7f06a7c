"""Find a question's subject and the property that it asks for."""

from collections.abc import Iterable

import regex

from anchorlens.errors import UserError
from anchorlens.records import Question, Span
from anchorlens.text.function_words import (
    ARTICLES,
    AUXILIARIES,
    COPULAS,
    EMPTY_HEADS,
    NAME_JOINERS,
    PREPOSITIONS,
    WH_WORDS,
)
from anchorlens.text.words import (
    Word,
    find_quotations,
    find_runs,
    find_words,
    locate,
    locate_verbatim,
    span_of,
)

SHORT_QUESTION_WORDS = 11
"""Up to this length, nearly every content word is the subject or the property."""
LONGEST_SUBJECT_WORDS = 7
LONGEST_PROPERTY_WORDS = 3

_TITLE_JOINERS = NAME_JOINERS | {"and", "a", "in", "on", "to", "for", "at", "with", "from", "'s"}
_ATTACHED = regex.compile(r"(?:[!)]+|\.(?=[?'’,]))?")


def question_spans(question: Question) -> list[Span]:
    """Sorted, non-overlapping spans of the question's subject and of the property asked for."""
    text = question.question
    given = [_locate_given(question, exact) for exact in question.exact_question or () if exact.strip()]
    if given:
        return _merge(text, given, across="")
    words = find_words(text)
    subject = _locate(text, question.subject or "")
    if subject:
        others = [word for word in words if word.end <= subject[0] or word.start >= subject[1]]
        return sorted([subject, *_merge(text, _relation(question, subject) or _property_beside(others))])
    found = _relation(question, (0, 0)) + _subject_and_property(text, words)
    return _merge(text, found or [(word.start, word.end) for word in words])


def _locate(text: str, phrase: str) -> Span | None:
    places = locate(text, phrase)
    # The film "Who" in "Who directed Who?": a question's first word is seldom its subject.
    if len(places) > 1 and places[0][0] == 0:
        return places[1]
    return places[0] if places else None


def _locate_given(question: Question, exact: str) -> Span:
    place = _locate(question.question, exact) or locate_verbatim(question.question, exact)
    if place is None:
        raise UserError(
            f"Row {question.row}: exact_question {exact!r} is not in the question. "
            "Copy it from the question, or leave the cell empty to have it found."
        )
    return place


def _relation(question: Question, subject: Span) -> list[Span]:
    """The relation's words outside the subject, less the "of" in a name like "capital of"."""
    content = [word for word in find_words(question.relation or "") if not word.is_function]
    if not question.relation or not content:
        return []
    places = locate(question.question, question.relation[slice(*span_of(content))])
    return [place for place in places if place[1] <= subject[0] or place[0] >= subject[1]][:1]


def _is_content(word: Word) -> bool:
    return not word.is_function


def _property_beside(others: list[Word]) -> list[Span]:
    """The property, given the words that are not the subject."""
    # Where the subject was taken out, its neighbours must not join up.
    content = [(word.start, word.end) for word in others if _is_content(word)]
    if len(content) <= LONGEST_PROPERTY_WORDS:
        return content
    return [(word.start, word.end) for word in _asked_for(others)] or content[:1]


def _asked_for(words: list[Word]) -> list[Word]:
    """The head of the wh-phrase: the first common words after "which", or else the last before it."""
    asking = [index for index, word in enumerate(words) if word.key in WH_WORDS]
    # In "A man who ... is called what?", the earlier word only opens a relative clause.
    opening = [index for index in asking if index <= 1 or words[index].capitalised]
    choosing = [index for index in asking if words[index].key in ("what", "which", "how")]
    start = (opening[:1] or choosing[-1:] or asking[-1:] or [0])[0]

    def is_common(word: Word) -> bool:
        return _is_content(word) and word.key not in EMPTY_HEADS and not word.capitalised

    after = find_runs(words[start:], is_common, frozenset())
    runs = after[:1] or find_runs(words[:start], is_common, frozenset())[-1:]
    return runs[0][:LONGEST_PROPERTY_WORDS] if runs else []


def _subject_and_property(text: str, words: list[Word]) -> list[Span]:
    # A question that is itself in quotation marks is not a title.
    asking = {word.start for word in words[:1] if word.key in WH_WORDS}
    names = [span for span in find_quotations(text) if span[0] not in asking] + _names(words)
    phrases = find_runs(words, _is_content, NAME_JOINERS - {"of", "the"})
    if len(words) <= SHORT_QUESTION_WORDS:
        spans = names + [span_of(phrase) for phrase in phrases] + _complement(words, phrases)
    else:
        spans = names or _complement(words, phrases) or _longest(phrases, len(words) // 3)
        spans += [(word.start, word.end) for word in _asked_for(words)]
    return [(start, _ATTACHED.match(text, end).end()) for start, end in spans]


def _names(words: list[Word]) -> list[Span]:
    """Capitalised runs and numbers, unless capitals say nothing because all words or none have them."""
    if all(word.capitalised for word in words if word.key.isalpha()):
        return []
    openers = {word.start for word in words if word is words[0] or word.gap.strip()[-1:] in (".", "?", "!")}

    def is_name(word: Word) -> bool:
        if word.start in openers and (word.is_function or word.key in EMPTY_HEADS):
            return False
        return word.capitalised or word.key[0].isdigit()

    runs = find_runs(words, is_name, _TITLE_JOINERS)
    telling = any(word.capitalised and word is not words[0] for run in runs for word in run)
    return [span_of(run) for run in runs] if telling else []


def _complement(words: list[Word], phrases: list[list[Word]]) -> list[Span]:
    """X in "what is the mass of X" and "what colour is X", whole: titles are full of function words."""
    if not phrases:
        return []
    lead = [word.key for word in words if word.end <= phrases[0][0].start]
    rest = [word for word in words if word.start >= phrases[0][-1].end]
    if not lead or not 1 < len(rest) <= LONGEST_SUBJECT_WORDS + 1:
        return []
    link, *subject = rest
    after_noun = lead[-1] in ARTICLES and not COPULAS.isdisjoint(lead) and link.key in ("of", "for")
    after_wh_phrase = lead[-1] in WH_WORDS and link.key in AUXILIARIES
    if subject[0].key == "you" and not after_noun:
        return []
    if subject[-1].key in PREPOSITIONS and not after_noun:
        subject = subject[:-1]
    return [span_of(subject)] if subject and (after_noun or after_wh_phrase) else []


def _longest(phrases: list[list[Word]], word_budget: int) -> list[Span]:
    """With no names to go by, the longest phrases are the most specific."""
    chosen = []
    for phrase in sorted(phrases, key=lambda phrase: phrase[0].start - phrase[-1].end):
        if word_budget > 0:
            chosen.append(span_of(phrase))
            word_budget -= len(phrase)
    return chosen


def _merge(text: str, spans: Iterable[Span], across: str = " ") -> list[Span]:
    """Sort the spans, and join those that overlap or that only `across` parts."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and (start <= merged[-1][1] or text[merged[-1][1] : start] == across):
            merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
        else:
            merged.append((start, end))
    return merged
