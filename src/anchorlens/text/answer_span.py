"""Find the entity in a response that answers the question, with no sight of the gold answer."""

import regex

from anchorlens.errors import UserError
from anchorlens.records import Span
from anchorlens.text.answer_candidates import LONGEST_PHRASE_WORDS, is_asked, is_number
from anchorlens.text.answer_clues import Asked, candidates_with_clues, weigh
from anchorlens.text.function_words import AUXILIARIES, UNSPACED, word_set
from anchorlens.text.words import (
    Word,
    find_words,
    has_letter_or_digit,
    locate,
    locate_verbatim,
    sentence_spans,
    span_of,
)

SENTENCES_READ = 4
WORDS_READ_PER_SENTENCE = 80
BOLD_WEIGHT = 2
CLOSE_CALL = 0.7
"""Scores are in log-odds, so a candidate within this of the best is at least half as likely."""
LONGEST_ANSWER_WORDS = 12

_YES_OR_NO = regex.compile(
    r"(?i)[\W_]*+(yes|no)\b(?=[*_]*+\s*+(?:[,!;:—\n]|\.(?!\s*\d)|$)| (?-i:it|he|she|they|there|both)\b)"
)
_LABEL = regex.compile(
    r"(?i)[\W_]*+(?:(?:(?:final |short )?answer|a)[*_]*:|(?:sure|certainly|of course)[!,.])"
)
_SENTENCE_SUBJECTS = word_set("it he she they that")


def answer_span(question: str, response: str, given: str | None = None) -> Span | None:
    """The entity that answers; None only if the response has no letter or digit."""
    if given and given.strip():
        return _locate_given(response, given)
    if not has_letter_or_digit(response):
        return None
    if verdict := _YES_OR_NO.match(response):
        return verdict.span(1)
    sentences, asked = opening_sentences(response), Asked(question)
    if _is_bare(response, sentences[0], asked.stems):
        return _with_attached_signs(response, span_of(sentences[0]))
    return _with_attached_signs(response, _best_candidate(response, sentences, asked))


def _best_candidate(response: str, sentences: list[list[Word]], asked: Asked) -> Span:
    scored = [
        (weigh(clues) + BOLD_WEIGHT * response.endswith("**", 0, found.words[0].start), span_of(found.words))
        for found, clues in candidates_with_clues(response, sentences, asked)
    ]
    if not scored:
        return span_of(sentences[0])
    (top_score, best), *others = sorted(scored, key=lambda pair: -pair[0])
    # A close call within one sentence takes in both, so that the last token has seen whichever answers.
    for score, other in others:
        if top_score - score > CLOSE_CALL or asked.offers_choice:
            break
        start, end = min(best[0], other[0]), max(best[1], other[1])
        within_sentence = any(words[0].start <= start and end <= words[-1].end for words in sentences)
        if within_sentence and len(response[start:end].split()) <= LONGEST_ANSWER_WORDS:
            best = start, end
    return best


def opening_sentences(response: str) -> list[list[Word]]:
    """The words in which to look for the answer, after any lead-in such as "Answer:" or "Sure!"."""
    label = _LABEL.match(response)
    offset = label.end() if label and has_letter_or_digit(response[label.end() :]) else 0
    return [
        find_words(response, (start + offset, end + offset))[:WORDS_READ_PER_SENTENCE]
        for start, end in sentence_spans(response[offset:])[:SENTENCES_READ]
    ] or [find_words(response)[:WORDS_READ_PER_SENTENCE]]


def _locate_given(response: str, given: str) -> Span:
    place = next(iter(locate(response, given)), None) or locate_verbatim(response, given)
    if place is None:
        raise UserError(
            f"exact_answer {given!r} is not in the response {response[:80]!r}. "
            "Copy it from the response, or leave the cell empty to have it found."
        )
    return place


def _is_bare(response: str, words: list[Word], asked: set[str]) -> bool:
    """The sentence is only an answer: it has no verb of its own and does not restate the question."""
    if response.startswith(":", words[-1].end) or len(words) > 2 * LONGEST_PHRASE_WORDS:
        return False
    common = [word for word in words if not word.capitalised and not is_number(word)]
    if any(word.key in AUXILIARIES or word.key in UNSPACED for word in common):
        return False
    content = [word for word in common if not word.is_function]
    if content and words[0].key in _SENTENCE_SUBJECTS:
        return False
    echoes = any(is_asked(word, asked) for word in content)
    return not content or len(words) <= 2 or (len(words) <= LONGEST_PHRASE_WORDS and not echoes)


def _with_attached_signs(response: str, span: Span) -> Span:
    """Take in the sign of "-40" or "$5", and the bracket that closes "Mercury (planet)"."""
    start, end = span
    if start and response[start - 1] in "-−$£€¥" and response[start].isdigit():
        start -= not response[start - 2 : start - 1].isalnum()
    if response.startswith(")", end) and response.count("(", start, end) > response.count(")", start, end):
        end += 1
    return start, end
