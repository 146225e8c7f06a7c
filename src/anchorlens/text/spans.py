"""Exact tokens: the characters of a question and of a response on which the study turns."""

from anchorlens.text.answer_span import answer_span
from anchorlens.text.question_spans import question_spans
from anchorlens.text.words import sentence_spans

__all__ = ["answer_span", "question_spans", "sentence_spans"]
