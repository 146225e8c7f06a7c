"""The only file that knows how architectures are put together."""

from dataclasses import dataclass
from typing import Any

from torch import nn

from anchorlens.errors import UserError

_ATTENTION_NAMES = ("self_attn", "attn", "attention", "self_attention")
_MLP_NAMES = ("mlp", "block_sparse_moe", "feed_forward", "ffn", "fc2")
_ATTENTION_LAYER_TYPES = {"full_attention", "sliding_attention", "chunked_attention", "attention"}


@dataclass(frozen=True)
class Anatomy:
    sites: dict[str, list[nn.Module]]
    """For each site, the module of each layer whose output is that site's state."""
    branch_scale: float
    """What a layer multiplies its attention and MLP outputs by as it adds them to the stream."""
    width: int
    heads: int
    cached_values_per_token: int
    context: int
    packed_context: int
    """The longest sequence whose rotary embedding does not depend on what else is in the batch."""

    @property
    def layers(self) -> int:
        return len(self.sites["residual"])


def refuse_unfit(config: Any, name: str) -> None:
    """Refuse, from its config alone, a model in which attention cannot be knocked out."""
    from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING

    is_encoder = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
    if config.is_encoder_decoder or is_encoder or type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        kind = "an encoder-decoder" if config.is_encoder_decoder else "an encoder-only or non-text"
        raise UserError(
            f"{name} is {kind} model ({config.model_type}). Choose a causal language model, "
            "such as HuggingFaceTB/SmolLM2-360M-Instruct."
        )
    text = config.get_text_config()
    layer_types = getattr(text, "layer_types", None) or getattr(text, "layers_block_type", None) or ()
    if others := sorted(set(layer_types) - _ATTENTION_LAYER_TYPES):
        raise UserError(
            f"{name} has layers of type {', '.join(others)}, which can carry information round an "
            "attention knockout. Choose a model whose layers all mix tokens by attention alone."
        )


def find_anatomy(model: Any, name: str) -> Anatomy:
    config = model.config.get_text_config()
    layers = _decoder_layers(model, config.num_hidden_layers, name)
    branches = [_branches(layer, name) for layer in layers]
    heads = config.num_attention_heads
    key_heads = getattr(config, "num_key_value_heads", None) or heads
    head_width = getattr(config, "head_dim", None) or config.hidden_size // heads
    context = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", 2048)
    rope = getattr(config, "rope_parameters", None) or {}
    switches_rope = rope.get("rope_type") == "longrope"
    return Anatomy(
        sites={
            "attention": [attention for attention, _ in branches],
            "mlp": [mlp for _, mlp in branches],
            "residual": layers,
        },
        branch_scale=getattr(layers[0], "residual_multiplier", 1.0),
        width=config.hidden_size,
        heads=heads,
        cached_values_per_token=2 * len(layers) * key_heads * head_width,
        context=context,
        packed_context=rope["original_max_position_embeddings"] if switches_rope else context,
    )


def _decoder_layers(model: Any, count: int, name: str) -> list[nn.Module]:
    for module in model.get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return list(module)
    raise UserError(f"The layers of {name} ({type(model).__name__}) were not found. Choose another model.")


def _branches(layer: nn.Module, name: str) -> tuple[nn.Module, nn.Module]:
    children = dict(layer.named_children())
    # Gemma 2 and 3 and OLMo 2 normalise each branch's output before they add it.
    if "post_feedforward_layernorm" in children:
        return children["post_attention_layernorm"], children["post_feedforward_layernorm"]
    attention = next((children[child] for child in _ATTENTION_NAMES if child in children), None)
    mlp = next((children[child] for child in _MLP_NAMES if child in children), None)
    if attention is None or mlp is None:
        parts = ", ".join(type(child).__name__ for child in children.values())
        raise UserError(
            f"{name} has layers of type {type(layer).__name__} ({parts}), not attention followed by an "
            "MLP, so a knockout cannot be trusted in it. Choose another model."
        )
    return attention, mlp
