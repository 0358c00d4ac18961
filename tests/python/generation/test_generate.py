"""`tenon.generate`, against eager PyTorch on tiny seeded models."""

import numpy as np
import onnx.parser
import pytest
import torch
import transformers
from state.test_carry import parsed

import tenon
from tenon.pytorch.generative import compile_generator, export_generator

WORDS = 50
PROMPTS = [[5, 9, 3, 7, 11], [8], [4, 4, 20]]


def seeded(kind, config):
    torch.manual_seed(0)
    model = kind.from_config(config).eval()
    model.generation_config = transformers.GenerationConfig()
    # Weights as small as those of a new model would give one token again and again.
    for weight in model.parameters():
        if weight.ndim > 1:
            torch.nn.init.normal_(weight, std=0.3)
    return model


@torch.no_grad()
def eager(model, prompt, count, **source):
    tokens = list(prompt)
    name = "decoder_input_ids" if source else "input_ids"
    for _ in range(count):
        logits = model(**source, **{name: torch.tensor([tokens])}, use_cache=False).logits
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


@pytest.fixture(scope="module")
def gpt():
    config = transformers.GPT2Config(vocab_size=WORDS, n_embd=16, n_layer=1, n_head=2)
    return seeded(transformers.AutoModelForCausalLM, config)


@pytest.fixture(scope="module")
def program(gpt):
    return export_generator(gpt)["decoder"]


@pytest.fixture(scope="module")
def model(program):
    return tenon.compile(program, carry="auto", last_logits=True)


def test_greedy_tokens_of_a_padded_batch_with_and_without_carrying(gpt, program, model):
    wanted = [eager(gpt, prompt, 20) for prompt in PROMPTS]
    assert len({token for row in wanted for token in row}) > 5
    for each in (model, tenon.compile(program)):
        assert tenon.generate(each, PROMPTS, max_new_tokens=20) == wanted
        assert tenon.generate(each, np.array(PROMPTS[0]), max_new_tokens=20) == wanted[0]
    tokens = torch.tensor([[0, 0, *PROMPTS[2]]])
    got = tenon.generate(model, tokens, attention_mask=tokens > 0, max_new_tokens=20)
    assert got == wanted[2:]


def test_rows_end_by_themselves_and_stream(gpt, model):
    whole = [eager(gpt, prompt, 12) for prompt in PROMPTS]
    end = whole[0][3]
    wanted = [row[: row.index(end) + 1] if end in row else row for row in whole]
    options = {"end_tokens": end, "max_new_tokens": 12}
    assert tenon.generate(model, PROMPTS, **options) == wanted
    assert list(tenon.generate(model, PROMPTS[0], stream=True, **options)) == wanted[0]
    steps = list(tenon.generate(model, PROMPTS, stream=True, **options))
    assert [step[0] for step in steps] == wanted[0] + [None] * (len(steps) - len(wanted[0]))
    assert end not in tenon.generate(model, PROMPTS[0], banned_tokens=end)


def test_a_session_goes_on(gpt, model):
    session = model.session()
    first = tenon.generate(session, PROMPTS[0], max_new_tokens=4)
    assert session.length == len(PROMPTS[0]) + 3
    second = tenon.generate(session, [first[-1], 6, 7], max_new_tokens=8)
    assert second == eager(gpt, [*PROMPTS[0], *first, 6, 7], 8)


def test_a_session_remembers_its_padding_and_which_rows_ended(gpt, model):
    session = model.session()
    end = eager(gpt, PROMPTS[0], 2)[1]
    first = tenon.generate(session, PROMPTS, end_tokens=end, max_new_tokens=6)
    assert len(set(map(len, first))) > 1
    rows, more = [2, 0, 0], [[], [6, 7], [9]]
    session.reorder(rows)
    prompts = [first[row][-1:] + each for row, each in zip(rows, more, strict=True)]
    assert tenon.generate(session, prompts, max_new_tokens=6) == [
        eager(gpt, PROMPTS[row] + first[row] + each, 6)
        for row, each in zip(rows, more, strict=True)
    ]
    session.truncate(5)
    wanted = [eager(gpt, [*PROMPTS[row], 3], 6) for row in rows]
    assert tenon.generate(session, [[3]] * 3, max_new_tokens=6) == wanted
    session.truncate(5)
    session.set_state({port.name: session.get_state()[port.name] for port in session.state})
    with pytest.raises(tenon.InputError, match="covers its 5 tokens"):
        tenon.generate(session, [[3]] * 3)
    mask = [[0, 0, 1, 1, 1, 1], [1] * 6, [1] * 6]
    assert tenon.generate(session, [[3]] * 3, attention_mask=mask, max_new_tokens=6) == wanted
    session.reset()
    assert tenon.generate(session, [3, 4], max_new_tokens=0) == []
    assert tenon.generate(session, [5], max_new_tokens=6) == eager(gpt, [3, 4, 5], 6)


def test_a_seed_repeats_its_tokens(model):
    def draw(seed):
        return tenon.generate(model, [5], temperature=1.5, top_p=0.95, seed=seed)

    assert draw(1) == draw(1) != draw(2)
    assert tenon.generate(model, [5], top_k=1) == tenon.generate(model, [5])


@pytest.mark.parametrize(
    ("prompt", "options", "fault"),
    [
        ("text", {}, "must be tokens"),
        ([], {}, "at least one token"),
        ([[1], []], {}, "at least one token"),
        ([1.5], {}, "must hold integers"),
        ([1, 2], {"attention_mask": [1, 0]}, "padded on the left"),
        ([1, 2], {"attention_mask": [1]}, "the prompt's shape"),
        ([1], {"inputs": {"pixels": 0}}, "no input 'pixels'"),
        ([1], {"inputs": {"attention_mask": [1]}}, "cannot hold 'attention_mask'"),
        ([1], {"inputs": {"position_ids": [[4]]}}, "cannot hold 'position_ids'"),
        ([1], {"inputs": {"input_ids": [1]}}, "cannot hold 'input_ids'"),
        ([1], {"end_tokens": "</s>"}, "end_tokens must be an integer"),
        ([1], {"banned_tokens": [1.5]}, "banned_tokens must be an integer"),
        ([1], {"temperature": -1}, "temperature"),
        ([1], {"top_k": 0}, "top_k"),
        ([1], {"top_p": 0}, "top_p"),
        ([1], {"max_new_tokens": -1}, "max_new_tokens"),
        ([1], {"banned_tokens": WORDS}, "banned_tokens must be from 0 to 49"),
        ([1], {"bad_words_ids": [[]]}, "bad_words_ids must be lists of tokens"),
        ([1], {"repetition_penalty": "2"}, "repetition_penalty must be a positive number"),
        ([1, 2], {"max_length": 2}, "has 2 tokens already"),
        ([1], {"generation_config": "config.json"}, "must be a dict"),
        ([WORDS], {}, "out of range"),
    ],
)
def test_a_wrong_request_is_refused(model, prompt, options, fault):
    with pytest.raises(tenon.Error, match=fault):
        tenon.generate(model, prompt, **options)


def test_an_encoder_decoder_with_a_batch_of_sources():
    config = transformers.T5Config(
        vocab_size=WORDS, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2
    )
    t5 = seeded(transformers.AutoModelForSeq2SeqLM, config)
    model = compile_generator(t5)
    assert list(model.entries) == ["encoder", "decoder"]
    wanted = [eager(t5, [0], 10, input_ids=torch.tensor([source])) for source in PROMPTS]
    assert wanted[0] != wanted[1]
    session = model.session()
    assert tenon.generate(session, [0], inputs={"input_ids": PROMPTS}, max_new_tokens=10) == wanted
    before = session.get_state()
    session.reorder([2, 0])
    for name, value in session.get_state().items():
        np.testing.assert_array_equal(value, before[name][[2, 0]])
    for source, want in ((PROMPTS[:1], wanted[:1]), (PROMPTS[0], wanted[0])):
        assert tenon.generate(model, [0], inputs={"input_ids": source}, max_new_tokens=10) == want
    with pytest.raises(tenon.InputError, match="the encoder needs 'input_ids'"):
        tenon.generate(model, [0])


SMALL = {"vocab_size": WORDS, "d_model": 16, "pad_token_id": 0} | {
    f"{side}_{name}": size
    for side in ("encoder", "decoder")
    for name, size in (("layers", 1), ("attention_heads", 2), ("ffn_dim", 16))
}


def test_padded_prompts_keep_their_positions_in_whisper():
    config = transformers.WhisperConfig(**SMALL, num_mel_bins=4, max_source_positions=6)
    whisper = seeded(transformers.AutoModelForSpeechSeq2Seq, config)
    sound = torch.randn(3, 4, 12)
    wanted = [eager(whisper, PROMPTS[row], 8, input_features=sound[[row]]) for row in range(3)]
    inputs = {"input_features": sound.numpy()}
    model = compile_generator(whisper)
    assert tenon.generate(model, PROMPTS, inputs=inputs, max_new_tokens=8) == wanted


def test_bart_takes_no_positions_and_so_gets_each_prompt_alone():
    bart = seeded(transformers.AutoModelForSeq2SeqLM, transformers.BartConfig(**SMALL))
    model, inputs = compile_generator(bart), {"input_ids": PROMPTS}
    wanted = [eager(bart, [2, 7], 8, input_ids=torch.tensor([source])) for source in PROMPTS]
    assert tenon.generate(model, [2, 7], inputs=inputs, max_new_tokens=8) == wanted
    sources = torch.tensor([[0] * (5 - len(source)) + source for source in PROMPTS])
    on_left = {"input_ids": sources, "attention_mask": sources > 0}
    assert tenon.generate(model, [2, 7], inputs=on_left, max_new_tokens=8) == wanted

    wanted = [eager(bart, row, 8, input_ids=torch.tensor([row])) for row in PROMPTS]
    session = model.session()
    assert tenon.generate(session, PROMPTS, inputs=inputs, max_new_tokens=3) == [
        row[:3] for row in wanted
    ]
    got = tenon.generate(session, [row[2:3] for row in wanted], inputs=inputs, max_new_tokens=5)
    assert got == [row[3:] for row in wanted]


def summing(inputs, body, outputs=""):
    """The next token is the sum of `terms`, modulo 7."""
    return parsed(f"""({inputs}) => (float[b, 7] logits {outputs})
        <int64 seven = {{7}}, float[2] levels = {{0, 1}}, int64[1] one = {{1}}>
        {{ {body}
           sum = ReduceSum<keepdims = 0>(terms, one)
           rest = Mod(sum, seven)
           logits = OneHot(rest, seven, levels) }}""")


def sums(*terms):
    terms = list(terms)
    return [terms.append(sum(terms) % 7) or terms[-1] for _ in range(5)]


def test_models_without_a_cache_or_with_one_token_a_call():
    plain = tenon.compile(summing("int64[b, n] input_ids", "terms = Identity(input_ids)"))
    assert tenon.generate(plain, [1, 2], max_new_tokens=5) == sums(1, 2)
    got = tenon.generate(plain, [[1, 2], [3]], pad_token=5, max_new_tokens=5)
    assert got == [sums(1, 2), sums(3)]
    body = "terms = Concat<axis = 1>(past, input_ids)\n present = Identity(terms)"
    stepping = summing("int64[b, 1] input_ids, int64[b, p] past", body, ", int64[b, ?] present")
    for carry in ("auto", ()):
        model = tenon.compile(stepping, carry=carry)
        assert tenon.generate(model, [1, 2, 3], max_new_tokens=5) == sums(1, 2, 3)


def test_a_session_counts_the_tokens_of_a_cache_that_is_replaced():
    inputs = "int64[b, n] input_ids, int64[b, n] position_ids, int64[b, p] past"
    body = """new = Add(input_ids, position_ids)
              terms = Concat<axis = 1>(new, past)
              present = Identity(terms)"""
    session = tenon.compile(summing(inputs, body, ", int64[b, ?] present"), carry="auto").session()
    tokens = [1, 2, 3]
    for _ in range(6):
        tokens.append((sum(tokens) + sum(range(len(tokens)))) % 7)
    assert tenon.generate(session, tokens[:3], max_new_tokens=2) == tokens[3:5]
    assert tenon.generate(session, tokens[4:5], max_new_tokens=2) == tokens[5:7]
    session([tokens[6:7]], [[6]])
    with pytest.raises(tenon.InputError, match="give past_length"):
        tenon.generate(session, tokens[7:8])
    assert tenon.generate(session, tokens[7:8], past_length=7, max_new_tokens=1) == tokens[8:]


def test_a_cache_that_nothing_feeds_must_be_given():
    body = "terms = Concat<axis = 1>(past_0, input_ids)"
    model = tenon.compile(summing("int64[b, n] input_ids, int64[b, p] past_0", body))
    with pytest.raises(tenon.InputError, match="carry='OUTPUT=past_0'"):
        tenon.generate(model, [1, 2])
    assert tenon.generate(model, [1], inputs={"past_0": [[2]]}, max_new_tokens=3) == [3, 5, 0]


def test_group_query_attention_gets_no_padding_on_the_left():
    source = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>
        model (int64[b, n] input_ids, int32[b, n] attention_mask) => (float[b, n, 8] logits)
        <int64 eight = {8}, float[2] levels = {0, 1}, int64[1] one = {1}, int32 unit = {1}> {
            x = OneHot(input_ids, eight, levels)
            lengths = ReduceSum<keepdims = 0>(attention_mask, one)
            lasts = Sub(lengths, unit)
            total = ReduceMax<keepdims = 0>(lengths)
            logits, k, v = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(
                x, x, x, , , lasts, total)
        }""")
    # The padding would outweigh the one token of the last row.
    got = tenon.generate(tenon.compile(source), [[1] * 30, [3]], max_new_tokens=2)
    assert got == [[1, 1], [3, 3]]


@pytest.mark.parametrize("carry", ["auto", ()])
def test_the_three_files_of_optimum(carry):
    kinds = ("encoder", "decoder")
    source, own = (f'"past_key_values.0.{kind}.key"' for kind in kinds)
    new_source, new_own = (f'"present.0.{kind}.key"' for kind in kinds)
    entries = {
        "decoder_with_past_model": summing(
            f"int64[b, 1] input_ids, int64[b, p] {own}, int64[b, s] {source}",
            f"""{new_own} = Concat<axis = 1>({own}, input_ids)
                terms = Concat<axis = 1>({new_own}, {source})""",
            f", int64[b, ?] {new_own}",
        ),
        "decoder_model": summing(
            "int64[b, s] encoder_attention_mask, int64[b, n] input_ids, "
            "int64[b, s] encoder_hidden_states",
            f"""{new_own} = Identity(input_ids)
                {new_source} = Mul(encoder_hidden_states, encoder_attention_mask)
                terms = Concat<axis = 1>({new_own}, {new_source})""",
            f", int64[b, n] {new_own}, int64[b, s] {new_source}",
        ),
        "encoder_model": parsed("""(int64[b, s] input_ids, int64[b, s] attention_mask)
            => (int64[b, s] last_hidden_state) {
            last_hidden_state = Add(input_ids, input_ids)
        }"""),
    }
    model = tenon.compile(entries, carry=carry)
    inputs = {"input_ids": [[1, 3], [2]]}
    got = tenon.generate(model, [1, 1], inputs=inputs, pad_token=5, max_new_tokens=5)
    assert got == [sums(2, 6, 1, 1), sums(4, 1, 1)]


def test_a_merged_decoder_whose_unread_cache_has_the_length_of_the_source():
    inputs = """int64[b, n] input_ids, int64[b, s] encoder_hidden_states, bool[1] use_cache_branch,
                int64[b, p] past_own, int64[b, s] past_source"""
    body = """present_source = Where(use_cache_branch, past_source, encoder_hidden_states)
              present_own = Concat<axis = 1>(past_own, input_ids)
              terms = Concat<axis = 1>(present_own, present_source)"""
    outputs = ", int64[b, ?] present_own, int64[b, s] present_source"
    model = tenon.compile(summing(inputs, body, outputs))
    given = {"encoder_hidden_states": [[2, 3]]}
    assert tenon.generate(model, [1], inputs=given, max_new_tokens=5) == sums(2, 3, 1)
