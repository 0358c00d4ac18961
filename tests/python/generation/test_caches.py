"""`compile_generator` on each kind of cache and encoder, against transformers' `generate`."""

import numpy as np
import pytest
import torch
import transformers
from generation.test_generate import PROMPTS, WORDS, seeded

import tenon
from tenon.pytorch.generative import compile_generator, export_generator

SIZES = {"vocab_size": WORDS, "hidden_size": 16, "intermediate_size": 16, "pad_token_id": 0}
HEADS = SIZES | {"num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
IMAGES = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2} | {
    "intermediate_size": 8,
    "image_size": 8,
    "patch_size": 4,
}
CONFIGS = {
    "window": lambda: transformers.Gemma2Config(**HEADS, head_dim=8, sliding_window=12),
    "convolution": lambda: transformers.Lfm2Config(**HEADS, layer_types=["conv", "full_attention"]),
    "state space": lambda: transformers.MambaConfig(**SIZES, num_hidden_layers=1, state_size=4),
    "delta rule": lambda: transformers.Qwen3_5TextConfig(
        **HEADS,
        head_dim=8,
        layer_types=["linear_attention", "full_attention"],
        **{f"linear_num_{part}_heads": 2 for part in ("key", "value")},
        **{f"linear_{part}_head_dim": 4 for part in ("key", "value")},
    ),
    "latent": lambda: transformers.DeepseekV3Config(
        **HEADS | {"num_hidden_layers": 1},
        **dict.fromkeys(["q_lora_rank", "kv_lora_rank", "moe_intermediate_size", "v_head_dim"], 8),
        **dict.fromkeys(["qk_rope_head_dim", "qk_nope_head_dim", "n_routed_experts"], 4),
        **dict.fromkeys(["n_group", "topk_group", "num_experts_per_tok"], 2),
        first_k_dense_replace=0,
    ),
}


def causal(config):
    return seeded(transformers.AutoModelForCausalLM, config)


def greedy(module, prompt, **more):
    tokens = module.generate(torch.tensor([prompt]), max_new_tokens=10, **more)
    return tokens[0, len(prompt) :].tolist()


@pytest.mark.parametrize("kind", CONFIGS)
def test_one_compile_serves_any_batch_and_any_parts_of_a_prompt(kind):
    module = causal(CONFIGS[kind]())
    model = compile_generator(module)
    wanted = [greedy(module, prompt) for prompt in PROMPTS]
    assert tenon.generate(model, PROMPTS, max_new_tokens=10) == wanted
    assert tenon.generate(model, PROMPTS[1], max_new_tokens=10) == wanted[1]

    text = [(7 * at) % (WORDS - 1) + 1 for at in range(90)]
    session = model.session()
    for start, end in ((0, 2), (2, 3), (3, 80)):
        tenon.generate(session, text[start:end], max_new_tokens=0)
    assert tenon.generate(session, text[80:], max_new_tokens=10) == greedy(module, text)
    if kind == "window":
        state = session.get_state()
        assert [state[f"past.{layer}.key"].shape[2] for layer in (0, 1)] == [11, 99]


def test_weights_of_16_bits_compute_in_f32_and_stay_small(tmp_path):
    config = transformers.LlamaConfig(**HEADS | {"hidden_size": 256, "intermediate_size": 512})
    module = causal(config).bfloat16()
    model = compile_generator(module)
    assert {each.dtype for each in module.parameters()} == {torch.bfloat16}
    assert {port.dtype for port in (*model.state, *model.outputs)} == {np.dtype(np.float32)}
    model.save(path := tmp_path / "model.tenon")
    assert path.stat().st_size < 2.5 * module.num_parameters()
    tokens = torch.tensor(PROMPTS[:1])
    logits = model.session()(tokens, torch.ones_like(tokens), torch.arange(5)[None])
    torch.testing.assert_close(logits, module.float()(tokens).logits[:, -1:], rtol=1e-3, atol=1e-3)


def test_an_encoder_of_images():
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        transformers.ViTConfig(**IMAGES),
        transformers.GPT2Config(vocab_size=WORDS, n_embd=16, n_layer=1, n_head=2),
    )
    module = seeded(transformers.AutoModelForImageTextToText, config)
    images = torch.randn(3, 3, 8, 8)
    wanted = module.generate(images, decoder_start_token_id=2, max_new_tokens=8)[:, 1:].tolist()
    inputs = {"pixel_values": images.numpy()}
    assert tenon.generate(compile_generator(module), [2], inputs=inputs, max_new_tokens=8) == wanted


def test_an_encoder_of_sounds_of_any_length():
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2}
    halves = {f"{half}_{name}": n for half in ("encoder", "decoder") for name, n in sizes.items()}
    config = transformers.MoonshineConfig(**SIZES, **halves, partial_rotary_factor=0.5)
    module = seeded(transformers.AutoModelForSpeechSeq2Seq, config)
    model = compile_generator(module)
    for sound in (torch.randn(1, 2500), torch.randn(2, 6000)):
        wanted = module.generate(sound, decoder_start_token_id=1, max_new_tokens=8)[:, 1:].tolist()
        inputs = {"input_values": sound.numpy()}
        assert tenon.generate(model, [1], inputs=inputs, max_new_tokens=8) == wanted


def test_an_export_that_differs_from_the_model_is_refused():
    module = causal(transformers.GPT2Config(vocab_size=WORDS, n_embd=16, n_layer=1, n_head=2))
    # The exporter takes it for granted that a dynamic length is not 1.
    module.lm_head.register_forward_hook(lambda _, __, y: -y if y.shape[1] == 1 else y)
    with pytest.raises(tenon.CompileError, match="other logits than transformers' generate"):
        export_generator(module)


def test_a_model_that_cannot_generate_is_refused_with_the_cause():
    config = transformers.GPT2Config(vocab_size=WORDS, n_embd=16, n_layer=1, n_head=2)
    with pytest.raises(tenon.CompileError, match="GPT2Model does not generate"):
        export_generator(transformers.GPT2Model(config))
    config.n_positions = 3
    with pytest.raises(tenon.CompileError, match="a trial call fails with IndexError"):
        export_generator(causal(config))
