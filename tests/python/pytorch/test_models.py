"""Well-known models with seeded weights, as exported programs and as torch-mlir's text.

They are tiny, but for `make pytorch-models`, which gives them their published sizes and takes
all of them through text.
"""

import os

import pytest
import timm
import torch
import transformers
from pytorch.eager import assert_agrees, assert_same
from torch.export import Dim
from torch_mlir import fx

import tenon
from tenon.compiler.fx.export import export_program

IS_PUBLISHED = os.environ.get("TENON_TEST_SIZES") == "published"
WORDS = 50
BATCH, SEQUENCE = Dim("batch", max=64), Dim("seq", max=48)


class Logits(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask):
        return self.model(ids, attention_mask=mask, use_cache=False).logits


class Recogniser(torch.nn.Module):
    """Packs the frames of sequences of different lengths for a CNN, and pads them for an LSTM."""

    def __init__(self):
        super().__init__()
        convolution, pool = torch.nn.Conv2d(1, 4, 3), torch.nn.MaxPool2d(2)
        self.cnn = torch.nn.Sequential(convolution, torch.nn.BatchNorm2d(4), torch.nn.ReLU(), pool)
        self.lstm = torch.nn.LSTM(24, 8, num_layers=2)
        self.head = torch.nn.Linear(8, 5)

    def forward(self, frames, lengths):
        by_time = frames.transpose(0, 1)
        valid = torch.arange(by_time.shape[0])[:, None] < lengths
        packed = by_time[valid]
        torch._check(packed.shape[0] > 0)
        features = self.cnn(packed).flatten(1)
        padded = features.new_zeros(*valid.shape, 24)
        padded.view(-1, 24)[valid.flatten().nonzero()[:, 0]] = features
        states = self.lstm(padded)[0]
        return self.head(states[lengths - 1, torch.arange(lengths.shape[0])])


def text_calls():
    calls = []
    for batch, length in [(2, 7), (1, 1), (3, 19)]:
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[1:, length // 2 :] = 0
        calls.append((torch.randint(WORDS, (batch, length)), mask))
    return calls, ({0: BATCH, 1: SEQUENCE},) * 2


def decoder(kind, config, attention):
    model = kind._from_config(config, attn_implementation=attention)
    # torch-mlir cannot import a buffer that is not in the state dict.
    for module in model.modules():
        module._non_persistent_buffers_set.clear()
    return Logits(model), *text_calls()


def gpt2(attention="sdpa"):
    sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 64}
    sizes |= {"vocab_size": WORDS, "initializer_range": 0.3}
    config = transformers.GPT2Config(**{} if IS_PUBLISHED else sizes)
    return decoder(transformers.GPT2LMHeadModel, config, attention)


def gpt2_with_plain_attention():
    """torch-mlir's decomposition of the fused attention breaks a view that follows it."""
    return gpt2("eager")


def qwen2():
    names = "vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads"
    sizes = (151936, 896, 4864, 24, 14) if IS_PUBLISHED else (WORDS, 32, 40, 2, 4)
    config = transformers.Qwen2Config(
        **dict(zip(names.split(), sizes, strict=True)),
        num_key_value_heads=2,
        tie_word_embeddings=True,
        initializer_range=0.02 if IS_PUBLISHED else 0.2,
    )
    return decoder(transformers.Qwen2ForCausalLM, config, "sdpa")


def deit():
    sizes = {} if IS_PUBLISHED else {"img_size": 48, "embed_dim": 24, "depth": 2, "num_classes": 7}
    model = timm.create_model("deit_small_distilled_patch16_224", **sizes)
    side = sizes.get("img_size", 224)
    return model, [(torch.randn(batch, 3, side, side),) for batch in (2, 1, 5)], ({0: BATCH},)


def cnn_lstm():
    lengths = [torch.tensor(each) for each in ([4, 6, 2], [1], [9, 3, 3, 7, 1])]
    calls = [(torch.randn(len(each), each.max(), 1, 8, 6), each) for each in lengths]
    return Recogniser(), calls, ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC}, {0: Dim.DYNAMIC})


def cnn_lstm_of_six_steps():
    """torch-mlir unrolls an LSTM."""
    lengths = [torch.tensor(each) for each in ([4, 6, 2], [1], [5, 3, 3, 2, 1])]
    calls = [(torch.randn(len(each), 6, 1, 8, 6), each) for each in lengths]
    return Recogniser(), calls, ({0: Dim.DYNAMIC}, {0: Dim.DYNAMIC})


def exported(build):
    module, calls, shapes = build()
    return module, calls, export_program(module.eval(), calls[0], shapes)


@pytest.mark.parametrize("build", [gpt2, qwen2, deit, cnn_lstm])
def test_exported_program(build):
    module, calls, program = exported(build)
    assert_agrees(tenon.compile(program), module, *calls)


@pytest.mark.parametrize(
    "build",
    [gpt2_with_plain_attention, qwen2, deit, cnn_lstm_of_six_steps] if IS_PUBLISHED else [deit],
)
def test_torch_mlirs_text(build, tmp_path):
    module, calls, program = exported(build)
    with (path := tmp_path / "model.mlir").open("wb") as file:
        fx.export_and_import(program).operation.print(file=file, binary=True)
    model = tenon.compile(path)
    path.unlink()
    assert_agrees(model, module, *calls)


def test_a_transformers_output_keeps_its_class():
    sizes = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 1}
    config = transformers.BertConfig(vocab_size=WORDS, num_attention_heads=2, **sizes)
    module, (calls, shapes) = transformers.BertModel(config).eval(), text_calls()
    model = tenon.compile(module, calls[0], dynamic_shapes=shapes)
    for call in calls:
        actual, expected = model(*call), module(*call)
        assert type(actual) is type(expected)
        assert_same(actual, expected)
