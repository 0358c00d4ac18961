"""Images and sounds in a prompt, against transformers' `generate`."""

import pytest
import torch
import transformers
from generation.test_caches import HEADS, IMAGES, greedy
from generation.test_generate import WORDS, seeded

import tenon
from tenon.pretrained.generative.media import media_of, token_types_of
from tenon.pytorch.generative import compile_generator, export_generator

IMAGE = SOUND = WORDS - 1


def small_llava():
    config = transformers.LlavaConfig(
        vision_config=transformers.CLIPVisionConfig(**IMAGES),
        text_config=transformers.LlamaConfig(**HEADS | {"num_hidden_layers": 1}),
        image_token_id=IMAGE,
        vision_feature_layer=-1,
    )
    return seeded(transformers.AutoModelForImageTextToText, config)


def test_images_in_the_prompts():
    module, images, four = small_llava(), torch.randn(3, 3, 8, 8), [IMAGE] * 4
    prompts = [[5, *four, 7, *four, 9], [8, 3], [*four, 6]]
    own = [{"pixel_values": images[:2]}, {}, {"pixel_values": images[2:]}]
    wanted = [greedy(module, prompt, **more) for prompt, more in zip(prompts, own, strict=True)]
    model, options = compile_generator(module), {"max_new_tokens": 10}
    assert tenon.generate(model, prompts, inputs={"pixel_values": images}, **options) == wanted
    assert tenon.generate(model, prompts[1], **options) == wanted[1]
    session = model.session()
    tenon.generate(session, prompts[0][:6], inputs={"pixel_values": images[:1]}, max_new_tokens=0)
    second = {"pixel_values": images[1:2]}
    assert tenon.generate(session, prompts[0][6:], inputs=second, **options) == wanted[0]
    with pytest.raises(tenon.InputError, match="give 4 features, but the prompts have 8"):
        tenon.generate(model, prompts[0], inputs=second)


def small_gemma():
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 6}
    config = transformers.Gemma3Config(
        vision_config=transformers.SiglipVisionConfig(**IMAGES),
        text_config=transformers.Gemma3TextConfig(**HEADS, **layers, head_dim=8),
        image_token_index=IMAGE,
        mm_tokens_per_image=4,
    )
    return seeded(transformers.AutoModelForImageTextToText, config)


def test_images_whose_tokens_see_each_other(tmp_path):
    module, images, four = small_gemma(), torch.randn(2, 3, 8, 8), [IMAGE] * 4
    prompt = [5, *four, 7, 3, *four, 9]
    types = (torch.tensor([prompt]) == IMAGE).long()
    with torch.no_grad():
        wanted, causal = (
            module(torch.tensor([prompt]), images, token_type_ids=each).logits[0, -1].log_softmax(0)
            for each in (types, None)
        )
    assert (wanted - causal).abs().max() > 0.01
    programs, inputs = export_generator(module), {"pixel_values": images}
    torch.export.save(programs["decoder"], tmp_path / "decoder.pt2")
    model = tenon.compile(programs, carry="auto", last_logits=True)

    def check(owner, rest, **options):
        [token] = tenon.generate(owner, rest, max_new_tokens=1, logprobs=WORDS, **options)
        found = torch.tensor([token.top_logprobs[at] for at in range(WORDS)])
        torch.testing.assert_close(found, wanted, rtol=0, atol=1e-4)

    check(model, prompt, inputs=inputs)
    check(model, prompt, inputs=inputs, prefill_chunk_size=2)
    session = model.session()
    tenon.generate(session, prompt[:6], inputs={"pixel_values": images[:1]}, max_new_tokens=0)
    check(session, prompt[6:], inputs={"pixel_values": images[1:]})
    answers = [greedy(module, prompt, **inputs, token_type_ids=types), greedy(module, [8, 3])]
    assert tenon.generate(model, [prompt, [8, 3]], inputs=inputs, max_new_tokens=10) == answers


def test_types_that_mark_a_prefix_are_not_taken_for_those_of_images():
    config = transformers.PaliGemmaConfig(
        vision_config=transformers.SiglipVisionConfig(**IMAGES, projection_dim=16),
        text_config=transformers.GemmaConfig(**HEADS, head_dim=8),
        image_token_index=IMAGE,
        projection_dim=16,
    )
    module = seeded(transformers.AutoModelForImageTextToText, config)
    with torch.no_grad(), pytest.raises(tenon.CompileError, match="needs token_type_ids"):
        media_of(module, token_types_of(module), for_transformers=False)


def small_voxtral(**text):
    sizes = {"hidden_size": 8, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.VoxtralConfig(
        audio_config=transformers.VoxtralEncoderConfig(
            **sizes, num_hidden_layers=1, num_mel_bins=4, max_source_positions=6
        ),
        text_config=transformers.LlamaConfig(**HEADS | {"num_hidden_layers": 1}, **text),
        audio_token_id=SOUND,
    )
    return seeded(transformers.AutoModelForSeq2SeqLM, config)


def test_sounds_in_the_prompt():
    rotation = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    module = small_voxtral(max_position_embeddings=24, rope_parameters=rotation)
    prompt, inputs = [5, *[SOUND] * 6, 7], {"input_features": torch.randn(2, 4, 12)}
    session = compile_generator(module).session()
    found = tenon.generate(session, prompt, inputs=inputs, max_new_tokens=10)
    assert found == greedy(module, prompt, **inputs)
    with pytest.raises(tenon.InputError, match="no input 'pixel_values'"):
        tenon.generate(session, [3], inputs={"pixel_values": torch.randn(1, 3, 8, 8)})
    # The whole text would be computed anew, without its sounds.
    with pytest.raises(tenon.InputError, match="sounds of earlier turns"):
        tenon.generate(session, [3] * 10)
