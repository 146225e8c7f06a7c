"""Tiny random models of real architectures, and a tokenizer for them."""

from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

VOCABULARY = 400
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
WINDOWED = {"sliding_window": 5}
MIXED = WINDOWED | {"layer_types": ["sliding_attention", "full_attention", "sliding_attention"]}
EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 16,
}
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 10000.0,
    "short_factor": [1.0] * 4,
    "long_factor": [4.0] * 4,
    "original_max_position_embeddings": 24,
}
FAST = {
    "llama": ("llama", {}),
    "llama3": ("llama", {"rope_parameters": LLAMA3_ROPE}),
    "mistral": ("mistral", {"sliding_window": None}),
    "mistral_window": ("mistral", WINDOWED),
    "mixtral": ("mixtral", EXPERTS),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {"head_dim": 16}),
    "qwen3_moe": ("qwen3_moe", {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}),
    "gemma2": ("gemma2", MIXED | {"head_dim": 8, "attn_logit_softcapping": 0.5, "query_pre_attn_scalar": 4}),
    "gemma3": ("gemma3_text", MIXED | {"head_dim": 8}),
    "phi3": ("phi3", {}),
    "phi3_longrope": ("phi3", {"rope_parameters": LONG_ROPE, "original_max_position_embeddings": 24}),
    "olmo2": ("olmo2", {}),
    "gpt2": ("gpt2", {"num_key_value_heads": 4, "scale_attn_by_inverse_layer_idx": True}),
    "gpt_neox": ("gpt_neox", {"num_key_value_heads": 4}),
    "gpt_oss": ("gpt_oss", MIXED | EXPERTS | {"head_dim": 8}),
    "stablelm": ("stablelm", {}),
    "granite": ("granite", {"residual_multiplier": 0.5, "logits_scaling": 2.0}),
}
# Whether these have an attention interface depends on the version of transformers.
OLDER = {
    "falcon": ("falcon", {}),
    "gpt_neo": ("gpt_neo", {"attention_types": [[["global"], 3]], "num_layers": 3}),
    "gptj": ("gptj", {"rotary_dim": 4}),
}


def build(model_type, seed=0, **changes):
    settings = {
        "vocab_size": VOCABULARY,
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 512,
        "initializer_range": 0.2,
        "bos_token_id": 0,
        "eos_token_id": 2,
        "pad_token_id": 0,
    }
    torch.manual_seed(seed)
    config = AutoConfig.for_model(model_type, **settings | changes)
    return AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


def architecture(name):
    model_type, changes = (FAST | OLDER)[name]
    return build(model_type, **changes)


@cache
def _backend():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    text = [
        "Answer the question with a short phrase. Who wrote the play Hamlet? William Shakespeare",
        "Which planet is known as the Red Planet? Mars. In what year did the Second World War end? 1945",
        "system user assistant What is the capital of Peru? Lima. I don't know. Paris, Lyon and Rome",
    ]
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<s>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(text, trainer)
    return backend.to_str()


def tokenizer(chat_template=CHAT_TEMPLATE, **options):
    return PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(_backend()),
        bos_token="<s>",
        eos_token="<|im_end|>",
        chat_template=chat_template,
        **options,
    )
