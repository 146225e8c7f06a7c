"""The engine against its plain twin."""

import random
from unittest import mock

import pytest
import tiny
import torch
import twin
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from anchorlens.config import ModelOptions
from anchorlens.edits import Block, Scale
from anchorlens.engine import Decoding, Request, Session, Taps, attention, cache, load_model
from anchorlens.engine.architectures import find_anatomy
from anchorlens.engine.jobs import Job
from anchorlens.engine.requests import ENTROPY, LOGPROB, RUNNER_UP
from anchorlens.engine.runner import Runner
from anchorlens.errors import UserError

TAPS = Taps(twin.SITES, (0, 1, 2))
ENDS = frozenset(range(2, 40))


def engine_for(model):
    return load_model((model, tiny.tokenizer()), ModelOptions()).engine


def prompts(lengths, seed=0):
    draw = random.Random(seed)
    prefix = [draw.randrange(40, tiny.VOCABULARY) for _ in range(6)]
    return [prefix + [draw.randrange(40, 44) for _ in range(length)] for length in lengths]


def assert_states(result, expected):
    assert result.states
    for place, state in result.states.items():
        torch.testing.assert_close(state, expected[place], atol=1e-4, rtol=1e-4)


@pytest.fixture(scope="module")
def llama():
    model = tiny.architecture("mistral_window")
    return model, engine_for(model)


@pytest.mark.parametrize("name", [*tiny.FAST, *tiny.OLDER])
def test_responses_and_states_equal_the_twin(name):
    model = tiny.architecture(name)
    engine = engine_for(model)
    assert engine.packs or name in tiny.OLDER
    engine.tokens_per_pass = 16
    rows = prompts([5, 40, 9, 5, 7])
    decoding = Decoding(6, ENDS)
    results = engine.run([Request(row, read=[len(row) - 1], decoding=decoding) for row in rows], TAPS)
    whole = [row + result.new_tokens for row, result in zip(rows, results, strict=True)]
    keys = (3, 7, 8)
    knocked = engine.run([Request(row, (Block(keys=keys),), range(9, len(row))) for row in whole], TAPS)
    for row, tokens, clean, blocked in zip(rows, whole, results, knocked, strict=True):
        assert clean.new_tokens == twin.generate(model, row, 6, ENDS)
        assert clean.cut_off == (len(clean.new_tokens) == 6)
        assert sorted(clean.states) == list(range(len(row) - 1, len(tokens)))
        assert_states(clean, twin.run(model, tokens)[0])
        assert_states(blocked, twin.knocked_out(model, tokens, keys))


@pytest.mark.parametrize("name", ["llama", "mistral_window", "gpt2"])
def test_bfloat16_is_as_close_to_float32_as_the_twin_is(name):
    model = tiny.architecture(name).bfloat16().float()
    rows = prompts([5, 40, 9, 1])
    exact = torch.cat([twin.run(model, row)[0] for row in rows])
    stock = torch.cat([twin.run(model.bfloat16(), row)[0] for row in rows])
    engine = engine_for(model)
    results = engine.run([Request(row, read=range(len(row))) for row in rows], TAPS)
    ours = torch.stack([state for result in results for _, state in sorted(result.states.items())])
    assert engine.packs
    assert (ours - exact).norm() < 1.3 * (stock - exact).norm()


@pytest.mark.parametrize("offset", [0, 8, 64, -64, 2400])
def test_bfloat16_attention_stays_precise_when_keys_share_a_large_bias(offset):
    query, key, value = torch.randn(3, 2, 2, 16, 8, generator=torch.Generator().manual_seed(0)).bfloat16()
    query[..., 0], key[..., 0] = 2, offset
    mask = torch.zeros(2, 1, 16, 16, dtype=torch.bfloat16)
    mask[0, :, -1] = torch.finfo(torch.bfloat16).min
    exact = (query.double() @ key.double().mT / 2).softmax(-1) @ value.double()
    error = (attention._unedited(query, key, value, mask, 0.5) - exact)[:, :, :-1]
    assert error.norm() < 0.03 * exact.norm()


def test_layers_may_differ_in_their_number_of_heads():
    model = tiny.build("llama", head_dim=8)
    model.model.layers[1] = tiny.build("llama", head_dim=8, num_attention_heads=8).model.layers[1]
    model.model.layers[1].self_attn.config = model.config
    engine, rows = engine_for(model), prompts([5, 40])
    assert engine.packs
    for row, result in zip(
        rows, engine.run([Request(r, read=[len(r) - 1]) for r in rows], TAPS), strict=True
    ):
        assert_states(result, twin.run(model, row)[0])


class DeviceTraffic(TorchDispatchMode):
    """The meta device stands in for a GPU: reading a value there fails, as does mixing in a host tensor."""

    def __init__(self):
        super().__init__()
        self.copies = 0

    def __torch_dispatch__(self, function, _types, arguments=(), options=None):
        output = function(*arguments, **options or {})
        if function is torch.ops.aten._to_copy.default:
            self.copies += arguments[0].device != output.device
        return output


@pytest.mark.parametrize("edits", [(), (Scale(keys=(7,), factor=0.5), Block(keys=(3,), layers=(0,)))])
def test_on_an_accelerator_no_layer_waits_on_the_host(edits, monkeypatch):
    fused = mock.Mock(wraps=attention.scaled_dot_product_attention)
    monkeypatch.setattr(attention, "scaled_dot_product_attention", fused)

    def copies(layers):
        model = tiny.build("mistral", num_hidden_layers=layers, **tiny.WINDOWED).to("meta", torch.bfloat16)
        slots = cache.PrefixCache(0)
        jobs = [Job(Request(row, edits, decoding=Decoding(1, ENDS))) for row in prompts([5, 9])]
        pieces = [job.schedule(slots, 100) for job in jobs]
        with torch.no_grad(), DeviceTraffic() as traffic:
            harvest = Runner(model, find_anatomy(model, "m")).packed(pieces, slots, Taps(), layers)
        assert harvest.logits.is_meta
        return traffic.copies

    assert copies(2) == copies(5) > 0
    assert fused.call_count == (0 if edits else 2 + 5)


def subsets(count):
    return st.lists(st.integers(0, count - 1), min_size=1, max_size=3, unique=True).map(tuple)


WHERE = {
    "keys": subsets(12),
    "readers": st.none() | subsets(12),
    "layers": st.none() | subsets(3),
    "heads": st.none() | subsets(4),
}
EDITS = st.builds(Block, **WHERE) | st.builds(Scale, factor=st.sampled_from([0.0, 0.5, 3.0]), **WHERE)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    batch=st.lists(
        st.tuples(st.integers(6, 45), st.lists(EDITS, max_size=3), subsets(12)), min_size=1, max_size=5
    ),
    tokens_per_pass=st.sampled_from([3, 17, 512]),
)
def test_any_edits_in_any_batch_equal_the_twin(llama, batch, tokens_per_pass):
    model, engine = llama
    engine.tokens_per_pass = tokens_per_pass
    rows = prompts([length for length, _, _ in batch])
    requests = [
        Request(row, tuple(edits), [*read, len(row) - 1])
        for row, (_, edits, read) in zip(rows, batch, strict=True)
    ]
    for request, result in zip(requests, engine.run(requests, TAPS), strict=True):
        assert set(result.states) == set(request.read)
        assert_states(result, twin.run(model, request.tokens, request.edits)[0])


@pytest.mark.parametrize("name", ["gemma2", "gpt_oss"])
def test_finer_edits_keep_soft_capping_and_sinks(name):
    model = tiny.architecture(name)
    [row] = prompts([12])
    edits = (Block(keys=(14,), heads=(1,)), Scale(keys=(13, 15), factor=2.0, layers=(0, 1)))
    [result] = engine_for(model).run([Request(row, edits, [17])], TAPS)
    assert_states(result, twin.run(model, row, edits)[0])


def test_token_scores_are_the_same_generated_or_given(llama):
    model, engine = llama
    [row] = prompts([4])
    asked = Request(row, score_from=len(row), watch=[5, 9], decoding=Decoding(5, frozenset()))
    [made] = engine.run([asked], Taps())
    tokens = row + made.new_tokens
    [given_again] = engine.run([Request(tokens, score_from=len(row), watch=[5, 9])], Taps())
    logprobs = twin.run(model, tokens)[1].log_softmax(-1)[len(row) - 1 :]
    for result in (made, given_again):
        scores = result.token_scores
        assert torch.allclose(scores[:, LOGPROB], logprobs[range(5), made.new_tokens], atol=1e-4)
        assert torch.allclose(scores[:, ENTROPY], -(logprobs.exp() * logprobs).sum(-1)[:5], atol=1e-4)
        assert torch.allclose(scores[:, RUNNER_UP], logprobs.topk(2).values[:5, 1], atol=1e-4)
        assert torch.allclose(result.watched, logprobs[-1, [5, 9]], atol=1e-4)


def test_each_token_is_computed_once_and_blocked_ones_never(llama):
    _, engine = llama
    before = engine.tokens_computed
    rows = [[50, 51, 52, 53, 60 + n, 70, 71] for n in range(5)]
    engine.run([Request(row, (Block(keys=(5,)),), [6]) for row in rows], TAPS)
    assert engine.tokens_computed - before == 4 + 5 * 2


def test_eviction_from_a_small_cache_changes_nothing(llama, monkeypatch):
    model, engine = llama
    monkeypatch.setattr(cache, "_LEAST_POOL_ROWS", 20)
    monkeypatch.setattr(cache, "_FIRST_CAPACITY", 8)
    monkeypatch.setattr(engine, "most_cached_tokens", 30)
    rows = prompts([3, 8, 2, 9, 4, 8, 3] * 3)
    for row, result in zip(
        rows, engine.run([Request(r, read=[len(r) - 1]) for r in rows], TAPS), strict=True
    ):
        assert_states(result, twin.run(model, row)[0])


def test_a_later_token_never_changes_an_earlier_state(llama):
    first, second = llama[1].run([Request([50, 51, last], read=[1, 2]) for last in (52, 53)], TAPS)
    assert torch.allclose(first.states[1], second.states[1], atol=1e-6)
    assert not torch.allclose(first.states[2], second.states[2], atol=1e-3)


def test_a_blocked_key_has_weight_exactly_zero(llama):
    edits = (Block(keys=(1,), layers=(0, 1, 2)),)
    first, second = (llama[1].run([Request([50, key, 52, 53], edits, [3])], TAPS)[0] for key in (60, 61))
    assert torch.equal(first.states[3], second.states[3])


def test_running_out_of_memory_shrinks_the_batch_and_goes_on():
    model = tiny.architecture("llama")
    engine = engine_for(model)
    rows = prompts([5, 9, 7, 12])
    passes = []

    def fail_sometimes(_module, inputs):
        passes.append(inputs[0].shape[1])
        if passes[-1] > 20 or len(passes) == 9:
            raise torch.OutOfMemoryError("CUDA out of memory")

    hook = model.model.layers[1].register_forward_pre_hook(fail_sometimes)
    decoding = Decoding(8, frozenset([2]))
    results = engine.run([Request(row, read=[len(row) - 1], decoding=decoding) for row in rows], TAPS)
    hook.remove()
    assert max(passes[9:]) == 8
    for row, result in zip(rows, results, strict=True):
        assert result.new_tokens == twin.generate(model, row, 8, {2})
        assert_states(result, twin.run(model, row + result.new_tokens)[0])


def test_a_job_that_fits_no_batch_fails_alone():
    model = tiny.architecture("llama")
    session = Session(engine_for(model), TAPS)

    def fail_on_long_rows(_module, _inputs, options):
        if options["position_ids"].max() > 30:
            raise torch.OutOfMemoryError

    model.model.register_forward_pre_hook(fail_on_long_rows, with_kwargs=True)
    long, short = (session.add(Request(row, read=[len(row) - 1])) for row in prompts([40, 5]))
    while not long.done:
        session.step()
    with pytest.raises(UserError, match="ran out of memory"):
        long.result()
    assert short.done or session.step() == [short]
    assert list(short.result().states) == [10]


def test_the_callers_model_is_left_as_it_was_even_after_an_exception():
    model = tiny.build("gpt2", num_key_value_heads=4)
    model.set_attn_implementation("sdpa")
    [row] = prompts([5])
    before = twin.generate(model, row, 8, {2})
    engine = engine_for(model.train())
    assert engine.run([Request(row, decoding=Decoding(8, frozenset([2])))], Taps())[0].new_tokens == before
    hook = model.transformer.h[1].register_forward_hook(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        engine.run([Request(row, read=[4])], TAPS)
    hook.remove()
    assert all(module.training and not module._forward_hooks for module in model.modules())
    assert model.config._attn_implementation == "sdpa"
    assert twin.generate(model.eval(), row, 8, {2}) == before


def test_generation_is_greedy_and_stops_at_every_end_token_whatever_the_config_says():
    model = tiny.architecture("llama")
    [row] = prompts([5])
    greedy = twin.generate(model, row, 8, {2})
    model.generation_config.update(do_sample=True, repetition_penalty=5.0, eos_token_id=[1, greedy[3]])
    loaded = load_model((model, tiny.tokenizer()), ModelOptions())
    [result] = loaded.engine.run([Request(row, decoding=Decoding(8, loaded.end_tokens))], Taps())
    assert result.new_tokens == greedy[: greedy.index(greedy[3])]


def test_sampling_follows_the_distribution_and_the_seed(llama):
    model, engine = llama
    [row] = prompts([3])
    requests = [Request(row, decoding=Decoding(1, frozenset(), 0.5, 0.6, seed)) for seed in range(600)]
    drawn = [result.new_tokens[0] for result in engine.run(requests, Taps())]
    assert engine.run(requests[7:8], Taps())[0].new_tokens == [drawn[7]]
    ordered, tokens = (twin.run(model, row)[1][-1] / 0.5).softmax(-1).sort(descending=True)
    nucleus = int((ordered.cumsum(0) < 0.6).sum()) + 1
    assert set(drawn) <= set(tokens[:nucleus].tolist())
    assert drawn.count(int(tokens[0])) / 600 == pytest.approx(
        float(ordered[0] / ordered[:nucleus].sum()), abs=0.06
    )


def test_a_cancelled_job_leaves_the_others_unharmed(llama):
    model, engine = llama
    engine.tokens_per_pass = 4
    session = Session(engine, TAPS)
    first, second = prompts([6, 8])
    cancelled = session.add(Request(first, decoding=Decoding(9, frozenset())))
    session.step()
    session.cancel(cancelled)
    [(_, result)] = session.stream([Request(second, read=[13])])
    assert_states(result, twin.run(model, second)[0])


def test_overflow_in_half_precision_is_an_error():
    model = tiny.architecture("llama").half()
    engine = engine_for(model)
    with torch.no_grad():
        model.model.layers[1].mlp.down_proj.weight.fill_(60000)
    with pytest.raises(UserError, match="bfloat16"):
        engine.run([Request([50, 51], read=[1])], TAPS)


def test_an_edit_outside_the_model_is_refused(llama):
    with pytest.raises(UserError, match="layers run from 0 to 2"):
        llama[1].run([Request([50, 51], (Block(keys=(0,), layers=(3,)),), [1])], TAPS)
