"""Attention over packed tokens and the prefix cache, registered with transformers."""

from collections.abc import Callable, Hashable
from contextlib import nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface, AttentionMaskInterface

from anchorlens.engine.cache import PrefixCache
from anchorlens.engine.tiles import EditedPairs, Stack

IMPLEMENTATION = "anchorlens"

# From here on, bfloat16 rounds a score by more than a sixteenth.
_LARGEST_ROUNDED_SCORE = 32

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class LayerRule:
    """The model's own rule for which places see which, such as a sliding window.

    It travels where transformers expects a mask, and is applied to the tokens' original places.
    """

    allows: Callable[..., Tensor]


@dataclass(frozen=True)
class _Scoring:
    scaling: float
    softcap: float | None
    sinks: Tensor | None


class PackedAttention:
    """The attention of one forward pass, layer after layer."""

    def __init__(self, cache: PrefixCache, slots: Tensor, stacks: list[Stack], seats: Tensor) -> None:
        self.layer = 0
        self._cache = cache
        self._slots = slots
        self._stacks = stacks
        self._seats = seats
        self._prepared: dict[Hashable, Any] = {}

    def attend(self, query: Tensor, key: Tensor, value: Tensor, rule: LayerRule, scoring: _Scoring) -> Tensor:
        """All tensors are [tokens, heads, width]."""
        device = query.device
        slots = self._on(self._slots, device)
        keys = self._cache.write(self.layer, "key", slots, key.to(query.dtype))
        values = self._cache.write(self.layer, "value", slots, value.to(query.dtype))
        query, outputs = query.contiguous(), []
        for stack in self._stacks:
            mask = self._mask(stack, rule, query, query.shape[1] // key.shape[1])
            arguments = (stack, self.layer, query, keys, values, mask, scoring)
            if torch.is_grad_enabled():
                # Recomputing on the way back keeps one stack's attention map in memory, not every layer's.
                outputs.append(checkpoint(self._attend_stack, *arguments, use_reentrant=False))
            else:
                outputs.append(self._attend_stack(*arguments))
        self.layer += 1
        joined = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
        return joined.index_select(0, self._output_rows(query.shape[1], device)).unflatten(0, query.shape[:2])

    def _output_rows(self, heads: int, device: torch.device) -> Tensor:
        """Each token's and head's row among the stacks' [tiles, heads, queries] outputs, laid end to end."""

        def make() -> Tensor:
            before, queries, rank = self._seats[:, :, None]
            return (before * heads + torch.arange(heads) * queries + rank).flatten().to(device)

        return self._once((heads, device), make)

    def _attend_stack(
        self,
        stack: Stack,
        layer: int,
        query: Tensor,
        keys: Tensor,
        values: Tensor,
        mask: Tensor,
        scoring: _Scoring,
    ) -> Tensor:
        key, value = self._gathered(keys, stack.slots), self._gathered(values, stack.slots)
        # Heads that share a key head become further queries, so keys are never repeated.
        folded = self._gathered(query, stack.rows).view(*key.shape[:2], -1, query.shape[2])
        if stack.blocks or stack.scales or scoring.softcap or scoring.sinks is not None:
            output = self._weights(stack, layer, folded, key, mask, scoring).to(value.dtype) @ value
        else:
            output = _unedited(folded, key, value, mask, scoring.scaling)
        return output.flatten(0, 2)

    def _gathered(self, vectors: Tensor, index: Tensor) -> Tensor:
        """From [rows, heads, width] and [tiles, n], a contiguous [tiles, heads, n, width] in one copy."""
        heads, device = vectors.shape[1], vectors.device
        cells = self._once(
            (id(index), heads, device),
            lambda: index.to(device)[:, None] * heads + torch.arange(heads, device=device)[:, None],
        )
        return vectors.flatten(0, 1).index_select(0, cells.flatten()).unflatten(0, cells.shape)

    def _weights(
        self, stack: Stack, layer: int, query: Tensor, key: Tensor, mask: Tensor, scoring: _Scoring
    ) -> Tensor:
        """The attention map written out, for what no fused kernel offers."""
        scores = (query @ key.transpose(2, 3)).float() * scoring.scaling
        if scoring.softcap:
            scores = torch.tanh(scores / scoring.softcap) * scoring.softcap
        folded_shape = scores.shape
        tiles, queries, keys = stack.visible.shape
        scores = (scores + mask).view(tiles, -1, queries, keys)
        if stack.blocks:
            scores = scores.flatten().index_add(0, *self._cells(stack.blocks, layer, scores)).view_as(scores)
        if scoring.sinks is None:
            weights = scores.softmax(-1)
        else:
            sinks = scoring.sinks.float().view(1, -1, 1, 1).expand(tiles, -1, queries, 1)
            weights = torch.cat([scores, sinks], -1).softmax(-1)[..., :-1]
        if stack.scales:
            weights = weights.flatten().scatter_reduce(0, *self._cells(stack.scales, layer, scores), "prod")
        return weights.reshape(folded_shape)

    def _cells(self, pairs: EditedPairs, layer: int, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Where the pairs lie in the flattened [tiles, heads, queries, keys] map, and their values."""
        _, heads, queries, keys = scores.shape
        tile, query, key = self._on(pairs.cells, scores.device)
        head = torch.arange(heads, device=scores.device)[:, None]
        index = ((tile * heads + head) * queries + query) * keys + key
        by_layer = self._once((id(pairs), scores.device), lambda: pairs.values.to(scores.device).unbind())
        return index.flatten(), by_layer[layer].flatten()

    def _mask(self, stack: Stack, rule: LayerRule, query: Tensor, fold: int) -> Tensor:
        def make() -> Tensor:
            readers = stack.query_places.to(query.device)[:, :, None]
            read = stack.key_places.to(query.device)[:, None, :]
            visible = stack.visible.to(query.device) & rule.allows(0, 0, readers, read)
            # Not minus infinity: a padding query sees nothing, and must not turn into a NaN.
            mask = query.new_zeros(visible.shape).masked_fill_(~visible, torch.finfo(query.dtype).min)
            return mask.repeat(1, fold, 1)[:, None]

        return self._once((id(stack), rule, fold, query.device, query.dtype), make)

    def _on(self, tensor: Tensor, device: torch.device) -> Tensor:
        return self._once((id(tensor), device), lambda: tensor.to(device))

    def _once(self, name: Hashable, make: Callable[[], T]) -> T:
        """Made once a pass, so that no later layer waits on the host."""
        if name not in self._prepared:
            self._prepared[name] = make()
        return self._prepared[name]


def _unedited(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scaling: float) -> Tensor:
    if key.is_cpu and key.dtype == torch.bfloat16:
        # The CPU's fused kernel takes nearly twice as long as two products, but it does not round the scores.
        scores = torch.add(mask, query @ key.mT, alpha=scaling)
        peaks = scores.amax(-1).abs()
        # A padding query's peak is the mask's own value.
        if not ((peaks >= _LARGEST_ROUNDED_SCORE) & (peaks < 1e30)).any():
            return scores.softmax(-1) @ value
    # Not cuDNN's kernel, which makes a plan for each new shape.
    with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]) if key.is_cuda else nullcontext():
        return scaled_dot_product_attention(query, key, value, mask, scale=scaling)


# Not a keyword argument, because some architectures drop those on the way to attention.
current_pass: ContextVar[PackedAttention] = ContextVar("current_pass")


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: LayerRule,
    scaling: float | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    scoring = _Scoring(query.shape[-1] ** -0.5 if scaling is None else scaling, softcap, s_aux)
    query, key, value = (vectors[0].transpose(0, 1) for vectors in (query, key, value))
    return current_pass.get().attend(query, key, value, attention_mask, scoring)[None], None


def _layer_rule(mask_function: Callable[..., Tensor], **_: Any) -> LayerRule:
    return LayerRule(mask_function)


AttentionInterface.register(IMPLEMENTATION, _attention)
AttentionMaskInterface.register(IMPLEMENTATION, _layer_rule)
