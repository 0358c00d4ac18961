"""`tenon.from_pretrained` and `tenon compile FOLDER`, against the models that they load."""

import copy
import shutil

import iree_parameters
import pytest
import tokenizers
import torch
import tosa_runner
import transformers
from generation.test_generate import SMALL, WORDS, seeded
from generation.test_media import IMAGE, small_gemma, small_llava

import tenon
from tenon.cli import main

TOKENS = torch.tensor([[0, 0, 5, 9, 3], [8, 4, 4, 20, 7]])
PADDED = {"input_ids": TOKENS, "attention_mask": (TOKENS > 0).long()}
SIZES = {"vocab_size": WORDS, "hidden_size": 16, "intermediate_size": 16, "pad_token_id": 0} | {
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


@pytest.fixture(scope="module", autouse=True)
def cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENON_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


def saved(tmp_path_factory, kind, config):
    module, folder = seeded(kind, config), tmp_path_factory.mktemp("model")
    module.save_pretrained(folder)
    words = tokenizers.models.WordLevel({f"w{at}": at for at in range(WORDS)}, "w1")
    tokenizer = tokenizers.Tokenizer(words)
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="w0"
    ).save_pretrained(folder)
    return module, folder


def never_compiles(*_):
    pytest.fail("the compiler ran")


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    kind = transformers.AutoModelForSequenceClassification
    module, folder = saved(tmp_path_factory, kind, transformers.BertConfig(**SIZES))
    return module, folder, tenon.from_pretrained(folder)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    kind = transformers.AutoModelForCausalLM
    module, folder = saved(tmp_path_factory, kind, transformers.LlamaConfig(**SIZES))
    return module, folder, tenon.from_pretrained(folder)


def assert_close(found, wanted):
    torch.testing.assert_close(found, wanted, rtol=1e-4, atol=1e-4)


def test_a_pipeline_gives_the_same_results_and_a_second_start_compiles_nothing(bert):
    module, folder, _ = bert
    model = tenon.from_pretrained(folder, "text-classification", progress=never_compiles)
    assert type(model) is type(module)
    model.classifier.register_forward_hook(lambda *_: pytest.fail("PyTorch ran"))
    found, wanted = (
        transformers.pipeline("text-classification", each, tokenizer=str(folder))(
            ["w5 w9 w3", "w8", "w7"], batch_size=2
        )
        for each in (model, module)
    )
    assert found == [each | {"score": pytest.approx(each["score"], 1e-4)} for each in wanted]
    assert_close(model(TOKENS[1:], return_dict=False), module(TOKENS[1:], return_dict=False))


def test_other_arguments_are_compiled_when_they_come(bert):
    module, _, model = bert
    for rows in (TOKENS[1:], TOKENS[:, 2:]):
        found, wanted = (each(rows, output_hidden_states=True) for each in (model, module))
        assert_close(found.hidden_states, wanted.hidden_states)
    with pytest.raises(tenon.Error, match="out of range"):
        model(TOKENS + WORDS)


def test_a_saved_folder_needs_no_compile_until_its_weights_change(bert, tmp_path, monkeypatch):
    module, _, model = bert
    model.save_pretrained(tmp_path / "first")
    shutil.move(tmp_path / "first", folder := tmp_path / "moved")
    monkeypatch.setenv("TENON_CACHE_SIZE", "0")
    loaded = tenon.from_pretrained(folder, progress=never_compiles)
    assert_close(loaded(**PADDED).logits, module(**PADDED).logits)

    changed = copy.deepcopy(module)
    changed.classifier.bias.data += 1
    changed.save_pretrained(folder)
    assert_close(tenon.from_pretrained(folder)(**PADDED).logits, changed(**PADDED).logits)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: torch.nn.init.zeros_(model.classifier.weight),
        lambda model: setattr(model, "classifier", torch.nn.Linear(16, 2)),
        lambda model: model.resize_token_embeddings(WORDS + 8, mean_resizing=False),
    ],
)
def test_a_change_to_the_weights_is_refused(bert, change):
    change(model := tenon.from_pretrained(bert[1]))
    with pytest.raises(tenon.InputError, match="weights have changed"):
        model(TOKENS)


def test_a_change_to_the_config_or_the_dtype_is_followed(tmp_path_factory, tmp_path):
    kind = transformers.AutoModelForSequenceClassification
    module, folder = saved(tmp_path_factory, kind, transformers.LlamaConfig(**SIZES))
    model, before = tenon.from_pretrained(folder), module(TOKENS).logits
    # The model classifies the last token that is not padding.
    model.config.pad_token_id = module.config.pad_token_id = 7
    assert not torch.allclose(before, module(TOKENS).logits)
    assert_close(model(TOKENS).logits, module(TOKENS).logits)
    model.save_pretrained(tmp_path)
    assert not [*tmp_path.glob("tenon/*.tenon")]
    for weight in module.parameters():
        weight.data = weight.data.bfloat16().float()
    model.bfloat16()
    # The compile in the first call must not count as a change to the weights.
    for _ in range(2):
        assert_close(model(TOKENS).logits, module(TOKENS).logits)
    assert_close(tenon.from_pretrained(folder, progress=never_compiles)(TOKENS).logits, before)


def test_the_model_inside_a_class_of_another_library_is_compiled(bert):
    class Reranker(torch.nn.Sequential):
        def __init__(self, name, device):
            kind = transformers.AutoModelForSequenceClassification
            super().__init__(kind.from_pretrained(name).to(device))

    module, folder, _ = bert
    reranker = tenon.from_pretrained(folder, Reranker)
    reranker[0].classifier.register_forward_hook(lambda *_: pytest.fail("PyTorch ran"))
    assert_close(reranker(TOKENS[1:]).logits, module(TOKENS[1:]).logits)


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"task": "juggling"}, "neither a class of transformers nor a task"),
        ({"carry": "auto"}, "carry cannot apply"),
        ({"quantize_weights": "int3"}, "int3"),
    ],
)
def test_wrong_options_are_refused(bert, options, fault):
    with pytest.raises(tenon.OptionError, match=fault):
        tenon.from_pretrained(bert[1], **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_beams": 3, "num_return_sequences": 2},
        {"do_sample": True},
        {"use_cache": False},
        {"prefill_chunk_size": 2},
    ],
)
def test_transformers_generate_drives_the_session(llama, options):
    module, _, model = llama
    results = []
    for each in (model, module):
        torch.manual_seed(0)
        results.append(each.generate(**PADDED, max_new_tokens=8, **options).tolist())
    assert results[0] == results[1]


def test_a_cache_can_be_kept_copied_and_cropped(llama):
    module, _, model = llama
    cache = transformers.DynamicCache()
    assert_close(model(TOKENS[1:, :3], cache=cache).logits, module(TOKENS[1:, :3]).logits)
    wanted = module.generate(TOKENS[1:], max_new_tokens=6).tolist()
    for each in (copy.deepcopy(cache), cache):
        assert model.generate(TOKENS[1:], max_new_tokens=6, cache=each).tolist() == wanted
    cache.crop(-8)
    assert cache.get_seq_length() == 2
    assert model.generate(TOKENS[1:], max_new_tokens=6, cache=cache).tolist() == wanted
    repeating = {"input_ids": TOKENS[1:].repeat(1, 2), "max_new_tokens": 8}
    guessed = model.generate(**repeating, prompt_lookup_num_tokens=3)
    assert guessed.tolist() == module.generate(**repeating).tolist()
    with pytest.raises(tenon.InputError, match="one that it filled"):
        model(TOKENS, cache=module(TOKENS).cache)


@pytest.mark.parametrize(
    "arguments",
    [(TOKENS + 0.5,), (TOKENS[0],), (TOKENS.tolist(),), (TOKENS, torch.ones(3, 5))],
)
def test_malformed_tokens_are_refused(llama, arguments):
    with pytest.raises(tenon.InputError, match="input_ids"):
        llama[2](*arguments)


def test_a_call_that_keeps_no_cache_cannot_be_continued(llama):
    module, _, model = llama
    found, wanted = (each(TOKENS, output_hidden_states=True) for each in (model, module))
    assert [*found] == [*wanted]
    for each in (model, model.model):
        with pytest.raises(tenon.InputError, match="did not fill it"):
            each(TOKENS[:, :1], cache=found.cache)


def test_texts_that_are_packed_in_a_row_stay_apart(llama):
    module, _, model = llama
    inputs = {"position_ids": torch.tensor([[0, 1, 0, 1, 2]] * 2), "use_cache": False}
    assert_close(model(TOKENS, **inputs).logits, module(TOKENS, **inputs).logits)


def test_whisper_with_beams(tmp_path_factory):
    tokens = {"decoder_start_token_id": 1, "bos_token_id": 1, "eos_token_id": 2}
    config = transformers.WhisperConfig(**SMALL, **tokens, num_mel_bins=4, max_source_positions=6)
    module, folder = saved(tmp_path_factory, transformers.AutoModelForSpeechSeq2Seq, config)
    sound = torch.randn(2, 4, 12)
    options = {"num_beams": 2, "max_new_tokens": 6, "return_dict_in_generate": True}
    found, wanted = (
        each.generate(sound, **options, **tokens, pad_token_id=0)
        for each in (tenon.from_pretrained(folder), module)
    )
    assert found.sequences.tolist() == wanted.sequences.tolist()


def test_an_image_in_the_prompt(tmp_path):
    module, tokens = small_gemma(), torch.tensor([[5, *[IMAGE] * 4, 7]])
    module.save_pretrained(tmp_path)
    model, image = tenon.from_pretrained(tmp_path), {"pixel_values": torch.randn(1, 3, 8, 8)}
    options = {"max_new_tokens": 8, "num_beams": 2, "return_dict_in_generate": True}
    for ids, more in ((tokens, image), (TOKENS[1:], {})):
        found, wanted = (
            each.generate(
                ids, token_type_ids=(ids == IMAGE).long(), output_logits=True, **more, **options
            )
            for each in (model, module)
        )
        assert found.sequences.tolist() == wanted.sequences.tolist()
        assert_close(found.logits, wanted.logits)
    with pytest.raises(tenon.InputError, match="what token_type_ids marks"):
        model.generate(tokens, **image, **options)


def test_images_of_any_size(tmp_path):
    parts = small_llava().config
    config = transformers.LlavaNextConfig(
        vision_config=parts.vision_config,
        text_config=parts.text_config,
        image_token_index=IMAGE,
        image_grid_pinpoints=[[8, 16], [16, 8]],
        vision_feature_layer=-1,
    )
    module = seeded(transformers.AutoModelForImageTextToText, config)
    module.save_pretrained(tmp_path)
    model = tenon.from_pretrained(tmp_path)
    for size, count in (([8, 16], 14), ([16, 8], 16)):
        inputs = {
            "input_ids": torch.tensor([[5, *[IMAGE] * count, 7]]),
            "pixel_values": torch.randn(1, 3, 3, 8, 8),
            "image_sizes": torch.tensor([size]),
        }
        found, wanted = (each.generate(**inputs, max_new_tokens=8) for each in (model, module))
        assert found.tolist() == wanted.tolist()


def test_the_command_writes_a_folder_or_a_file(bert, tmp_path, monkeypatch):
    module, folder, _ = bert
    for output in ("out", "out.tenon"):
        assert not main(["compile", str(folder), "-o", str(tmp_path / output)])
    assert main(["compile", str(folder), "-o", str(folder)])
    monkeypatch.setenv("TENON_CACHE_SIZE", "0")
    model = tenon.from_pretrained(tmp_path / "out", progress=never_compiles)
    inputs = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")(
        "w5 w9", return_tensors="pt"
    )
    wanted = module(**inputs).logits
    assert_close(model(**inputs).logits, wanted)
    alone = tenon.load(tmp_path / "out.tenon")
    assert_close(alone(**{"token_type_ids": 0 * inputs.input_ids, **inputs}).logits, wanted)


def test_the_command_exports_a_folder_whose_checkpoint_iree_then_loads(llama, tmp_path):
    module, folder, _ = llama
    checkpoint, output = folder / "model.safetensors", tmp_path / "model.mlir"
    before = checkpoint.read_bytes()
    line = ["compile", str(folder), "--emit=linalg", "-o", str(output), "--external-weights"]
    assert main([*line, str(checkpoint)])
    assert checkpoint.read_bytes() == before
    assert not main([*line, str(tmp_path / "own.safetensors")])
    call = iree_parameters.loaded(iree_parameters.compiled(output), checkpoint)
    [logits] = call(*(each.numpy() for each in PADDED.values()))
    assert_close(torch.tensor(logits)[TOKENS > 0], module(**PADDED).logits[TOKENS > 0])


def test_the_command_exports_a_folder_at_a_fixed_shape(bert, tmp_path):
    module, folder, _ = bert
    output = tmp_path / "model.mlir"
    assert not main(["compile", str(folder), "--emit=tosa", "--shape=*=2,5", "-o", str(output)])
    inputs = PADDED | {"token_type_ids": TOKENS % 2}
    [[logits]] = tosa_runner.run(output.read_text(), [each.numpy() for each in inputs.values()])
    assert_close(torch.tensor(logits), module(**inputs).logits)
