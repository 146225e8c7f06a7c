"""A loaded model as experiments and detectors use it: questions and transcripts in, states out."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from anchorlens.config import ModelOptions, PromptStyle
from anchorlens.engine import Decoding, ModelSource, Request, Result, Taps, load_model
from anchorlens.records import Question
from anchorlens.text.transcriber import Transcriber
from anchorlens.transcript import Transcript


class LanguageModel:
    def __init__(self, source: ModelSource, options: ModelOptions) -> None:
        self._loaded = load_model(source, options)
        self._transcribers: dict[PromptStyle, Transcriber] = {}
        self.identity = self._loaded.identity
        self.engine = self._loaded.engine
        self.all_layers = tuple(range(self.identity.layers))
        self.on_result: Callable[[], None] = lambda: None
        """Called for each finished request, to move a progress bar."""

    def transcriber(self, style: PromptStyle) -> Transcriber:
        if style not in self._transcribers:
            self._transcribers[style] = Transcriber(self._loaded.tokenizer, style, self._loaded.end_tokens)
        return self._transcribers[style]

    def stream(self, requests: Sequence[Request], taps: Taps) -> Iterator[tuple[int, Result]]:
        for finished in self.engine.stream(requests, taps):
            self.on_result()
            yield finished

    def too_long(self, questions: Sequence[Question], style: PromptStyle) -> list[str | None]:
        """For each question that does not fit the model together with its response, the reason."""
        transcriber = self.transcriber(style)
        lengths = [transcriber.longest(question) for question in questions]
        limit = self.identity.context
        return [
            f"needs {length} tokens with its response, and the model takes {limit}"
            if length > limit
            else None
            for length in lengths
        ]

    def respond(
        self, questions: Sequence[Question], style: PromptStyle, taps: Taps
    ) -> Iterator[tuple[int, Transcript, Result]]:
        """Generate greedily, or take a row's own response. States run from the prompt's last token on."""
        transcriber = self.transcriber(style)
        greedy = Decoding(transcriber.max_new_tokens, transcriber.end_tokens)
        transcripts = [transcriber.transcribe(question) for question in questions]
        requests = [
            Request(
                transcript.tokens,
                read=range(transcript.response_start - 1, len(transcript.tokens)) if taps.sites else (),
                score_from=transcript.response_start,
                decoding=greedy if question.response is None else None,
            )
            for question, transcript in zip(questions, transcripts, strict=True)
        ]
        for index, result in self.stream(requests, taps):
            transcript, question = transcripts[index], questions[index]
            if question.response is None:
                transcript = transcriber.with_generated(
                    transcript, question, result.new_tokens, result.cut_off
                )
            yield index, transcript, result

    def read(
        self, transcripts: Sequence[Transcript], taps: Taps, positions: Sequence[str], *, scored: bool = False
    ) -> Iterator[tuple[int, Result]]:
        """Run transcripts, with their edits, as far as `positions` and `scored` need."""
        requests = [
            Request(
                transcript.tokens,
                transcript.edits,
                read=[transcript.place(position) for position in positions],
                score_from=transcript.response_start if scored else None,
            )
            for transcript in transcripts
        ]
        return self.stream(requests, taps)


class StateTable:
    """Collects states by site and position, each as [layers, samples, width]."""

    def __init__(self, model: LanguageModel, taps: Taps, positions: Sequence[str], samples: int) -> None:
        shape = (len(taps.layers), samples, model.identity.width)
        dtype = getattr(torch, model.identity.dtype)
        self._cells = [
            (rank, site, position) for rank, site in enumerate(taps.sites) for position in positions
        ]
        self.tensors: dict[str, Tensor] = {
            state_name(site, position): torch.empty(shape, dtype=dtype) for _, site, position in self._cells
        }

    def put(self, sample: int, transcript: Transcript, result: Result) -> None:
        for rank, site, position in self._cells:
            self.tensors[state_name(site, position)][:, sample] = result.states[transcript.place(position)][
                rank
            ]


def state_name(site: str, position: str) -> str:
    return f"{site}.{position}"
