"""Each row of a batch gives the tokens that it gives alone, however a model finds its positions."""

import contextlib
import io
import itertools
import pickle

import numpy as np
import pytest
import transformers
from generation.test_generate import PROMPTS, SMALL, WORDS, seeded, summing
from generation.test_generation_config import reference

import tenon
from tenon.pytorch.generative import compile_generator

TOKENS = "int64[b, n] input_ids"
MASKED = f"{TOKENS}, int64[b, t] attention_mask"
PLACED = f"{MASKED}, int64[b, n] position_ids"
APPEND = "present = Concat<axis = 1>(past, input_ids)"
# For each: its inputs, its body, and the terms of the sum that gives the token after a text.
KINDS = {
    "no mask": (TOKENS, f"{APPEND} terms = Add(present, one)", lambda text: [*text, len(text)]),
    "positions from the cache": (
        MASKED,
        f"""{APPEND} ones = Div(seven, seven) all = Shape(present) each = Expand(ones, all)
            places = CumSum(each, ones) product = Mul(present, places)
            terms = Mul(product, attention_mask)""",
        lambda text: [token * place for place, token in enumerate(text, 1)],
    ),
    "positions": (
        PLACED,
        """new = Mul(input_ids, position_ids) present = Concat<axis = 1>(past, new)
           kept = Add(present, one) terms = Mul(kept, attention_mask)""",
        lambda text: [token * place + 1 for place, token in enumerate(text)],
    ),
    "a window": (
        PLACED,
        f"""{APPEND} kept = Mul(present, attention_mask) start = Constant<value_ints = [-4]>()
            end = Constant<value_ints = [999]>() terms = Slice(kept, start, end, one)""",
        lambda text: text[-4:],
    ),
    "a window that slides": (
        PLACED,
        """new = Add(input_ids, position_ids) all = Concat<axis = 1>(past, new)
           start = Constant<value_ints = [-3]>()
           end = Constant<value_ints = [9223372036854775807]>()
           present = Slice(all, start, end, one) seen = Slice(attention_mask, start, end, one)
           kept = Add(present, one) terms = Mul(kept, seen)""",
        lambda text: [token + place + 1 for place, token in enumerate(text)][-3:],
    ),
    "a cache that is replaced": (
        PLACED,
        """new = Add(input_ids, position_ids) old = Neg(past) negated = Neg(new)
           both = Concat<axis = 1>(old, negated) present = Abs(both)
           terms = Mul(present, attention_mask)""",
        lambda text: [*text, *range(len(text))],
    ),
    "recurrent": (
        TOKENS,
        """new = Add(input_ids, one) total = ReduceSum(new, one) present = Add(past, total)
           terms = Identity(present)""",
        lambda text: [*text, len(text)],
    ),
}


def build(kind, carry="auto"):
    inputs, body, _ = KINDS[kind]
    old, new = ("1", "1") if kind == "recurrent" else ("p", "?")
    source = summing(f"{inputs}, int64[b, {old}] past", body, f", int64[b, {new}] present")
    return tenon.compile(source, carry=carry)


def alone(kind, text, count, end=None):
    tokens = []
    while len(tokens) < count and tokens[-1:] != [end]:
        tokens.append(sum(KINDS[kind][2](text + tokens)) % 7)
    return tokens


def moved(session, model):
    """A new session with the state, which has gone through a file and a pickled model."""
    np.savez(file := io.BytesIO(), **session.get_state())
    model.set_state(np.load(io.BytesIO(file.getvalue())))
    copy = pickle.loads(pickle.dumps(model))
    session = copy.session()
    session.set_state(copy.get_state())
    return session


@pytest.mark.parametrize("kind", KINDS)
def test_random_conversations(kind):
    model, random = build(kind), np.random.default_rng(0)
    can_truncate = model.summary["state"][0]["update"] == "appended in place"
    for _ in range(25):
        session, held, marks = model.session(), [[], [], []], []
        for _ in range(5):
            longest = random.choice([1, 6])
            prompts = [random.integers(7, size=random.integers(longest) + 1).tolist() for _ in held]
            count, end = int(random.integers(5)), int(random.integers(7))
            texts = [old + new for old, new in zip(held, prompts, strict=True)]
            wanted = [alone(kind, text, count, end) for text in texts]
            options = {"max_new_tokens": count, "end_tokens": end, "pad_token": 5}
            assert tenon.generate(model, texts, **options) == wanted
            if count and random.integers(2):
                # The stream is left open.
                stream = tenon.generate(session, prompts, stream=True, **options)
                steps = list(itertools.islice(stream, 2))
                got = [
                    [each for each in row if each is not None] for row in zip(*steps, strict=True)
                ]
                wanted = [row[:2] for row in wanted]
            else:
                got = tenon.generate(session, prompts, **options)
            assert got == wanted
            held = [text + row[:-1] for text, row in zip(texts, got, strict=True)]

            action = random.integers(4)
            if action == 0:
                session = moved(session, model)
            elif action == 1:
                rows = random.integers(len(held), size=random.integers(1, 4)).tolist()
                session.reorder(rows)
                held, marks = [held[row] for row in rows], []
            elif action == 2 and can_truncate and marks:
                length, held = marks.pop()
                session.truncate(length)
            else:
                marks.append((session.length, held))


@pytest.mark.parametrize("kind", ["no mask", "positions from the cache", "a window"])
def test_a_cache_that_is_not_carried(kind):
    model = build(kind, carry=())
    wanted = [alone(kind, text, 5) for text in ([1, 2, 3, 4, 5], [6, 2])]
    assert tenon.generate(model, [[1, 2, 3, 4, 5], [6, 2]], max_new_tokens=5) == wanted
    options = {
        "inputs": {"past": [[1, 2, 3], [3, 3, 6]]},
        "past_length": 3,
        "attention_mask": [[1, 1, 1, 1, 1], [0, 0, 1, 0, 1]],
    }
    assert tenon.generate(model, [[4, 5], [3, 2]], max_new_tokens=5, **options) == wanted


def test_a_session_remembers_the_mask_of_a_direct_call():
    model = build("a window")
    session, mask = model.session(), np.int64([[1, 1], [0, 1]])
    session([[1, 2], [5, 3]], mask, [[0, 1], [0, 0]])
    mask[:] = 1
    wanted = [alone("a window", text, 4) for text in ([1, 2, 4], [3, 4])]
    for each in (moved(session, model), session):
        assert tenon.generate(each, [[4], [4]], max_new_tokens=4) == wanted


def test_a_model_without_a_mask_is_not_called_on_padding():
    session = build("no mask").session()
    tenon.generate(session, [[1, 2], [3]], max_new_tokens=1)
    with pytest.raises(tenon.InputError, match="holds padding"):
        session([[1], [1]])


def test_the_state_of_one_plain_conversation_is_only_its_cache():
    session = build("positions").session()
    tenon.generate(session, [1, 2])
    assert list(session.get_state()) == ["past"]
    with pytest.raises(tenon.InputError, match="'#mask' must be integers of rank 2"):
        session.set_state(session.get_state() | {"#mask": [1]})


def test_a_fixed_batch_runs_padded_rows_alone_but_cannot_keep_them():
    body = f"{APPEND} terms = Add(present, one)"
    source = summing("int64[2, n] input_ids, int64[2, p] past", body, ", int64[2, ?] present")
    model = tenon.compile(source, carry="auto")
    prompts = [[1, 2], [3]]
    assert tenon.generate(model, prompts) == [alone("no mask", text, 64) for text in prompts]
    with pytest.raises(tenon.InputError, match="need a session each"):
        tenon.generate(model.session(), prompts)


def test_sources_are_not_padded_for_an_encoder_without_a_mask():
    inputs = "int64[b, n] decoder_input_ids, int64[b, s] input_ids"
    model = tenon.compile(summing(inputs, "terms = Concat<axis = 1>(decoder_input_ids, input_ids)"))
    options = {"inputs": {"input_ids": [[1, 3], [2]]}, "pad_token": 5, "max_new_tokens": 2}
    assert tenon.generate(model, [1], **options) == [[5, 3], [3, 6]]


@pytest.mark.parametrize(
    "kind",
    ["positions", "no mask", "a window that slides", "a cache that is replaced", "recurrent"],
)
@pytest.mark.parametrize("prompts", [[[1], [2]], [[1, 4], [2]]])
def test_a_failed_generation_leaves_no_trace(kind, prompts, monkeypatch):
    session = build(kind).session()
    tenon.generate(session, [[3], [6]], max_new_tokens=0)
    texts = [[3, *prompts[0]], [6, *prompts[1]]]
    wanted = [alone(kind, text, 6) for text in texts]

    @contextlib.contextmanager
    def cancelled_after(calls):
        run, limits, count = tenon.Entry.run, tenon.Limits(), itertools.count()

        def run_or_cancel(entry, inputs):
            if next(count) == calls:
                limits.cancel()
            return run(entry, inputs)

        with monkeypatch.context() as patch, pytest.raises(tenon.RunError), limits:
            patch.setattr(tenon.Entry, "run", run_or_cancel)
            yield

    for calls in (0, 1, 3):
        with cancelled_after(calls):
            tenon.generate(session, prompts, max_new_tokens=6)
    steps = []
    with cancelled_after(3):
        steps.extend(tenon.generate(session, prompts, stream=True))
    assert steps == [list(step) for step in zip(*wanted, strict=True)][: len(steps)]
    got = tenon.generate(session, [[token] for token in steps[-1]], max_new_tokens=6 - len(steps))
    assert got == [row[len(steps) :] for row in wanted]


LLAMA = {
    "vocab_size": WORDS,
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "pad_token_id": 0,
}
LONG = {
    "rope_type": "longrope",
    "rope_theta": 100.0,
    "short_factor": [1.0] * 4,
    "long_factor": [4.0] * 4,
    "original_max_position_embeddings": 9,
}
DYNAMIC = {"rope_type": "dynamic", "rope_theta": 100.0, "factor": 8.0}
CONFIGS = {
    "window": lambda: transformers.MistralConfig(**LLAMA, sliding_window=4),
    "longrope": lambda: transformers.Phi3Config(
        **LLAMA, rope_parameters=LONG, original_max_position_embeddings=9
    ),
    "dynamic": lambda: transformers.LlamaConfig(
        **LLAMA, rope_parameters=DYNAMIC, max_position_embeddings=9
    ),
    "absolute": lambda: transformers.PegasusConfig(**SMALL),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_turns_of_transformers_models(name):
    module = seeded(transformers.AutoModelForCausalLM, CONFIGS[name]())
    model = compile_generator(module, keep_history=True)

    def wanted(texts):
        # A dynamic rotation remembers the longest text, until it gets a short one.
        return [
            [reference(module, row, max_new_tokens=count) for row, count in (([1], 1), (text, 7))][
                1
            ]
            for text in texts
        ]

    first = wanted(PROMPTS)
    assert tenon.generate(model, PROMPTS, max_new_tokens=7) == first
    session = model.session()
    tenon.generate(session, PROMPTS, max_new_tokens=0)
    length = session.length
    for more in ([[20, 21, 22, 23, 24, 25], [30], [31, 32]], [[2], [3], [4]]):
        texts = [old + new for old, new in zip(PROMPTS, more, strict=True)]
        answers = tenon.generate(session, more, max_new_tokens=7)
        assert answers == wanted(texts)
        session = moved(session, model)
        texts = [text + answer for text, answer in zip(texts, answers, strict=True)]
        got = tenon.generate(session, [answer[-1:] for answer in answers], max_new_tokens=7)
        assert got == wanted(texts)
        session.truncate(length)
