"""The plain twin of the engine: one sample, stock eager attention, an explicit mask for each layer."""

import sys
from contextlib import ExitStack
from unittest import mock

import torch

from anchorlens.edits import Block

SITES = ("mlp", "attention", "residual")


def layers_of(model):
    base = model.base_model
    return base.layers if hasattr(base, "layers") else base.h


def site_module(layer, site):
    if site == "residual":
        return layer
    if hasattr(layer, "post_feedforward_layernorm"):
        return layer.post_feedforward_layernorm if site == "mlp" else layer.post_attention_layernorm
    names = ("mlp",) if site == "mlp" else ("self_attn", "attn", "attention", "self_attention")
    return next(getattr(layer, name) for name in names if hasattr(layer, name))


def edit_maps(model, length, edits):
    """Dense [layers, heads, readers, keys]: what is blocked, and what attention is multiplied by."""
    shape = (model.config.num_hidden_layers, model.config.num_attention_heads, length, length)
    blocked, factor = torch.zeros(shape, dtype=torch.bool), torch.ones(shape, dtype=model.dtype)
    for edit in edits:
        chosen = torch.ones(shape, dtype=torch.bool).tril(-1)
        for axis, indexes in enumerate((edit.layers, edit.heads, edit.readers, edit.keys)):
            if indexes is not None:
                chosen.index_fill_(
                    axis, torch.tensor(sorted(set(range(shape[axis])) - set(indexes))).long(), 0
                )
        if isinstance(edit, Block):
            blocked |= chosen
        else:
            factor = torch.where(chosen, factor * edit.factor, factor)
    return blocked, factor


@torch.no_grad()
def run(model, tokens, edits=(), factor=None):
    """States as [tokens, sites, layers, width], and the logits."""
    blocked, scaled = edit_maps(model, len(tokens), edits)
    factor = scaled if factor is None else factor
    kept, now = {}, {}

    def add_mask(number, module, args, kwargs):
        now["layer"] = number
        if blocked[number].any():
            stock = kwargs["attention_mask"]
            kwargs["attention_mask"] = stock.masked_fill(blocked[number][None], torch.finfo(stock.dtype).min)
        return args, kwargs

    def keep(site, number, output):
        state = (output[0] if isinstance(output, tuple | list) else output).reshape(len(tokens), -1).clone()
        kept[site, number] = state * (
            1 if site == "residual" else getattr(model.config, "residual_multiplier", 1)
        )

    def rescale(weights, *_, **__):
        # Eager attention passes its weights, and nothing else of this shape, through dropout.
        return weights * factor[now["layer"]] if weights.shape[1:] == factor.shape[1:] else weights

    with ExitStack() as undo:
        for number, layer in enumerate(layers_of(model)):
            names = ("self_attn", "attn", "attention", "self_attention")
            attention = next(getattr(layer, name) for name in names if hasattr(layer, name))
            hook = attention.register_forward_pre_hook(lambda *a, n=number: add_mask(n, *a), with_kwargs=True)
            undo.callback(hook.remove)
            for site in SITES:
                hook = site_module(layer, site).register_forward_hook(
                    lambda _m, _i, output, s=site, n=number: keep(s, n, output)
                )
                undo.callback(hook.remove)
        undo.enter_context(mock.patch.object(sys.modules["torch.nn.functional"], "dropout", rescale))
        logits = model(torch.tensor([tokens]), use_cache=False).logits[0]
    count = len(layers_of(model))
    states = torch.stack([torch.stack([kept[site, n] for n in range(count)], 1) for site in SITES], 1)
    return states, logits


def knocked_out(model, tokens, keys):
    """The definition: layer k's state comes from a pass of its own, blocked in layers up to k."""
    passes = [
        run(model, tokens, [Block(keys=tuple(keys), layers=tuple(range(k + 1)))])[0][:, :, k]
        for k in range(len(layers_of(model)))
    ]
    return torch.stack(passes, 2)


def generate(model, tokens, limit, end_tokens):
    output = model.generate(
        torch.tensor([tokens]),
        attention_mask=torch.ones(1, len(tokens), dtype=torch.long),
        max_new_tokens=limit,
        do_sample=False,
        eos_token_id=sorted(end_tokens),
        pad_token_id=0,
    )[0, len(tokens) :].tolist()
    return output[:-1] if output[-1] in end_tokens else output
