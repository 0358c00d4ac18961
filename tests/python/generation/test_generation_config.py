"""The fields of a generation config, against `generate` of transformers on each row alone."""

import collections
import copy

import numpy as np
import pytest
import torch
import transformers
from generation.test_generate import PROMPTS, SMALL, WORDS, seeded

import tenon
from tenon.generation.sampling import Sampler
from tenon.generation.settings import settings_of
from tenon.pytorch.generative import compile_generator


def reference(module, prompt, source=None, **settings):
    inputs = {"input_ids": torch.tensor([source or prompt])}
    inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
    if source:
        inputs["decoder_input_ids"] = torch.tensor([prompt])
    return module.generate(**inputs, **settings)[0, len(prompt) :].tolist()


@pytest.fixture(scope="module")
def gpt():
    config = transformers.GPT2Config(vocab_size=WORDS, n_embd=16, n_layer=1, n_head=2)
    module = seeded(transformers.AutoModelForCausalLM, config)
    module.generation_config.max_new_tokens = 12
    return module, compile_generator(module)


# Each gets the plain tokens of the first prompt.
CONFIGS = {
    "ends": lambda plain: {"eos_token_id": [plain[4], plain[-1]]},
    "suppressed": lambda plain: {"suppress_tokens": [plain[1], WORDS + 3]},
    "suppressed first": lambda plain: {"begin_suppress_tokens": plain[:1]},
    "bad words": lambda plain: {"bad_words_ids": [[PROMPTS[0][-1], plain[0]], plain[2:5], [7]]},
    "bias": lambda plain: {"sequence_bias": [[[plain[0], 3], 9.0], [[plain[-1]], -1.5]]},
    "repetition": lambda _: {"repetition_penalty": 1.8},
    "prompt repetition": lambda _: {"encoder_repetition_penalty": 3.0},
    "unigrams": lambda _: {"no_repeat_ngram_size": 1},
    "bigrams": lambda _: {"no_repeat_ngram_size": 2},
    "min length": lambda plain: {"eos_token_id": plain[0], "min_length": 7},
    "min new": lambda plain: {"eos_token_id": plain[0], "min_new_tokens": 4},
    "forced": lambda _: {"forced_bos_token_id": 6, "forced_eos_token_id": 9},
    "decay": lambda _: {"eos_token_id": 1, "exponential_decay_length_penalty": (2, 1.6)},
    "beams": lambda _: {"num_beams": 3},
    "beams that end": lambda plain: {"num_beams": 4, "eos_token_id": plain[3]},
    "early beams": lambda plain: {"num_beams": 2, "eos_token_id": plain[3], "early_stopping": True},
    "long beams": lambda plain: {
        "num_beams": 3,
        "eos_token_id": plain[2:4],
        "length_penalty": 2.0,
        "early_stopping": "never",
        "repetition_penalty": 1.3,
        "no_repeat_ngram_size": 2,
        "renormalize_logits": True,
    },
}


@pytest.mark.parametrize("name", CONFIGS)
def test_each_row_follows_a_setting_in_any_turn(gpt, name):
    module, model = gpt
    plain = [reference(module, prompt) for prompt in PROMPTS]
    settings = CONFIGS[name](plain[0])
    wanted = [reference(module, prompt, **settings) for prompt in PROMPTS]
    assert wanted != plain
    assert tenon.generate(model, PROMPTS, **settings) == wanted

    first, second = model.session(), model.session()
    assert tenon.generate(first, PROMPTS, **settings) == wanted
    second.set_state(first.get_state())
    more = [[], [6, 7], [9]]
    turns = list(zip(PROMPTS, wanted, more, strict=True))
    assert tenon.generate(second, [old[-1:] + new for _, old, new in turns], **settings) == [
        reference(module, prompt + old + new, **settings) for prompt, old, new in turns
    ]


def test_the_config_is_saved_with_the_model_and_arguments_override_it(gpt, tmp_path):
    module = copy.deepcopy(gpt[0])
    plain = reference(module, PROMPTS[0])
    module.generation_config = transformers.GenerationConfig(
        suppress_tokens=plain[:1], repetition_penalty=1.5, max_length=9, own_entry="unused"
    )
    compile_generator(module).save(tmp_path / "model.tenon")
    model = tenon.load(tmp_path / "model.tenon")
    assert tenon.generate(model, PROMPTS) == [reference(module, prompt) for prompt in PROMPTS]
    off = {"banned_tokens": [], "repetition_penalty": None, "max_new_tokens": 12}
    assert tenon.generate(model, PROMPTS[0], **off) == plain
    assert tenon.generate(model, PROMPTS[0], generation_config={}, max_new_tokens=12) == plain

    first, second = model.session(), model.session()
    tenon.generate(first, PROMPTS[0][:3], max_new_tokens=0)
    second.set_state(first.get_state())
    assert tenon.generate(second, PROMPTS[0][3:]) == reference(module, PROMPTS[0])
    second.set_state({port.name: first.get_state()[port.name] for port in model.state})
    with pytest.raises(tenon.InputError, match="repetition_penalty needs the tokens"):
        tenon.generate(second, PROMPTS[0][3:])


def test_a_config_samples_unless_the_arguments_say_otherwise(gpt):
    module, model = gpt
    config = transformers.GenerationConfig(do_sample=True, temperature=3.0, max_new_tokens=12)

    def generate(**options):
        return tenon.generate(model, PROMPTS[0], generation_config=config, **options)

    assert generate(seed=1) == generate(seed=1) != generate(seed=2)
    assert generate(temperature=0) == generate(do_sample=False) == reference(module, PROMPTS[0])
    config.do_sample = False
    assert generate() == reference(module, PROMPTS[0])


@pytest.mark.parametrize(
    "fields",
    [
        {"guidance_scale": 1.5},
        {"penalty_alpha": 0.6},
        {"stop_strings": ["."]},
        {"num_beam_groups": 2},
        {"watermarking_config": transformers.WatermarkingConfig()},
        {"return_timestamps": True},
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(gpt, fields):
    module, model = gpt
    config = transformers.GenerationConfig(max_new_tokens=12, **fields)
    [name] = fields
    with pytest.raises(tenon.OptionError, match=f"generation config's {name}"):
        tenon.generate(model, [5], generation_config=config)
    got = tenon.generate(model, [5], generation_config=config, **{name: None})
    assert got == reference(module, [5])


def test_a_field_of_a_later_transformers_is_refused_and_a_misspelt_one_too(gpt):
    class Later(transformers.GenerationConfig):
        def __init__(self, top_z=None):
            super().__init__()
            self.top_z = top_z

    with pytest.raises(tenon.OptionError, match="top_z"):
        tenon.generate(gpt[1], [5], generation_config=Later(0.5))
    with pytest.raises(TypeError, match="num_beam'"):
        tenon.generate(gpt[1], [5], num_beam=2)


def test_a_summariser_searches_with_beams_and_reads_its_source():
    bart = seeded(transformers.AutoModelForSeq2SeqLM, transformers.BartConfig(**SMALL))
    bart.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=2,
        eos_token_id=2,
        pad_token_id=0,
        forced_bos_token_id=1,
        forced_eos_token_id=2,
        begin_suppress_tokens=list(range(20, 40)),
        num_beams=4,
        length_penalty=2.0,
        no_repeat_ngram_size=3,
        encoder_repetition_penalty=1.5,
        encoder_no_repeat_ngram_size=2,
        min_length=5,
        max_length=12,
    )
    model, inputs = compile_generator(bart), {"input_ids": PROMPTS}
    for options in ({}, {"num_beams": 1}):
        wanted = [reference(bart, [2], source, **options) for source in PROMPTS]
        assert tenon.generate(model, [2], inputs=inputs, **options) == wanted
    assert 2 not in tenon.generate(model, [2], inputs={"input_ids": [5]}, banned_tokens=2)


WARPERS = {
    "temperature": "TemperatureLogitsWarper",
    "top_h": "TopHLogitsWarper",
    "top_k": "TopKLogitsWarper",
    "top_p": "TopPLogitsWarper",
    "min_p": "MinPLogitsWarper",
    "typical_p": "TypicalLogitsWarper",
    "epsilon_cutoff": "EpsilonLogitsWarper",
    "eta_cutoff": "EtaLogitsWarper",
}


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0.7},
        {"top_k": 3},
        {"top_p": 0.8},
        {"temperature": 2.0, "top_k": 5, "top_p": 0.7},
        {"temperature": 1.5, "top_h": 0.7},
        {"top_k": 6, "min_p": 0.3},
        {"top_p": 0.99, "typical_p": 0.4},
        {"epsilon_cutoff": 0.1},
        {"eta_cutoff": 0.2},
    ],
)
def test_samples_follow_the_distribution_of_transformers(settings):
    logits = scores = torch.tensor([[1.0, -2, 2, 0.5, -30, 0, 1.5, -0.5]])
    for name, value in settings.items():
        scores = getattr(transformers, WARPERS[name])(value)(None, scores)
    wanted = scores.softmax(1)[0].numpy()
    draws = 4000
    sampler = Sampler(settings_of({}, settings), 0)
    counts = collections.Counter(map(sampler, logits.numpy().repeat(draws, 0)))
    assert all(wanted[token] > 0 for token in counts)
    np.testing.assert_allclose([counts[token] / draws for token in range(8)], wanted, atol=0.03)
