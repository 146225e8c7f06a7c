"""Lays a pass's packed tokens out for attention.

A tile is a fixed number of neighbouring queries together with the union of the keys that they may see, so a
shared prefix is fetched once for a tile and not once for each row. Tiles of like size are stacked and
attended to in one kernel call.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from anchorlens.edits import Edit, Scale
from anchorlens.engine.jobs import Piece

_MOST_KEYS_IN_A_STACK = 1 << 15


@dataclass(frozen=True)
class TileShape:
    decoding_queries: int
    prompt_queries: int
    key_spread: float
    """A stack's largest tile has at most this many times the keys of its smallest."""


@dataclass(frozen=True)
class EditedPairs:
    """The (query, key) pairs of a stack that edits of one kind touch."""

    cells: Tensor
    """[3, pairs]: tile, query and key."""
    values: Tensor
    """[layers, heads, pairs]: a bias for blocks, a factor for scales."""


@dataclass(frozen=True)
class Stack:
    rows: Tensor
    """[tiles, queries]: each query's row among the packed tokens."""
    slots: Tensor
    """[tiles, keys]"""
    query_places: Tensor
    key_places: Tensor
    visible: Tensor
    """[tiles, queries, keys]"""
    blocks: EditedPairs | None
    scales: EditedPairs | None


@dataclass(frozen=True)
class _Fragment:
    piece: Piece
    first_row: int
    first_query: int


class _Tile:
    def __init__(self, fragments: list[_Fragment]) -> None:
        self.fragments = fragments
        paths = [fragment.piece.job.slots[: fragment.piece.stop] for fragment in fragments]
        self.slots, columns = np.unique(np.concatenate(paths), return_inverse=True)
        self.columns = np.split(columns, np.cumsum([len(path) for path in paths[:-1]], dtype=int))


def lay_out(pieces: Sequence[Piece], shape: TileShape, layers: int, heads: int) -> tuple[list[Stack], Tensor]:
    """The stacks, and [3, tokens]: the queries before each token's tile, those in it, and its rank there."""
    first_rows = np.cumsum([0, *map(len, pieces)])
    stacks = []
    seats = np.empty((3, first_rows[-1]), dtype=np.int64)
    outputs = 0
    for decoding, queries in ((True, shape.decoding_queries), (False, shape.prompt_queries)):
        pairs = zip(pieces, first_rows, strict=False)
        alike = [(piece, int(row)) for piece, row in pairs if (len(piece) == 1) == decoding]
        queries = min(queries, sum(len(piece) for piece, _ in alike))
        for tiles in _group_by_keys(list(_cut_into_tiles(alike, queries)), shape.key_spread):
            stacks.append(_stack(tiles, queries, layers, heads))
            for tile in tiles:
                for part in tile.fragments:
                    span = np.arange(len(part.piece))
                    seats[:2, part.first_row + span] = [[outputs], [queries]]
                    seats[2, part.first_row + span] = part.first_query + span
                outputs += queries
    return stacks, torch.from_numpy(seats)


def _cut_into_tiles(pieces: list[tuple[Piece, int]], queries: int) -> Iterator[_Tile]:
    fragments: list[_Fragment] = []
    filled = 0
    for piece, first_row in pieces:
        start = piece.start
        while start < piece.stop:
            stop = min(piece.stop, start + queries - filled)
            fragments.append(
                _Fragment(Piece(piece.job, start, stop), first_row + start - piece.start, filled)
            )
            filled += stop - start
            start = stop
            if filled == queries:
                yield _Tile(fragments)
                fragments, filled = [], 0
    if fragments:
        yield _Tile(fragments)


def _group_by_keys(tiles: list[_Tile], spread: float) -> Iterator[list[_Tile]]:
    group: list[_Tile] = []
    for tile in sorted(tiles, key=lambda tile: len(tile.slots)):
        keys = len(tile.slots)
        if group and (keys > spread * len(group[0].slots) or keys * len(group) > _MOST_KEYS_IN_A_STACK):
            yield group
            group = []
        group.append(tile)
    if group:
        yield group


def _stack(tiles: list[_Tile], queries: int, layers: int, heads: int) -> Stack:
    # Fused kernels want the keys aligned.
    keys = -(-len(tiles[-1].slots) // 16) * 16
    rows, query_places = np.zeros((2, len(tiles), queries), dtype=np.int64)
    slots, key_places = np.zeros((2, len(tiles), keys), dtype=np.int64)
    visible = np.zeros((len(tiles), queries, keys), dtype=bool)
    edited: dict[bool, list[tuple[np.ndarray, Tensor]]] = {False: [], True: []}
    for number, tile in enumerate(tiles):
        # Padding repeats a real slot, as an unwritten one may hold a NaN.
        slots[number] = tile.slots[0]
        slots[number, : len(tile.slots)] = tile.slots
        for fragment, columns in zip(tile.fragments, tile.columns, strict=True):
            piece = fragment.piece
            own = slice(fragment.first_query, fragment.first_query + len(piece))
            path = np.asarray(piece.job.places[: piece.stop])
            rows[number, own] = np.arange(fragment.first_row, fragment.first_row + len(piece))
            query_places[number, own] = path[piece.start :]
            key_places[number, columns] = path
            visible[number, own][:, columns] = path[piece.start :, None] >= path
            for edit in piece.job.edits:
                query, key, values = _touched(edit, path, piece.start, layers, heads)
                if len(query):
                    cells = np.stack([np.full_like(query, number), own.start + query, columns[key]])
                    edited[isinstance(edit, Scale)].append((cells, values))
    return Stack(
        rows=torch.from_numpy(rows),
        slots=torch.from_numpy(slots),
        query_places=torch.from_numpy(query_places),
        key_places=torch.from_numpy(key_places),
        visible=torch.from_numpy(visible),
        blocks=_joined(edited[False]),
        scales=_joined(edited[True]),
    )


def _touched(
    edit: Edit, path: np.ndarray, start: int, layers: int, heads: int
) -> tuple[np.ndarray, np.ndarray, Tensor]:
    """The queries (from `start`) and keys along `path` that `edit` joins, with [layers, heads, pairs]."""
    queries = path[start:]
    reads = np.ones(len(queries), dtype=bool) if edit.readers is None else np.isin(queries, edit.readers)
    query, key = np.nonzero(reads[:, None] & np.isin(path, edit.keys) & (queries[:, None] > path))
    if not isinstance(edit, Scale):
        values, untouched = torch.full((layers, heads, len(query)), -torch.inf), 0.0
    else:
        factor, untouched = torch.as_tensor(edit.factor, dtype=torch.float32, device="cpu"), 1.0
        readers = (0,) if edit.readers is None else edit.readers
        reader_ranks = np.zeros_like(query) if edit.readers is None else _ranks(readers, queries[query])
        values = factor.expand(layers, heads, len(readers), len(edit.keys))
        values = values[:, :, reader_ranks, _ranks(edit.keys, path[key])]
    if edit.layers is not None or edit.heads is not None:
        chosen = _chosen(edit.layers, layers)[:, None, None] & _chosen(edit.heads, heads)[None, :, None]
        values = torch.where(chosen, values, untouched)
    return query, key, values


def _ranks(listed: tuple[int, ...], wanted: np.ndarray) -> np.ndarray:
    order = np.argsort(listed)
    return order[np.searchsorted(listed, wanted, sorter=order)]


def _chosen(indexes: tuple[int, ...] | None, count: int) -> Tensor:
    return torch.tensor([indexes is None or index in indexes for index in range(count)])


def _joined(parts: list[tuple[np.ndarray, Tensor]]) -> EditedPairs | None:
    if not parts:
        return None
    cells = torch.from_numpy(np.concatenate([cells for cells, _ in parts], axis=1))
    return EditedPairs(cells, torch.cat([values for _, values in parts], dim=2))
