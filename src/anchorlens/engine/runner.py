"""One forward pass through the stock modules, which are left as they were found."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from anchorlens.engine.architectures import Anatomy
from anchorlens.engine.attention import IMPLEMENTATION, PackedAttention, current_pass
from anchorlens.engine.cache import PrefixCache
from anchorlens.engine.jobs import Job, Piece
from anchorlens.engine.requests import Taps
from anchorlens.engine.tiles import TileShape, lay_out

# A pass borrows the model, and two engines may have been given the same one.
_BORROWING = threading.Lock()


@dataclass
class Harvest:
    """What a pass is to yield, as (job, place, row) for each token, and then what it yielded."""

    reads: list[tuple[Job, int, int]] = field(default_factory=list)
    predictions: list[tuple[Job, int, int]] = field(default_factory=list)
    states: Tensor | None = None
    """[reads, sites, layers, width]"""
    logits: Tensor | None = None

    def consider(self, job: Job, place: int, row: int) -> None:
        if place in job.unread:
            self.reads.append((job, place, row))
        if job.predicts_at(place):
            self.predictions.append((job, place, row))


class _DeepEnough(Exception):
    """Ends a pass whose later layers and output head nobody needs."""


class Runner:
    def __init__(self, model: Any, anatomy: Anatomy) -> None:
        self.model = model
        self.anatomy = anatomy
        self.device: torch.device = model.get_input_embeddings().weight.device
        self.tile_shape = TileShape(8, 32, 1.4) if self.device.type == "cpu" else TileShape(16, 128, 4.0)
        self._modules = list(model.modules())

    def packed(self, pieces: Sequence[Piece], cache: PrefixCache, taps: Taps, depth: int) -> Harvest:
        """The fast path: the pieces of many jobs, end to end in one row."""
        harvest = Harvest()
        tokens: list[int] = []
        places: list[int] = []
        slots: list[int] = []
        for piece in pieces:
            for place in piece.places:
                harvest.consider(piece.job, place, len(tokens))
                tokens.append(piece.job.tokens[place])
                places.append(place)
            slots += piece.job.slots[piece.start : piece.stop]
        stacks, seats = lay_out(pieces, self.tile_shape, self.anatomy.layers, self.anatomy.heads)
        attention = PackedAttention(cache, torch.tensor(slots), stacks, seats)
        entered = current_pass.set(attention)
        try:
            # With no mask at all, transformers would take each jump in position for a new sequence.
            self.forward(tokens, places, torch.ones(1, len(tokens)), IMPLEMENTATION, harvest, taps, depth)
        finally:
            current_pass.reset(entered)
        if attention.layer != depth:
            raise NotImplementedError(f"{attention.layer} calls of attention in {depth} layers")
        return harvest

    def plain(self, job: Job, taps: Taps, depth: int) -> Harvest:
        """The slow path: one job from its first token on, under the model's own eager attention."""
        harvest = Harvest()
        places = list(range(job.places[-1] + 1))
        for place in places:
            harvest.consider(job, place, place)
        mask = torch.tensor([[place not in job.hidden for place in places]]).long()
        self.forward(job.tokens[: len(places)], places, mask, "eager", harvest, taps, depth)
        return harvest

    def forward(
        self,
        tokens: Sequence[int],
        places: Sequence[int],
        mask: Tensor,
        implementation: str,
        harvest: Harvest,
        taps: Taps,
        depth: int,
    ) -> None:
        on_device = partial(torch.tensor, dtype=torch.long, device=self.device)
        read_rows = on_device([row for _, _, row in harvest.reads])
        kept: dict[tuple[str, int], Tensor] = {}

        def keep(site: str, layer: int, output: Tensor) -> None:
            state = output.reshape(len(tokens), -1).index_select(0, read_rows.to(output.device))
            scale = 1.0 if site == "residual" else self.anatomy.branch_scale
            kept[site, layer] = (state if scale == 1.0 else state * scale).to(self.device)

        def stop(_: Tensor) -> None:
            raise _DeepEnough

        tapped = [(site, layer) for site in taps.sites for layer in taps.layers] if harvest.reads else []
        hooks: list[tuple[torch.nn.Module, Callable[[Tensor], None]]] = [
            (self.anatomy.sites[site][layer], partial(keep, site, layer)) for site, layer in tapped
        ]
        if not harvest.predictions:
            hooks.append((self.anatomy.sites["residual"][depth - 1], stop))
        with self._borrowed(implementation, hooks), suppress(_DeepEnough):
            harvest.logits = self.model(
                input_ids=on_device([tokens]),
                position_ids=on_device([places]),
                attention_mask=mask.to(self.device),
                use_cache=False,
                logits_to_keep=on_device([row for _, _, row in harvest.predictions]),
            ).logits[0]
        if tapped:
            states = torch.stack([kept[tap] for tap in tapped], dim=1)
            harvest.states = states.unflatten(1, (len(taps.sites), len(taps.layers))).cpu()

    @contextmanager
    def _borrowed(
        self, implementation: str, hooks: list[tuple[torch.nn.Module, Callable[[Tensor], None]]]
    ) -> Iterator[None]:
        config = self.model.config.get_text_config()
        with _BORROWING, ExitStack() as undo:
            undo.callback(setattr, config, "_attn_implementation", config._attn_implementation)
            config._attn_implementation = implementation
            for module in self._modules:
                if module.training:
                    undo.callback(setattr, module, "training", True)
                    module.training = False
            for module, hook in hooks:
                undo.callback(module.register_forward_hook(partial(_on_output, hook)).remove)
            yield


def _on_output(hook: Callable[[Tensor], None], _module: Any, _inputs: Any, output: Any) -> None:
    hook(output[0] if isinstance(output, tuple | list) else output)
