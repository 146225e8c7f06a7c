"""One model on one question set: its graded responses, and the folds and draws that experiments share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from anchorlens.config import StudyConfig
from anchorlens.experiments import stages
from anchorlens.language_model import LanguageModel
from anchorlens.probes.crossfit import seeded_subset
from anchorlens.probes.folds import SEEDS, assign_folds, group_questions
from anchorlens.probes.intervals import Bootstrap
from anchorlens.records import ModelIdentity, QuestionSet
from anchorlens.store import Shard, Stage
from anchorlens.text.grading import Grader, graded
from anchorlens.transcript import Transcript

Work = Callable[[LanguageModel, Sequence[Any]], Shard]


class Stages(Protocol):
    """Makes a stage's shards, or finds them stored."""

    def through_model(self, name: str, work: Work, items: Sequence[Any]) -> Stage: ...

    def each(self, task: Callable[[LanguageModel, Sequence[Any]], Any], items: Sequence[Any]) -> list[Any]:
        """An output for each item, not stored."""

    def computed(self, name: str, inputs: object, compute: Callable[[], Shard]) -> Stage: ...


class Cell:
    """Arrays called `correct`, `groups` and so on cover the probed samples: those that gave an answer."""

    def __init__(
        self,
        model: ModelIdentity,
        data: QuestionSet,
        config: StudyConfig,
        store: Stages,
        grading: Grader | Sequence[tuple[bool, ...]],
    ) -> None:
        """`grading` is a grader, or the (correct, refused) that one gave each response earlier."""
        self.model, self.data, self.config, self.store = model, data, config, store
        self.responses = store.through_model(
            "respond", partial(stages.respond, config=config), data.questions
        )
        records = self.responses.records()
        self.all_transcripts = [
            replace(Transcript.from_json(record["transcript"]), sample=sample)
            for sample, record in enumerate(records)
        ]
        if callable(grading):
            pairs = zip(data.questions, records, strict=True)
            grading = [graded(question, record["visible"], grading) for question, record in pairs]
        self.all_correct, self.all_refused = np.array(grading).T
        self.all_said_idk: list[bool | None] = [None] * len(records)
        """Filled in by the `idk` experiment."""
        self.probed = np.flatnonzero(~self.all_refused)
        self.questions = [data.questions[sample] for sample in self.probed]
        self.transcripts = [self.all_transcripts[sample] for sample in self.probed]
        self.correct = self.all_correct[self.probed]

    @cached_property
    def groups(self) -> np.ndarray:
        return group_questions(self.data.questions)[self.probed]

    @cached_property
    def folds(self) -> np.ndarray:
        """[seeds, samples]. Raises `TooFewSamples`."""
        return assign_folds(self.groups, self.correct, self.config.seed)

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap(self.groups, SEEDS, self.config.seed)

    @cached_property
    def knocked(self) -> Stage:
        return self.read(
            "knockout", [self.knock_out(t, t.exact_question) for t in self.transcripts], scored=True
        )

    @cached_property
    def control_rows(self) -> np.ndarray:
        """The seeded sample on which controls that need a pass of their own are run."""
        possible = np.flatnonzero([bool(t.exact_question and t.other_question) for t in self.transcripts])
        return possible[seeded_subset(len(possible), self.config.control_samples, self.config.seed)]

    def knock_out(self, transcript: Transcript, keys: Sequence[int]) -> Transcript:
        if self.config.knockout == "after_softmax":
            return transcript.scale(keys, 0.0)
        return transcript.block(keys)

    def read(self, name: str, transcripts: Sequence[Transcript], *, scored: bool = False) -> Stage:
        """The states of changed transcripts, at the study's sites and positions."""
        return self.store.through_model(
            name, partial(stages.read, config=self.config, scored=scored), transcripts
        )

    def random(self, purpose: str) -> np.random.Generator:
        """The same draws whichever other experiments run."""
        return np.random.default_rng([self.config.seed, *purpose.encode()])
