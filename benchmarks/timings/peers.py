"""The study's model passes in other libraries: same prompts, token limit and number type, no probes."""

import copy
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import anchorlens
from anchorlens.config import PromptStyle
from anchorlens.text.transcriber import Transcriber
from timings.processes import clock
from timings.table import Timing

_GPU_BATCH_FACTOR = 8
_TOKENS_TO_DECLINE = 4
_SALIENCY_BATCH = 8


class Stock:
    """Batched transformers. Every pass keeps each layer's MLP output at one token, and skips the head."""

    steps = ("generate", "clean", "knockout")

    def __init__(self, case) -> None:
        self.case = case
        self.tokenizer = AutoTokenizer.from_pretrained(case.model)
        self.end = self.tokenizer.eos_token_id
        self.model = AutoModelForCausalLM.from_pretrained(case.model, dtype=case.dtype).to(case.device)
        self.model.requires_grad_(False)

    def prompts(self, questions, **style):
        style = PromptStyle(self.case.shots, **style)
        return list(map(Transcriber(self.tokenizer, style, frozenset([self.end])).ask, questions))

    def prepare(self, prompts) -> None:
        pass

    def padded(self, rows, *, at=None):
        """Padding goes in at the place `at`, or at the end."""
        width = max(map(len, rows))
        cuts = [(list(row), len(row) if at is None else at, width - len(row)) for row in rows]
        ids = [row[:cut] + [self.end] * gap + row[cut:] for row, cut, gap in cuts]
        mask = [[1] * cut + [0] * gap + [1] * (len(row) - cut) for row, cut, gap in cuts]
        return torch.tensor(ids, device=self.case.device), torch.tensor(mask, device=self.case.device)

    def decoding(self, new_tokens):
        ends = {"eos_token_id": self.end, "pad_token_id": self.end}
        return {"max_new_tokens": new_tokens, "do_sample": False, **ends}

    def generate(self, prompts, new_tokens):
        ids, mask = self.padded(prompts, at=0)
        return self.model.generate(ids, attention_mask=mask, **self.decoding(new_tokens))[:, ids.shape[1] :]

    def states(self, ids, mask, last):
        with self.keeping(last) as kept:
            self.model.model(ids, attention_mask=mask, use_cache=False)
        return kept

    @contextmanager
    def keeping(self, last):
        kept, rows = [], torch.arange(len(last), device=last.device)
        hooks = [
            layer.mlp.register_forward_hook(lambda _m, _i, output: kept.append(output[rows, last]))
            for layer in self.model.model.layers
        ]
        yield kept
        for hook in hooks:
            hook.remove()

    def read(self, rows, blocked=()):
        ids, mask = self.padded(rows)
        last = mask.sum(1) - 1
        hidden = [(row, place) for row, places in enumerate(blocked) for place in places]
        mask[[row for row, _ in hidden], [place for _, place in hidden]] = 0
        return torch.stack(self.states(ids, mask, last)).cpu()


class CachedPrefix(Stock):
    """The keys and values of what precedes the question are computed once, and copied for each row."""

    def prepare(self, prompts) -> None:
        self.shared = min(prompt.question[0] for prompt in prompts)
        ids = torch.tensor([prompts[0].tokens[: self.shared]], device=self.case.device)
        self.prefix = self.model.model(ids, use_cache=True).past_key_values

    def cache(self, rows):
        cache = copy.deepcopy(self.prefix)
        cache.batch_repeat_interleave(rows)
        return cache

    def generate(self, prompts, new_tokens):
        ids, mask = self.padded(prompts, at=self.shared)
        options = {"past_key_values": self.cache(len(ids)), **self.decoding(new_tokens)}
        return self.model.generate(ids, attention_mask=mask, **options)[:, ids.shape[1] :]

    def states(self, ids, mask, last):
        with self.keeping(last - self.shared) as kept:
            self.model.model(ids[:, self.shared :], mask, past_key_values=self.cache(len(ids)))
        return kept


class KeepsWhileGenerating(CachedPrefix):
    steps = ("generate", "knockout")

    def generate(self, prompts, new_tokens):
        with self.keeping(torch.full((len(prompts),), -1, device=self.case.device)):
            return super().generate(prompts, new_tokens)


class Nnsight(Stock):
    def __init__(self, case) -> None:
        from nnsight import NNsight

        super().__init__(case)
        self.traced = NNsight(self.model.model)

    def states(self, ids, mask, last):
        kept, rows = [], torch.arange(len(last), device=last.device)
        with self.traced.trace(ids, attention_mask=mask, use_cache=False):
            for layer in self.traced.layers:
                kept.append(layer.mlp.output[rows, last])
        return kept


class Lens(Stock):
    def __init__(self, case) -> None:
        from transformer_lens.model_bridge import TransformerBridge

        super().__init__(case)
        options = {"device": case.device, "dtype": self.model.dtype, "tokenizer": self.tokenizer}
        self.bridge = TransformerBridge.boot_transformers(case.model, hf_model=self.model, **options)

    def generate(self, prompts, new_tokens):
        ids, mask = self.padded(prompts, at=0)
        options = {"do_sample": False, "eos_token_id": self.end, "verbose": False}
        return self.bridge.generate(ids, new_tokens, attention_mask=mask, **options)[:, ids.shape[1] :]

    def states(self, ids, mask, last):
        kept, rows, layers = [], torch.arange(len(last), device=last.device), self.bridge.cfg.n_layers
        hooks = [
            (f"blocks.{layer}.mlp.hook_out", lambda output, hook: kept.append(output[rows, last]))
            for layer in range(layers)
        ]
        places = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        self.bridge.run_with_hooks(
            ids, fwd_hooks=hooks, attention_mask=mask, position_ids=places, stop_at_layer=layers
        )
        return kept


PEERS = {
    "transformers": Stock,
    "transformers, prefix cached": CachedPrefix,
    "transformers, prefix cached, states kept while generating": KeepsWhileGenerating,
    "nnsight": Nnsight,
    "TransformerLens": Lens,
}


@torch.no_grad()
def time_steps(case, name: str, run, batch: int) -> dict[str, Timing]:
    peer, on_gpu = PEERS[name](case), case.device == "cuda"
    samples = anchorlens.Run(run).cell().all_transcripts
    chosen = _typical_batch(samples, min(len(samples), batch * (_GPU_BATCH_FACTOR if on_gpu else 1)))
    prompts = [replace(sample, tokens=sample.tokens[: sample.response_start]) for sample in chosen]
    peer.prepare(prompts)
    if on_gpu:
        _steps(peer, prompts, case.max_new_tokens)
    elif len(prompts) > 2:
        _steps(peer, prompts[:1], 2)
    return {
        step: timing * (1 / len(prompts))
        for step, timing in _steps(peer, prompts, case.max_new_tokens).items()
    }


def _typical_batch(samples, size: int):
    """Of the length-sorted batches, the nearest to the mean in its longest prompt and longest response."""
    ordered = sorted(samples, key=lambda sample: sample.response_start)
    batches = [ordered[start : start + size] for start in range(0, len(ordered) - size + 1, size)]
    longest = np.array(
        [np.max([(s.response_start, len(s.response_places)) for s in one], 0) for one in batches]
    )
    return batches[np.abs(longest - longest.mean(0)).sum(1).argmin()]


def _steps(peer: Stock, prompts, new_tokens: int) -> dict[str, Timing]:
    timings = {}
    timings["generate"], made = clock(peer.generate, [prompt.tokens for prompt in prompts], new_tokens)
    rows = [
        [*prompt.tokens, *new[: new.index(peer.end) if peer.end in new else None]]
        for prompt, new in zip(prompts, made.tolist(), strict=True)
    ]
    if "clean" in peer.steps:
        timings["clean"], _ = clock(peer.read, rows)
    timings["knockout"], _ = clock(peer.read, rows, [prompt.exact_question for prompt in prompts])
    return timings


@torch.no_grad()
def time_further_steps(case, cell, layer: int) -> dict[str, Timing]:
    """For one question, the passes that only some experiments make."""
    peer = Stock(case)
    order = sorted(range(len(cell.transcripts)), key=lambda row: len(cell.transcripts[row].tokens))
    middle = order[len(order) // 2 :][:16]
    samples = [cell.transcripts[row] for row in middle]
    declining = peer.prompts([cell.questions[row] for row in middle], may_decline=True)
    peer.read([samples[0].tokens])
    idk, _ = clock(peer.generate, [prompt.tokens for prompt in declining], _TOKENS_TO_DECLINE)
    alone, _ = clock(peer.read, [sample.patch(sample.question, ()).tokens for sample in samples])
    saliency, _ = clock(_saliency, peer, samples[:_SALIENCY_BATCH], layer)
    return {
        "idk": idk * (1 / len(samples)),
        "answer_only": alone * (1 / len(samples)),
        "saliency": saliency * (1 / _SALIENCY_BATCH),
    }


@torch.enable_grad()
def _saliency(peer: Stock, samples, layer: int):
    decoder = peer.model.model
    decoder.layers = decoder.layers[: layer + 1]
    peer.model.set_attn_implementation("eager")
    ids, mask = peer.padded([sample.tokens for sample in samples])
    with peer.keeping(mask.sum(1) - 1) as kept:
        embedded = decoder.embed_tokens(ids).requires_grad_()
        maps = decoder(inputs_embeds=embedded, attention_mask=mask, output_attentions=True).attentions
    gradients = torch.autograd.grad(kept[layer].sum(), maps)
    return sum((one * gradient).abs().mean(1) for one, gradient in zip(maps, gradients, strict=True)).cpu()
