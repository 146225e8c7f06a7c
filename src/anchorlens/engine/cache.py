"""Keys and values, one slot for each computed token, with a prefix tree over the slots."""

from collections import OrderedDict

import torch
from torch import Tensor

Node = tuple[int, int, int]
"""The slot of the token before, the token id, and its place in the sequence."""

ROOT = -1
_FIRST_CAPACITY = 2048
# Rows that are never written cost a CPU no memory, while each growth of a pool costs a copy and new pages.
_LEAST_POOL_ROWS = 8192
SPARE_TOKENS = 1024


class PrefixCache:
    def __init__(self, spare: int) -> None:
        """Up to `spare` tokens that no job uses are kept for jobs to come."""
        self._spare = spare
        self._capacity = 0
        self._free: list[int] = []
        self._slot_of: dict[Node, int] = {}
        self._node_of: dict[int, Node] = {}
        self._users: dict[int, int] = {}
        # Children go idle before their parents, so evicting the oldest never orphans a node.
        self._idle: OrderedDict[int, None] = OrderedDict()
        self._pools: dict[tuple[int, str], Tensor] = {}

    def join(self, node: Node) -> int | None:
        """The slot that already holds this token after this prefix, if there is one."""
        slot = self._slot_of.get(node)
        if slot is not None:
            self._users[slot] += 1
            self._idle.pop(slot, None)
        return slot

    def allocate(self, node: Node | None) -> int:
        """A new slot. Others can join it if `node` is given, is new, and has a shared parent."""
        if not self._free:
            self._make_room()
        slot = self._free.pop()
        if node and node not in self._slot_of and (node[0] == ROOT or node[0] in self._node_of):
            self._slot_of[node], self._node_of[slot], self._users[slot] = slot, node, 1
        return slot

    def release(self, slots: list[int]) -> None:
        for slot in reversed(slots):
            if slot not in self._node_of:
                self._free.append(slot)
                continue
            self._users[slot] -= 1
            if not self._users[slot]:
                self._idle[slot] = None

    def write(self, layer: int, kind: str, slots: Tensor, vectors: Tensor) -> Tensor:
        """Store [tokens, heads, width] `vectors`, and return the layer's whole pool."""
        pool = self._pools.get((layer, kind))
        if pool is None or len(pool) < self._capacity:
            rows = max(self._capacity, _LEAST_POOL_ROWS) if vectors.is_cpu else self._capacity
            grown = vectors.new_empty((rows, *vectors.shape[1:]))
            if pool is not None:
                grown[: len(pool)] = pool
            pool = self._pools[layer, kind] = grown
        pool = pool[: self._capacity]
        pool.index_copy_(0, slots, vectors.detach())
        return torch.index_copy(pool, 0, slots, vectors) if vectors.requires_grad else pool

    def _make_room(self) -> None:
        if len(self._idle) > self._spare:
            slot, _ = self._idle.popitem(last=False)
            del self._slot_of[self._node_of.pop(slot)], self._users[slot]
            self._free.append(slot)
        else:
            grown = max(_FIRST_CAPACITY, self._capacity * 3 // 2)
            self._free.extend(reversed(range(self._capacity, grown)))
            self._capacity = grown
