"""The public interface for a researcher's own experiment on a stored run."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from anchorlens.config import SITES, choose
from anchorlens.engine import Taps
from anchorlens.engine.requests import LOGPROB
from anchorlens.errors import UserError
from anchorlens.experiments.cell import Cell
from anchorlens.experiments.view import View
from anchorlens.language_model import LanguageModel, StateTable, state_name
from anchorlens.probes.crossfit import out_of_fold
from anchorlens.records import Span
from anchorlens.transcript import Places, Transcript


class Lab:
    """Change `samples` with their `block`, `scale` and `patch`, and read the outcome back as tensors."""

    def __init__(self, cell: Cell, model: LanguageModel) -> None:
        self._cell, self._model = cell, model
        self._encoder = model.transcriber(cell.config.style).encoder
        self._views: dict[tuple[str, str], View] = {}
        self.samples: list[Transcript] = cell.transcripts
        """The run's samples, without the refusals."""
        self.correct = torch.from_numpy(cell.correct)
        self.layers: int = model.identity.layers
        self.heads: int = model.engine.anatomy.heads

    def text(self, sample: Transcript, places: Iterable[int] | None = None) -> str:
        """What the tokens at `places` (all) spell."""
        return self._encoder.decode(sample.tokens if places is None else sample.ids(places))

    def encode(self, text: str) -> list[int]:
        """Token ids to patch in."""
        return self._encoder.encode(self._encoder.as_text(text)).ids

    def places(self, sample: Transcript, span: str | Span) -> Places:
        """The tokens of a (start, end) in `text(sample)`, or of a string's first place from the question on.

        A string that only comes before the question is found there.
        """
        whole = self.text(sample)
        if isinstance(span, str):
            question_start = len(self.text(sample, range(min(sample.question, default=0))))
            start = whole.find(span, question_start)
            start = whole.rfind(span) if start < 0 else start
            span = (start, start + len(span))
        if not 0 <= span[0] < span[1] <= len(whole):
            raise UserError(f"That text is not in sample {sample.sample}. See it with lab.text(sample).")
        return self._encoder.covering(sample.tokens, whole, span)

    def states(
        self,
        samples: Sequence[Transcript],
        *,
        site: str = "mlp",
        position: str = "exact_answer",
        layers: Iterable[int] | None = None,
    ) -> Tensor:
        """[samples, layers, width]. Layers above the last one asked for are not run."""
        taps = Taps(choose("site", site, SITES), self._model.all_layers if layers is None else tuple(layers))
        if not taps.layers or not set(taps.layers) <= set(self._model.all_layers):
            raise UserError(f"Choose layers from 0 to {self.layers - 1}.")
        table = StateTable(self._model, taps, [position], len(samples))
        for index, result in self._model.read(samples, taps, [position]):
            table.put(index, samples[index], result)
        return table.tensors[state_name(taps.sites[0], position)].transpose(0, 1)

    def scores(
        self, samples: Sequence[Transcript], *, site: str | None = None, position: str | None = None
    ) -> Tensor:
        """[seeds, samples, layers]: the probability of "correct", from probes that never saw the sample."""
        cell = self._cell
        where = (site or cell.config.sites[0], position or cell.config.positions[0])
        if where not in cell.config.views:
            raise UserError(f"The run has no probes for {where}. See --sites and --positions.")
        if where not in self._views:
            self._views[where] = View(cell, *where)
        folds = cell.folds[:, np.searchsorted(cell.probed, [sample.sample or 0 for sample in samples])]
        states = self.states(samples, site=where[0], position=where[1]).unbind(1)
        probes = self._views[where].probes.layers
        logits = [
            out_of_fold(probe.logits(state).numpy(), folds)
            for probe, state in zip(probes, states, strict=True)
        ]
        return torch.from_numpy(np.stack(logits, axis=2)).sigmoid()

    def logprobs(self, samples: Sequence[Transcript]) -> Tensor:
        """[samples]: the log-probability of each response."""
        totals = torch.empty(len(samples))
        for index, result in self._model.read(samples, Taps(), [], scored=True):
            totals[index] = result.token_scores[:, LOGPROB].sum()
        return totals
