"""Numbers that describe a response, from its token probabilities and its words."""

import math
import re
from collections.abc import Sequence

import torch
from torch import Tensor

from anchorlens.engine import Result
from anchorlens.engine.requests import BEST, ENTROPY, LOGPROB, RUNNER_UP
from anchorlens.transcript import Transcript

_WORD = re.compile(r"\w+")


def answer_text(transcript: Transcript) -> str:
    return transcript.response[slice(*transcript.answer_span)] if transcript.answer_span else ""


def token_features(question: str, transcript: Transcript, result: Result, places: Sequence[int]) -> Tensor:
    """Of the response's tokens at `places`, and of its exact answer among them."""
    table = result.token_scores.tolist()

    def rows(chosen: Sequence[int]) -> list[list[float]]:
        return [table[place - transcript.response_start] for place in chosen] or [[0.0] * 4]

    whole, answer = rows(places), rows(transcript.exact_answer or places)
    logprobs = [row[LOGPROB] for row in whole]
    summary = [sum(logprobs), _mean(logprobs), min(logprobs), _mean([row[ENTROPY] for row in whole])]
    surprises = [-row[LOGPROB] for row in answer]
    entropies = [row[ENTROPY] for row in answer]
    margins = [row[BEST] - row[RUNNER_UP] for row in answer]
    unsaid = -float(result.watched.logsumexp(0))
    said = _words(answer_text(transcript))
    return torch.tensor(
        [
            *summary,
            # On a logarithmic scale, since what separates 99% from 99.9% matters as much as 50% from 90%.
            *map(_log, (-summary[0], sum(surprises), max(surprises), surprises[0], surprises[-1], unsaid)),
            *map(_log, (_mean(surprises[1:] or [0.0]), max(entropies), entropies[0], _mean(entropies))),
            *map(math.log1p, (min(margins), margins[0], sum(row[BEST] - row[LOGPROB] for row in whole))),
            math.log(len(whole)),
            math.log(len(answer)),
            math.log1p(len(transcript.question)),
            _overlap(said, _words(question)),
            float(any(map(str.isdigit, said))),
            float(said in ({"yes"}, {"no"})),
        ]
    )


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def _overlap(words: set[str], others: set[str]) -> float:
    return len(words & others) / max(len(words), 1)


def _mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)


def _log(value: float) -> float:
    return math.log(max(value, 0) + 0.01)
