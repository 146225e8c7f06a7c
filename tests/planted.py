"""Hand-built models in which the right pathway of every sample is known.

Attention is uniform and copies what the subject token says to the answer token. The MLP adds that to what the
answer token says itself, and the sum is the truth signal that a probe finds.
"""

import random

import tiny
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

LEVEL, OF_SUBJECT, OF_ANSWER, COPIED, KIND, SIGNAL, SEEN_KIND, NOISE, SEEN_NOISE = range(9)
WIDTH = 16
TEMPLATE = "{% for m in messages if m.role != 'system' %}{{ m.role }} {{ m.content }} {% endfor %}reply "
WORDS = ["[unk]", "[end]", "user", "assistant", "reply", "tell", "me", "about"]
TOKENS_IN_A_SAMPLE = 14  # With the instruction's seven words.


def two_pathways(count=400):
    """Half of the samples get their signal from the question, against a weak contrary one in the answer."""
    draw = random.Random(0)
    samples = []
    for _ in range(count):
        is_q, sign = draw.random() < 0.5, draw.choice([1, -1])
        chance = {(True, 1): 0.99, (True, -1): 0.17, (False, 1): 0.83, (False, -1): 0.01}[is_q, sign]
        # Of varied strength, or the score alone would give the pathway away.
        signal = sign * draw.uniform(1, 2)
        says = (2 * signal, -signal) if is_q else (0.0, signal)
        samples.append((*says, is_q, draw.random() < chance))
    return _built(samples, draw)


def shift_only(count=400):
    """The answer alone holds the signal. The question adds the same to every score."""
    draw = random.Random(0)
    scores = [draw.gauss(0, 1) for _ in range(count)]
    return _built([(1.0, score, False, score + draw.gauss(0, 0.5) > 0) for score in scores], draw)


def _built(samples, draw):
    words = WORDS + [f"{kind}{n}" for n in range(len(samples)) for kind in ("s", "r")]
    model = tiny.build(
        "llama",
        vocab_size=len(words),
        hidden_size=WIDTH,
        num_hidden_layers=2,
        eos_token_id=1,
        num_attention_heads=2,
    )
    with torch.no_grad():
        for name, weight in model.named_parameters():
            # With a level of 40 in one place of 16, a norm divides by about 10.
            weight.fill_(10.0 if "norm" in name else 0.0)
        embedding = model.model.embed_tokens.weight
        embedding[:, LEVEL] = 40.0
        for n, (of_subject, of_answer, is_q, _) in enumerate(samples):
            subject, answer = embedding[len(WORDS) + 2 * n :][:2]
            subject[OF_SUBJECT] = of_subject * draw.uniform(0.95, 1.05)
            answer[OF_ANSWER], answer[KIND], answer[NOISE] = of_answer, float(is_q), draw.gauss(0, 1)
        attention = model.model.layers[0].self_attn
        attention.v_proj.weight[0, OF_SUBJECT] = 1.0
        attention.o_proj.weight[COPIED, 0] = TOKENS_IN_A_SAMPLE
        for layer in model.model.layers:
            layer.mlp.gate_proj.weight[:3, LEVEL] = 0.5
            layer.mlp.up_proj.weight[[0, 0, 1, 2], [COPIED, OF_ANSWER, KIND, NOISE]] = 1 / 20
            layer.mlp.down_proj.weight[[SIGNAL, SEEN_KIND, SEEN_NOISE], [0, 1, 2]] = 1.0
    backend = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, unk_token="[unk]"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="[end]", chat_template=TEMPLATE)
    rows = [
        {
            "question": f"tell me about s{n}",
            "exact_question": f"s{n}",
            "response": f"r{n}",
            "correct": correct,
            "popularity": draw.uniform(1, 10) * (100 if is_q else 1),
        }
        for n, (_, _, is_q, correct) in enumerate(samples)
    ]
    return (model, tokenizer), rows, [is_q for _, _, is_q, _ in samples]
