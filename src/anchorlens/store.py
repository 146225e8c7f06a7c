"""Shards on disk: one safetensors file each, written whole or not at all."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from anchorlens.atomic import replacing

_RECORDS = "records"


@dataclass(frozen=True)
class Shard:
    """What a stage makes of some samples. States are [layers, samples, width], so a layer reads alone."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    records: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class Receipt:
    """What a shard was made from, and what it cost."""

    inputs: str
    seconds: float
    tokens: int


def write_shard(path: Path, shard: Shard, receipt: Receipt) -> None:
    records = torch.frombuffer(bytearray(json.dumps(shard.records).encode()), dtype=torch.uint8)
    tensors = {name: tensor.contiguous() for name, tensor in shard.tensors.items()}
    with replacing(path) as draft:
        try:
            save_file(tensors | {_RECORDS: records}, draft, {"receipt": json.dumps(vars(receipt))})
        except SafetensorError as error:
            raise OSError(str(error)) from error


def read_receipt(path: Path) -> Receipt | None:
    """None if the shard is missing or is not whole."""
    try:
        with safe_open(path, "pt") as shard:
            return Receipt(**json.loads(shard.metadata()["receipt"]))
    except (FileNotFoundError, SafetensorError):
        return None


@dataclass(frozen=True)
class Stage:
    """The shards of one finished stage, read as if they were one."""

    paths: tuple[Path, ...]

    def records(self) -> list[Any]:
        return [record for part in self.parts(_RECORDS) for record in json.loads(part.numpy().tobytes())]

    def parts(self, name: str, layer: int | None = None) -> Iterator[Tensor]:
        for path in self.paths:
            with safe_open(path, "pt") as shard:
                if name in shard.keys():  # noqa: SIM118 (it is no dict)
                    yield shard.get_tensor(name) if layer is None else shard.get_slice(name)[layer]

    def whole(self, name: str, dim: int = 0) -> Tensor:
        return torch.cat(list(self.parts(name)), dim)

    def rows(self, name: str, layer: int, rows: np.ndarray) -> Tensor:
        """[rows, width] of one layer, for ascending `rows`, with one shard in memory at a time."""
        chosen = []
        start = 0
        for part in self.parts(name, layer):
            inside = rows[(rows >= start) & (rows < start + len(part))]
            chosen.append(part[torch.from_numpy(inside - start)])
            start += len(part)
        return torch.cat(chosen)
