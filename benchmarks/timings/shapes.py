"""Random weights in real models' shapes, for a GPU that has no network or no access to the weights."""

import json
import random
from pathlib import Path

import anchorlens
from timings.processes import apart

_SIZES = "vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads num_key_value_heads"
SHAPES = {
    "Llama-3.2-1B": ("llama", True, (128256, 2048, 8192, 16, 32, 8)),
    "Llama-3.2-3B": ("llama", True, (128256, 3072, 8192, 28, 24, 8)),
    "Mistral-7B": ("mistral", False, (32768, 4096, 14336, 32, 32, 8)),
    "tiny": ("llama", False, (8192, 64, 128, 4, 4, 2)),
}
"""The architecture, whether the head shares the embedding, and the sizes."""
_CHAT_TEMPLATE = (
    "{% for turn in messages %}<|start|>{{ turn.role }}\n{{ turn.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)


def folder_for(name: str, parent: Path, device: str) -> str:
    if name not in SHAPES:
        return name
    apart(_build, name, parent / name, device)
    return str(parent / name)


def made_up_questions(folder: Path) -> tuple[str, str]:
    """Files of short and of long questions, from the built-in ones with their subjects swapped."""
    rows, draw = anchorlens.data("builtin").questions, random.Random(0)

    def made_up() -> str:
        row, other = draw.sample(rows, 2)
        return row.question.replace(row.subject, other.subject)

    files = {folder / "short.json": 1, folder / "long.json": 3}
    for path, parts in files.items():
        texts = (" ".join(made_up() for _ in range(parts)) for _ in range(20_000))
        path.write_text(json.dumps([{"question": text, "answer": "none"} for text in texts]))
    return tuple(map(str, files))


def _build(name: str, folder: Path, device: str) -> None:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    kind, tied, sizes = SHAPES[name]
    settings = dict(zip(_SIZES.split(), sizes, strict=True))
    config = AutoConfig.for_model(kind, tie_word_embeddings=tied, bos_token_id=0, eos_token_id=1, **settings)
    torch.manual_seed(0)
    with torch.device(device):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    _tokenizer(config.vocab_size).save_pretrained(folder)


def _tokenizer(size: int):
    """Learnt from the built-in questions and our own prompt, and filled up with made-up words."""
    from tokenizers import ByteLevelBPETokenizer, Tokenizer
    from transformers import PreTrainedTokenizerFast

    from anchorlens.text import prompts

    texts = [row.question for row in anchorlens.data("builtin").questions]
    texts += ["system\nuser\nassistant\n", *Path(prompts.__file__).read_text().split('"')]
    learner = ByteLevelBPETokenizer()
    learner.train_from_iterator(texts, size, 1, show_progress=False, special_tokens=["<|start|>", "<|end|>"])
    learnt = json.loads(learner.to_str())
    vocabulary = learnt["model"]["vocab"]
    vocabulary |= {f"ĠWord{number}": number for number in range(len(vocabulary), size)}
    backend = Tokenizer.from_str(json.dumps(learnt))
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|end|>", chat_template=_CHAT_TEMPLATE
    )
