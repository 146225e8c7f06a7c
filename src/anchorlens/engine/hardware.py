"""Choices that depend on the machine: device, number type, batch size and weight layout."""

from typing import Any

import psutil
import torch
from torch import Tensor, nn

from anchorlens.errors import UserError


def choose_device(name: str) -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return accelerator or torch.device("cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise UserError(f"{name!r} is not a device. Use auto, cpu, cuda, cuda:N or mps.") from None
    present = accelerator is not None and accelerator.type == device.type
    if device.type != "cpu" and not (present and (device.index or 0) < torch.accelerator.device_count()):
        raise UserError(f"torch finds no {name} device here. Use --device auto or --device cpu.")
    return device


def choose_dtype(name: str, device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware multiplies it natively. Asked, not timed, so that a run repeats."""
    if name != "auto":
        return getattr(torch, name)
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "cpu":
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
        return torch.bfloat16 if native else torch.float32
    return torch.bfloat16


def tokens_per_pass(device: torch.device) -> int:
    return {"cpu": 512, "cuda": 8192}.get(device.type, 2048)


def cache_bytes(device: torch.device) -> int:
    """From total and not free memory, so that the batches are the same in every run."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory // 6
    return psutil.virtual_memory().total // 12


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return psutil.virtual_memory().available


def placement(device: torch.device, weight_bytes: int, name: str) -> str | torch.device:
    """The `device_map`: one device if the weights fit there with room to work, else all GPUs."""
    need = weight_bytes * 1.15
    free = free_bytes(device)
    if need <= free:
        return device
    if device.type == "cuda" and device.index is None:
        free = sum(free_bytes(torch.device("cuda", index)) for index in range(torch.cuda.device_count()))
        if need <= free:
            return "balanced"
    raise UserError(
        f"{name} needs about {need / 1e9:.1f} GB, and {free / 1e9:.1f} GB of {device.type} memory is free. "
        "Use a smaller model, --dtype bfloat16, or a machine with more memory."
    )


def is_out_of_memory(error: RuntimeError) -> bool:
    # Only CUDA has an exception of its own for it.
    text = str(error)
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in text or "can't allocate" in text


class _PrepackedLinear(nn.Module):
    """oneDNN otherwise reorders the weight at every call, which is half the time of a small batch."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self._prepacked = torch.ops.mkldnn._reorder_linear_weight(linear.weight, 256)

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad:
            return nn.functional.linear(inputs, self.weight, self.bias)
        return torch.ops.mkldnn._linear_pointwise(inputs, self._prepacked, self.bias, "none", [], "")


def prepack_weights(model: Any, weight_bytes: int) -> None:
    """Speed up a CPU model that we loaded ourselves, if there is room for a second copy of its weights."""
    supported = torch.backends.mkldnn.is_available() and (
        model.dtype == torch.float32
        or (model.dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())
    )
    if model.device.type != "cpu" or not supported or 3 * weight_bytes > psutil.virtual_memory().total:
        return
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is nn.Linear and not hasattr(parent, "base_layer"):
                setattr(parent, name, _PrepackedLinear(child))
