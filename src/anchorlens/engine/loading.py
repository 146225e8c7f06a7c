"""From a Hub id, a folder or a caller's own objects to a checked engine."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import errors as hub_errors
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils import cached_file, find_adapter_config_file

from anchorlens.config import ModelOptions, model_name
from anchorlens.engine.architectures import find_anatomy, refuse_unfit
from anchorlens.engine.hardware import choose_device, choose_dtype, placement, prepack_weights
from anchorlens.engine.runner import Runner
from anchorlens.engine.selfcheck import checked_engine
from anchorlens.engine.session import Engine
from anchorlens.errors import UserError
from anchorlens.records import ModelIdentity

ModelSource = str | os.PathLike[str] | tuple[Any, Any]
"""A Hub id (`id` or `id@revision`), a folder, or a loaded `(model, tokenizer)`."""


@dataclass(frozen=True)
class LoadedModel:
    identity: ModelIdentity
    engine: Engine
    tokenizer: Any
    end_tokens: frozenset[int]


def load_model(source: ModelSource, options: ModelOptions) -> LoadedModel:
    """A caller's own model stays on its device, in its number type."""
    if isinstance(source, tuple):
        model, tokenizer = source
        model = _without_peft_wrapper(model)
        name, revision = model_name(source), None
        refuse_unfit(model.config, name)
    else:
        checkpoint = find_checkpoint(source, options)
        name, revision = checkpoint.name, checkpoint.revision
        with _explained(name):
            model, tokenizer = _load(checkpoint, options)
    if not getattr(tokenizer, "is_fast", False):
        raise UserError(f"The tokenizer of {name} gives no character offsets. Use one with a tokenizer.json.")
    runner = Runner(model, find_anatomy(model, name))
    identity = ModelIdentity(
        name=name,
        revision=revision,
        weights=_weights_hash(model),
        tokenizer=_tokenizer_hash(tokenizer),
        dtype=str(model.dtype).removeprefix("torch."),
        device=runner.device.type,
        layers=runner.anatomy.layers,
        width=runner.anatomy.width,
        context=runner.anatomy.context,
    )
    return LoadedModel(identity, checked_engine(runner, name), tokenizer, _end_tokens(model, tokenizer))


@dataclass(frozen=True)
class Checkpoint:
    name: str
    revision: str | None
    base: str
    """Where the weights are: `name`, unless that is an adapter."""
    config: Any


def find_checkpoint(source: str | os.PathLike[str], options: ModelOptions) -> Checkpoint:
    """Pin a model to a revision, and refuse what its config rules out. Reads no weights."""
    name = model_name(source)
    is_folder = Path(name).is_dir()
    if not is_folder and (name.startswith((".", "/", "~")) or Path(name).exists()):
        raise UserError(f"{name} is not a folder. Give a model's folder, or a Hub id such as owner/model.")
    revision = None if is_folder else os.fspath(source).partition("@")[2] or None
    with _explained(name):
        adapter = find_adapter_config_file(name, revision=revision)
        if not is_folder:
            # The cache keeps each file in a folder that is named after its commit.
            revision = Path(adapter or cached_file(name, "config.json", revision=revision) or "").parent.name
        base = json.loads(Path(adapter).read_bytes())["base_model_name_or_path"] if adapter else name
        config = AutoConfig.from_pretrained(
            base, revision=None if adapter else revision, trust_remote_code=options.trust_remote_code
        )
    refuse_unfit(config, name)
    return Checkpoint(name, revision, base, config)


def _load(checkpoint: Checkpoint, options: ModelOptions) -> tuple[Any, Any]:
    device = choose_device(options.device)
    dtype = choose_dtype(options.dtype, device)
    is_adapter = checkpoint.base != checkpoint.name
    trust = {"trust_remote_code": options.trust_remote_code}
    pinned: dict[str, Any] = {"revision": None if is_adapter else checkpoint.revision, **trust}
    with torch.device("meta"):
        outline = AutoModelForCausalLM.from_config(checkpoint.config, **trust)
    # Elsewhere than on CUDA, quantised weights are expanded as they load.
    bytes_each = (
        0.5 if hasattr(checkpoint.config, "quantization_config") and device.type == "cuda" else dtype.itemsize
    )
    weight_bytes = int(outline.num_parameters() * bytes_each)
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        checkpoint.base,
        dtype=dtype,
        device_map=placement(device, weight_bytes, checkpoint.name),
        use_safetensors=True,
        output_loading_info=True,
        **pinned,
    )
    model, report = loaded
    if missing := sorted(report["missing_keys"]):
        raise UserError(
            f"{checkpoint.name} lacks weights such as {missing[0]}. Choose a causal language model."
        )
    if is_adapter:
        model.load_adapter(checkpoint.name, adapter_kwargs={"revision": checkpoint.revision})
    prepack_weights(model.requires_grad_(False), weight_bytes)
    # An adapter may bring a chat template or tokens that its base model lacks.
    own: dict[str, Any] = {"revision": checkpoint.revision}
    if is_adapter and cached_file(
        checkpoint.name, "tokenizer_config.json", _raise_exceptions_for_missing_entries=False, **own
    ):
        return model, AutoTokenizer.from_pretrained(checkpoint.name, **own, **trust)
    return model, AutoTokenizer.from_pretrained(checkpoint.base, **pinned)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    """Turn the libraries' many errors into a cause and a remedy."""
    try:
        yield
    except (OSError, ValueError, ImportError, SafetensorError) as error:
        raise UserError(f"{name} could not be loaded. {_remedy(name, error)}") from error


def _remedy(name: str, error: BaseException) -> str:
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, hub_errors.GatedRepoError):
            return f"It is gated: accept its terms at huggingface.co/{name}, then run `hf auth login`."
        if isinstance(cause, hub_errors.RevisionNotFoundError):
            return "The Hub has no such revision of it: check what follows the @."
        if isinstance(cause, hub_errors.RepositoryNotFoundError | hub_errors.HFValidationError):
            return "No folder or Hub model has that name: check the spelling, or `hf auth login` if private."
        if isinstance(cause, hub_errors.LocalEntryNotFoundError | hub_errors.OfflineModeIsEnabled):
            return (
                "It is not in the local cache, and the Hub was not reached or would not give it: "
                "check the spelling and the network, or give a folder that holds the model."
            )
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, SafetensorError):
        return f"Its weights are damaged ({error}): download or copy them again."
    if "trust_remote_code" in str(error):
        return "It needs code of its own: read that code, and if you trust it add --trust-remote-code."
    return f"{str(error).splitlines()[0]} It needs config.json, safetensors weights and a tokenizer."


def _without_peft_wrapper(model: Any) -> Any:
    """The adapter's layers live inside the base model, so they stay in force."""
    if not hasattr(model, "get_base_model"):
        return model
    if model.active_peft_config.is_prompt_learning:
        raise UserError("Prompt-learning adapters add tokens of their own. Use a LoRA-like adapter.")
    return model.get_base_model()


def _end_tokens(model: Any, tokenizer: Any) -> frozenset[int]:
    ends: set[int] = set()
    for named in (model.generation_config.eos_token_id, tokenizer.eos_token_id):
        ends.update([named] if isinstance(named, int) else named or ())
    return frozenset(ends)


def _weights_hash(model: Any) -> str:
    """Of evenly spaced values from every weight, rounded so that the number type does not matter."""
    digest = hashlib.sha256()
    for _, weight in sorted(model.named_parameters()):
        values = weight.detach().flatten()[:: weight.numel() // 509 | 1].cpu().bfloat16()
        digest.update(values.where(values.abs() > 2**-13, 0).float().numpy().tobytes())
    return digest.hexdigest()[:16]


def _tokenizer_hash(tokenizer: Any) -> str:
    vocabulary = sorted(tokenizer.get_vocab().items())
    return hashlib.sha256(json.dumps([vocabulary, tokenizer.chat_template]).encode()).hexdigest()[:16]
