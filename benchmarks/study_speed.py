"""Times a whole `anchorlens study` process beside the model passes of careful stock transformers code."""

import json
import tempfile
import time
from pathlib import Path

import harness
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import anchorlens
from anchorlens.transcript import Transcript

BATCH = 32
NEW_TOKENS = 32


@torch.inference_mode()
def stock_passes(model, samples: list[Transcript], end: int) -> None:
    """Generate, one clean pass and one knockout pass, keeping each layer's MLP output at one token."""
    width = max(sample.response_start for sample in samples)
    prompts = [sample.tokens[: sample.response_start] for sample in samples]
    ids = torch.tensor(
        [[end] * (width - len(prompt)) + list(prompt) for prompt in prompts], device=model.device
    )
    mask = torch.tensor(
        [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts], device=model.device
    )
    made = model.generate(
        ids, attention_mask=mask, max_new_tokens=NEW_TOKENS, do_sample=False, pad_token_id=end
    )
    rows = [
        [*prompt, *new[: new.index(end) if end in new else None]]
        for prompt, new in zip(prompts, made[:, width:].tolist(), strict=True)
    ]
    width = max(map(len, rows))
    ids = torch.tensor([row + [end] * (width - len(row)) for row in rows], device=model.device)
    mask = torch.tensor([[1] * len(row) + [0] * (width - len(row)) for row in rows], device=model.device)
    last, kept = mask.sum(1) - 1, []
    hooks = [
        layer.mlp.register_forward_hook(
            lambda _m, _i, output: kept.append(output[range(len(rows)), last].cpu())
        )
        for layer in model.model.layers
    ]
    model.model(ids, attention_mask=mask, use_cache=False)
    for row, sample in enumerate(samples):
        mask[row, list(sample.exact_question)] = 0
    model.model(ids, attention_mask=mask, use_cache=False)
    for hook in hooks:
        hook.remove()


def stock_seconds(run: anchorlens.Run, batches_timed: int) -> float:
    """For all questions, from batches spread evenly over the length-sorted order."""
    [identity] = run.record["models"]
    model = AutoModelForCausalLM.from_pretrained(identity["name"], dtype=identity["dtype"]).to(
        identity["device"]
    )
    end = AutoTokenizer.from_pretrained(identity["name"]).eos_token_id
    ordered = sorted(run.cell().all_transcripts, key=lambda sample: sample.response_start)
    batches = [ordered[start : start + BATCH] for start in range(0, len(ordered), BATCH)]
    chosen = [batches[(2 * n + 1) * len(batches) // (2 * batches_timed)] for n in range(batches_timed)]
    stock_passes(model, ordered[:2], end)
    started = time.perf_counter()
    for batch in chosen:
        stock_passes(model, batch, end)
    return (time.perf_counter() - started) * len(ordered) / sum(map(len, chosen))


def main() -> None:
    parser = harness.options(__doc__)
    parser.add_argument("--limit", type=int, default=1000)
    parser.add_argument("--batches", type=int, default=3, help="of the stock version that are timed")
    parser.add_argument("--all", action="store_true", help="also time --experiments all, from nothing")
    given = parser.parse_args()
    study = ["study", "--model", given.model, "--data", given.data, "--limit", given.limit]
    with tempfile.TemporaryDirectory() as folder:
        ours = harness.timed_command(*study, "--experiments", "pathways", "--out", Path(folder, "pathways"))
        run = anchorlens.Run(Path(folder, "pathways"))
        print(f"study --experiments pathways, whole process: {ours:.1f} s", flush=True)
        print(
            json.dumps(
                [
                    {name: stage[name] for name in ("stage", "seconds", "tokens")}
                    for stage in run.record["stages"]
                ]
            )
        )
        stock = stock_seconds(run, given.batches)
        print(
            f"stock transformers, model passes alone: {stock:.0f} s, {stock / ours:.1f} times as long",
            flush=True,
        )
        if given.all:
            everything = harness.timed_command(*study, "--experiments", "all", "--out", Path(folder, "all"))
            print(f"study --experiments all: {everything:.1f} s, {everything / ours:.2f} times as long")


if __name__ == "__main__":
    main()
