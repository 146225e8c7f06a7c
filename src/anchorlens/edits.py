"""Changes to attention, as values that can be printed and compared."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True, kw_only=True)
class Edit:
    """The attention that `readers` pay to earlier `keys`, both given as places in the sequence.

    `None` means all. A token's attention to itself is never edited.
    """

    keys: tuple[int, ...]
    readers: tuple[int, ...] | None = None
    layers: tuple[int, ...] | None = None
    heads: tuple[int, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class Block(Edit):
    """Remove the attention before the softmax, so that the other weights renormalise."""

    @property
    def is_total(self) -> bool:
        return self.readers is None and self.layers is None and self.heads is None


@dataclass(frozen=True, kw_only=True)
class Scale(Edit):
    """Multiply the attention after the softmax, with no renormalising."""

    factor: float | Tensor
    """A number, or a tensor that broadcasts to [all layers, all heads, readers, keys]."""
