"""Which models load, how, and what is said of those that do not."""

import shutil

import httpx
import pytest
import tiny
import torch
import twin
from huggingface_hub import errors as hub_errors
from peft import LoraConfig, get_peft_model

from anchorlens.config import DEFAULT_MODEL, ModelOptions, PromptStyle
from anchorlens.engine import Request, Taps, hardware, load_model, loading
from anchorlens.errors import NeedsFastPath, UserError
from anchorlens.language_model import LanguageModel
from anchorlens.records import Question

FLOAT32 = ModelOptions("float32", "cpu")
TAPS = Taps(twin.SITES, (0, 1, 2))
TOKENS = list(range(50, 62))


def last_state(source, options=FLOAT32):
    return load_model(source, options).engine.run([Request(TOKENS, read=[11])], TAPS)[0].states[11]


def test_a_real_model_equals_stock_generation_and_the_twin():
    from transformers import AutoModelForCausalLM

    name = DEFAULT_MODEL.replace("360M", "135M")
    ours = LanguageModel(name, FLOAT32)
    stock = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, attn_implementation="eager")
    assert ours.engine.packs
    assert len(ours.identity.revision) == 40
    questions = [Question(text) for text in ("What is the capital of Peru?", "who sang purple rain", "Why?")]
    style, taps = PromptStyle(shots=1, max_new_tokens=8), Taps(twin.SITES, ours.all_layers)
    responses = sorted(ours.respond(questions, style, taps), key=lambda done: done[0])

    def assert_equal(state, expected):
        # Some features run into the thousands, where float32 itself is coarser than 1e-4.
        assert ((state - expected).abs() / expected.abs().amax(-1, keepdim=True).clamp(min=1)).max() < 1e-4

    for _, transcript, result in responses:
        prompt, place = list(transcript.tokens[: transcript.response_start]), transcript.place("exact_answer")
        assert result.new_tokens == twin.generate(stock, prompt, 8, {2})
        assert_equal(result.states[place], twin.run(stock, list(transcript.tokens))[0][place])
    [(_, knocked)] = ours.read(
        [(first := responses[0][1]).block(first.exact_question)], taps, ["exact_answer"]
    )
    place = first.place("exact_answer")
    assert_equal(
        knocked.states[place], twin.knocked_out(stock, list(first.tokens), first.exact_question)[place]
    )


def test_a_folder_with_prepacked_weights_equals_the_twin(workshop):
    model = tiny.build("llama", vocab_size=len(tiny.tokenizer()))
    torch.testing.assert_close(
        last_state(workshop / "model"), twin.run(model, TOKENS)[0][11], atol=1e-4, rtol=1e-4
    )


def test_the_weights_hash_ignores_the_number_type_and_sees_a_change(workshop):
    hashes = {
        load_model(workshop / "model", ModelOptions(dtype)).identity.weights
        for dtype in ("float32", "bfloat16")
    }
    assert len(hashes) == 1
    other = tiny.build("llama", seed=1, vocab_size=len(tiny.tokenizer()))
    assert load_model((other, tiny.tokenizer()), FLOAT32).identity.weights not in hashes


def test_a_peft_adapter_is_in_force_loaded_or_from_a_folder(workshop, tmp_path):
    from transformers import AutoModelForCausalLM

    base = AutoModelForCausalLM.from_pretrained(workshop / "model", attn_implementation="eager")
    adapted = get_peft_model(
        base, LoraConfig(r=2, lora_dropout=0.5, init_lora_weights=False, task_type="CAUSAL_LM")
    )
    adapted.save_pretrained(tmp_path)
    states = [last_state((adapted, tiny.tokenizer())), last_state(tmp_path)]
    tiny.tokenizer("Own " + tiny.CHAT_TEMPLATE).save_pretrained(tmp_path)
    assert load_model(tmp_path, FLOAT32).tokenizer.chat_template.startswith("Own")
    expected = twin.run(adapted.merge_and_unload().eval(), TOKENS)[0][11]
    assert not torch.allclose(expected, last_state(workshop / "model"), atol=1e-2)
    for state in states:
        torch.testing.assert_close(state, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("model_type", "changes", "reason"),
    [
        ("lfm2", {"layer_types": ["conv", "full_attention", "conv"]}, "layers of type conv"),
        ("qwen3_next", {"num_experts": 2, "num_experts_per_tok": 1}, "linear_attention"),
        ("mamba", {}, "linear_attention|MambaBlock|mamba"),
        ("bloom", {}, "BloomForCausalLM"),
        ("bert", {}, "encoder-only"),
    ],
)
def test_a_model_in_which_a_knockout_would_not_hold_is_refused_by_name(model_type, changes, reason):
    with pytest.raises(UserError, match=reason):
        load_model((tiny.build(model_type, **changes), tiny.tokenizer()), FLOAT32)


def test_a_leak_that_no_config_declares_is_caught():
    model = tiny.architecture("llama")
    model.model.layers[1].mlp.register_forward_hook(lambda _m, _i, output: output + output.cumsum(1))
    with pytest.raises(UserError, match="lets a masked token influence"):
        load_model((model, tiny.tokenizer()), FLOAT32)


def test_the_slow_path_refuses_finer_edits_by_name():
    model = LanguageModel((tiny.architecture("gpt_neo"), tiny.tokenizer()), FLOAT32)
    transcript = model.transcriber(PromptStyle()).ask(Question("Why?")).scale([3], 0.5)
    with pytest.raises(NeedsFastPath, match="GPTNeoForCausalLM"):
        list(model.read([transcript], TAPS, ["question"]))


def hub_error(kind):
    return kind("no", response=httpx.Response(401, request=httpx.Request("GET", "https://huggingface.co")))


@pytest.mark.parametrize(
    ("cause", "remedy"),
    [
        (hub_error(hub_errors.GatedRepoError), "accept its terms"),
        (hub_error(hub_errors.RepositoryNotFoundError), "check the spelling"),
        (hub_errors.LocalEntryNotFoundError("no"), "network"),
    ],
)
def test_the_hubs_refusals_say_what_to_do(monkeypatch, cause, remedy):
    def refuse(*_, **__):
        raise cause

    monkeypatch.setattr("transformers.utils.hub.hf_hub_download", refuse)
    with pytest.raises(UserError, match=remedy):
        load_model("owner/model", FLOAT32)


def test_other_mistakes_say_what_to_do(tmp_path, workshop, monkeypatch):
    with pytest.raises(UserError, match="is not a folder"):
        load_model(tmp_path / "absent", FLOAT32)
    with pytest.raises(UserError, match="It needs config"):
        load_model(tmp_path, FLOAT32)
    broken = shutil.copytree(workshop / "model", tmp_path / "broken") / "model.safetensors"
    broken.write_bytes(broken.read_bytes()[:-100])
    with pytest.raises(UserError, match="damaged"):
        load_model(broken.parent, FLOAT32)
    with pytest.raises(UserError, match="not a device"):
        load_model(workshop / "model", ModelOptions(device="gpu0"))
    monkeypatch.setattr(hardware, "free_bytes", lambda _: 1000)
    with pytest.raises(UserError, match="Use a smaller model"):
        load_model(workshop / "model", FLOAT32)


def test_pickled_weights_are_never_loaded(tmp_path):
    model = tiny.architecture("llama")
    model.config.save_pretrained(tmp_path)
    torch.save(model.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(UserError, match="safetensors"):
        loading.load_model(tmp_path, FLOAT32)


@pytest.mark.parametrize(("gigabytes", "placed"), [(10, torch.device("cuda")), (60, "balanced"), (90, None)])
def test_a_model_too_large_for_one_gpu_is_spread_over_all(monkeypatch, gigabytes, placed):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (24e9, 24e9))
    if placed:
        assert hardware.placement(torch.device("cuda"), gigabytes * 1e9, "m") == placed
    else:
        with pytest.raises(UserError, match=r"96\.0 GB of cuda memory"):
            hardware.placement(torch.device("cuda"), gigabytes * 1e9, "m")


@pytest.mark.skipif(not torch.accelerator.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", tiny.FAST)
def test_an_accelerator_equals_the_twin(name):
    model = tiny.architecture(name)
    expected = twin.run(model, TOKENS)[0][11]
    on_device = model.to(torch.accelerator.current_accelerator())
    torch.testing.assert_close(last_state((on_device, tiny.tokenizer())), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_a_model_split_over_two_gpus_equals_the_twin():
    from accelerate import dispatch_model

    model = tiny.architecture("llama")
    expected = twin.run(model, TOKENS)[0][11]
    first = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.layers.0"], 0)
    split = dispatch_model(
        model, first | dict.fromkeys(["model.layers.1", "model.layers.2", "model.norm", "lm_head"], 1)
    )
    torch.testing.assert_close(last_state((split, tiny.tokenizer())), expected, atol=1e-3, rtol=1e-3)
