"""A batch that changes, options for each row, and prompts in chunks."""

import itertools
import pickle

import numpy as np
import pytest
import torch
import transformers
from generation.test_generate import PROMPTS, WORDS, eager, seeded, summing, sums
from generation.test_rows_alone import KINDS, LLAMA, alone, build

import tenon
from tenon.pytorch.generative import compile_generator


@pytest.fixture
def calls(monkeypatch):
    """The shapes of the inputs of each call of a model."""
    shapes, run = [], tenon.Entry.run

    def recording(entry, inputs):
        shapes.append([np.shape(value) for value in inputs])
        return run(entry, inputs)

    monkeypatch.setattr(tenon.Entry, "run", recording)
    return shapes


@pytest.fixture(scope="module")
def llama():
    module = seeded(transformers.AutoModelForCausalLM, transformers.LlamaConfig(**LLAMA))
    return module, compile_generator(module)


def finish(batch):
    while batch:
        batch.step()


@pytest.mark.parametrize("carry", ["auto", ()])
@pytest.mark.parametrize("kind", KINDS)
def test_prompts_come_and_go(kind, carry, calls):
    batch, random = tenon.Batch(build(kind, carry), prefill_chunk_size=4), np.random.default_rng(0)
    wanted, shares = {}, kind not in ("no mask", "positions from the cache")
    for _ in range(150):
        for _ in range(random.poisson(0.5)):
            prompt = random.integers(7, size=random.integers(1, 12)).tolist()
            count, end = int(random.integers(20)), int(random.integers(14))
            completion = batch.add(prompt, max_new_tokens=count, end_tokens=end)
            wanted[completion] = alone(kind, prompt, count, end)
        running = [each for each in wanted if not each.is_finished]
        assert len(batch) == len(running)
        if running and random.integers(10) == 0:
            cancelled = running.pop(0)
            cancelled.cancel()
            del wanted[cancelled][len(cancelled.tokens) :]
        calls.clear()
        assert batch.step() == running
        if shares:
            assert [inputs[0] for inputs in calls] in ([], [(len(running), 1)])
    finish(batch)
    assert [each.tokens for each in wanted] == list(wanted.values())
    assert {each.finish_reason for each in wanted} == {"length", "end_token", "cancelled"}


def test_generate_computes_no_padding_and_no_rows_that_have_ended(llama, calls):
    module, model = llama
    counts = [2, 5, 3]
    got = tenon.generate(model, PROMPTS, row_options=[{"max_new_tokens": n} for n in counts])
    assert got == [eager(module, *each) for each in zip(PROMPTS, counts, strict=True)]
    tokens, masks = zip(*(inputs[:2] for inputs in calls), strict=True)
    assert tokens == ((1, 5), (1, 3), (1, 1), (3, 1), (2, 1), (1, 1), (1, 1))
    assert [width for _, width in masks] == [5, 3, 1, 6, 5, 4, 5]


def test_a_long_prompt_takes_bounded_memory(llama, calls):
    module, model = llama
    prompt = np.random.default_rng(0).integers(WORDS, size=1100).tolist()
    wanted = eager(module, prompt, 4)
    assert tenon.generate(model, prompt, max_new_tokens=4) == wanted
    assert [inputs[0][1] for inputs in calls] == [512, 512, 76, 1, 1, 1]
    with tenon.Limits(memory=250_000):
        assert tenon.generate(model, prompt, max_new_tokens=4, prefill_chunk_size=32) == wanted
        with pytest.raises(tenon.RunError, match="memory"):
            tenon.generate(model, prompt, max_new_tokens=4, prefill_chunk_size=2000)


def test_each_row_has_its_own_options_and_seed(llama):
    _, model = llama
    options = [
        {"temperature": 2.0, "seed": 1},
        {"temperature": 2.0, "seed": 2, "min_p": 0.2, "max_new_tokens": 5},
        {"repetition_penalty": 2.0, "banned_tokens": range(20)},
        {"max_new_tokens": 0},
        {"num_beams": 3},
    ]
    prompts = [*PROMPTS, [7], [9, 2]]
    rows = list(zip(prompts, options, strict=True))
    wanted = [tenon.generate(model, row, **{"max_new_tokens": 9} | own) for row, own in rows]
    for owner in (model, model.session()):
        assert tenon.generate(owner, prompts, max_new_tokens=9, row_options=options) == wanted
    batch = tenon.Batch(model, max_new_tokens=9)
    completions = [(batch.add(row, **own), batch.step())[0] for row, own in rows[:-1]]
    finish(batch)
    assert [each.tokens for each in completions] == wanted[:-1]


def test_log_probabilities_and_penalties_against_pytorch(llama):
    module, model = llama
    penalties = {"presence_penalty": 0.7, "frequency_penalty": 0.4}
    rows = tenon.generate(model, PROMPTS, max_new_tokens=30, logprobs=3, **penalties)
    assert rows != tenon.generate(model, PROMPTS, max_new_tokens=30)
    for prompt, row in zip(PROMPTS, rows, strict=True):
        with torch.no_grad():
            logits = module(torch.tensor([prompt + row])).logits[0, len(prompt) - 1 :]
        for at, token in enumerate(row):
            counts = torch.tensor(np.bincount(np.int64(row[:at]), minlength=WORDS))
            assert token == (logits[at] - 0.7 * (counts > 0) - 0.4 * counts).argmax()
            logprobs = logits[at].log_softmax(0)
            assert token.logprob == pytest.approx(logprobs[int(token)].item(), abs=1e-4)
            values, best = logprobs.topk(3)
            assert list(token.top_logprobs) == best.tolist()
            assert list(token.top_logprobs.values()) == pytest.approx(values.tolist(), abs=1e-4)
    assert pickle.loads(pickle.dumps(token)).top_logprobs == token.top_logprobs
    for top, count in ((True, 0), (WORDS + 1, WORDS)):
        first = next(tenon.generate(model, [5], logprobs=top, num_beams=2, stream=True))
        assert len(first.top_logprobs) == count
        assert first.logprob < 0


def test_a_stop_sequence_must_lie_in_the_new_tokens():
    model = build("positions")
    whole = alone("positions", [1, 2], 12)
    stops = [[2, whole[0]], whole[3:6]]
    assert tenon.generate(model, [1, 2], stop_sequences=stops) == whole[:6]
    batch = tenon.Batch(model, stop_sequences=stops)
    completion = batch.add([1, 2])
    finish(batch)
    assert (completion.tokens, completion.finish_reason) == (whole[:6], "stop_sequence")


def test_sources_of_different_lengths_share_a_batch(calls):
    config = transformers.T5Config(
        vocab_size=WORDS, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2
    )
    t5 = seeded(transformers.AutoModelForSeq2SeqLM, config)
    batch, sources = tenon.Batch(compile_generator(t5), max_new_tokens=8), PROMPTS[::-1]
    completions = [(batch.add([0], inputs={"input_ids": row}), batch.step())[0] for row in sources]
    finish(batch)
    wanted = [eager(t5, [0], 8, input_ids=torch.tensor([row])) for row in sources]
    assert [each.tokens for each in completions] == wanted
    assert max(inputs[0][0] for inputs in calls) == 3
    with pytest.raises(tenon.InputError, match="one prompt"):
        batch.add([0], inputs={"input_ids": PROMPTS})


@pytest.mark.parametrize("shape", ["b, 1", "k, 1", "1, 1"])
def test_each_prompt_keeps_its_other_inputs(shape):
    inputs = f"int64[b, n] input_ids, int64[b, p] past, int64[{shape}] extra"
    body = """present = Concat<axis = 1>(past, input_ids) sum1 = ReduceSum(present, one)
              terms = Add(sum1, extra)"""
    model = tenon.compile(summing(inputs, body, ", int64[b, ?] present"), carry="auto")
    batch = tenon.Batch(model, max_new_tokens=5)
    completions = [batch.add([1], inputs={"extra": [[extra]]}) for extra in (2, 3, 2)]
    finish(batch)
    assert [each.tokens for each in completions] == [sums(1, 2), sums(1, 3), sums(1, 2)]


def test_a_batch_goes_on_after_bad_prompts_and_cancelled_calls(llama):
    module, model = llama
    batch = tenon.Batch(model, max_new_tokens=6)
    good = [batch.add(prompt) for prompt in PROMPTS[:2]]
    seen = batch.step()
    for prompt, options, fault in [
        ([WORDS], {}, "out of range"),
        (PROMPTS, {}, "one prompt"),
        ([1], {"num_beams": 2}, "num_beams"),
        ([1], {"top_p": 7}, "top_p"),
    ]:
        with pytest.raises(tenon.Error, match=fault):
            batch.add(prompt, **options)
    bad = batch.add([1], banned_tokens=range(WORDS))
    good.append(batch.add(PROMPTS[2]))
    with pytest.raises(tenon.RunError, match="no token can be chosen"):
        batch.step()
    seen += batch.step()
    with pytest.raises(tenon.RunError, match="cancelled"), tenon.Limits() as limits:
        limits.cancel()
        batch.step()
    seen += itertools.chain.from_iterable(batch.step() for _ in range(9))
    assert (bad.tokens, bad.finish_reason, len(batch)) == ([], "error", 0)
    assert [each.tokens for each in good] == [eager(module, prompt, 6) for prompt in PROMPTS]
    assert [seen.count(each) for each in good] == [6] * 3


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"row_options": [{}]}, "has 1 dicts, and the batch has 2 rows"),
        ({"row_options": {"seed": 1}}, "a dict of options for each row"),
        ({"row_options": [{}, {"top_k": 0}]}, "top_k"),
        ({"stop_sequences": ["."]}, "stop_sequences must be lists of tokens"),
        ({"stop_sequences": [1, 2]}, "stop_sequences must be lists of tokens"),
        ({"logprobs": -1}, "logprobs must be"),
        ({"prefill_chunk_size": 0}, "prefill_chunk_size"),
        ({"presence_penalty": float("nan")}, "presence_penalty must be a number"),
    ],
)
def test_a_wrong_option_is_refused(llama, options, fault):
    with pytest.raises(tenon.OptionError, match=fault):
        tenon.generate(llama[1], [[1], [2]], **options)


@pytest.mark.parametrize("kv_cache", ["f16", "int8"])
def test_rows_of_a_narrow_cache_join_and_leave(llama, kv_cache, calls):
    model = compile_generator(llama[0], kv_cache=kv_cache)
    options = [{"max_new_tokens": count, "logprobs": True} for count in (4, 12, 8)]
    rows = tenon.generate(model, PROMPTS, row_options=options)
    assert max(inputs[0][0] for inputs in calls) == 3
    for row, prompt, own in zip(rows, PROMPTS, options, strict=True):
        wanted = tenon.generate(model, prompt, **own)
        assert row == wanted
        assert [each.logprob for each in row] == pytest.approx(
            [each.logprob for each in wanted], 1e-3
        )
