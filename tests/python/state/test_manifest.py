"""Calls and generation need nothing from the summary, unless the file has no convention."""

import ctypes
import json
import struct
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
import torch
import transformers
from generation.test_generate import PROMPTS, WORDS, eager, seeded
from released import models
from released.test_stored_files import greedy

import tenon
from tenon.formats import protobuf
from tenon.pytorch.generative import compile_generator

SUMMARY, ENTRY, CONVENTION, UNKNOWN = 6, 8, 13, 15
HEADER_SIZE, MANIFEST_SIZE_AT, MANIFEST_CHECKSUM_AT, HEADER_CHECKSUM_AT = 104, 40, 80, 96


def checksum(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_uint64
    return function(bytes(data), ctypes.c_size_t(len(data)))


def hide(manifest, number):
    """Gives that field of each entry point a number that readers skip."""
    for field in protobuf.fields(manifest):
        if field.number == number:
            field.encoded[0] = UNKNOWN << 3 | protobuf.BYTES
        elif field.number == ENTRY:
            hide(field.bytes, number)


@pytest.fixture
def without(tmp_path):
    """Saves a model without one field of its manifest, and loads it."""

    def reload(number, model):
        path = tmp_path / "edited.tenon"
        model.save(path)
        contents = bytearray(path.read_bytes())
        [size] = struct.unpack_from("<Q", contents, MANIFEST_SIZE_AT)
        manifest = memoryview(contents)[HEADER_SIZE : HEADER_SIZE + size]
        hide(manifest, number)
        struct.pack_into("<Q", contents, MANIFEST_CHECKSUM_AT, checksum(manifest))
        struct.pack_into(
            "<Q", contents, HEADER_CHECKSUM_AT, checksum(contents[:HEADER_CHECKSUM_AT])
        )
        path.write_bytes(contents)
        loaded = tenon.load(path)
        for position, entry in enumerate(loaded.entries.values()):
            assert (entry.summary == {}) == (number == SUMMARY)
            assert (loaded._native.convention(position) is None) == (number == CONVENTION)
        return loaded

    return reload


class Noisy(torch.nn.Module):
    def forward(self, pair, *, scale):
        return {"sum": (pair[0] + pair[1]) * scale, "noise": [torch.rand_like(scale)]}


def test_a_module_keeps_its_nesting_and_follows_torchs_seed(without):
    pair, scale = (torch.arange(4.0), torch.ones(4)), torch.full((4,), 2.0)
    program = torch.export.export(Noisy(), (pair,), {"scale": scale})
    model = without(SUMMARY, tenon.compile(program))

    def call(seed):
        torch.manual_seed(seed)
        return model(pair, scale=scale)

    assert call(1)["sum"].equal(Noisy()(pair, scale=scale)["sum"])
    first, again, other = (call(seed)["noise"][0] for seed in (1, 1, 2))
    assert first.equal(again) and not first.equal(other)


def test_a_decoder_generates_by_its_config_and_goes_on_from_its_kv_cache(without):
    config = transformers.GPT2Config(vocab_size=WORDS, n_embd=16, n_layer=1, n_head=2)
    module = seeded(transformers.AutoModelForCausalLM, config)
    module.generation_config.max_new_tokens = 5
    session = without(SUMMARY, compile_generator(module)).session()
    first = tenon.generate(session, PROMPTS)
    assert first == [eager(module, prompt, 5) for prompt in PROMPTS]
    assert tenon.generate(session, [row[-1:] for row in first]) == [
        eager(module, prompt, 10)[5:] for prompt in PROMPTS
    ]


def test_a_later_entry_point_generates_and_runs_from_the_command_line(without, command):
    entries = {"classifier": models.classifier(), "decoder": models.decoder()}
    model = without(SUMMARY, tenon.compile(entries, carry="auto"))
    prompts, inputs = [[1, 2, 3], [5]], {"x": np.ones((2, 4), "f")}
    got = tenon.generate(model, prompts, inputs=inputs, max_new_tokens=6)
    assert got == [greedy(row, 6) for row in prompts]
    dims = ["--dim", "batch=1", "--dim", "seq=2", "--dim", "past=3", "--dim", "total=5"]
    shown = command("bench", "edited.tenon", "--entry", "decoder", "--seconds", "0.01", *dims)
    assert "median" in shown.stdout


@pytest.mark.parametrize("field", [SUMMARY, CONVENTION])
def test_group_query_attention_is_padded_on_the_right(without, field):
    source = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>
        model (int64[b, n] input_ids, int32[b, n] attention_mask, int64[b, n] position_ids)
            => (float[b, n, 8] logits)
        <int64 eight = {8}, float[2] levels = {0, 1}, int64[1] one = {1}, int32 unit = {1}> {
            x = OneHot(input_ids, eight, levels)
            lengths = ReduceSum<keepdims = 0>(attention_mask, one)
            lasts = Sub(lengths, unit)
            total = ReduceMax<keepdims = 0>(lengths)
            logits, k, v = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(
                x, x, x, , , lasts, total)
        }""")
    # With `position_ids`, any other model is padded on the left, where the padding would outweigh
    # the one token of the last row.
    model = without(field, tenon.compile(source))
    assert tenon.generate(model, [[1] * 30, [3]], max_new_tokens=2) == [[1, 1], [3, 3]]


def write_identity(nesting):
    tensor = "!torch.vtensor<[2],f32>"
    Path("model.mlir").write_text(f"""
        module attributes {{tenon.call = {json.dumps(nesting)}}} {{
          func.func @main(%x: {tensor}) -> {tensor} {{ return %x : {tensor} }}
        }}""")


def test_the_nesting_survives_a_snapshot(command):
    result = {"kind": "dict", "keys": ["same"], "children": [{"port": 0}]}
    write_identity(json.dumps({"parameters": [["value", {"port": 0}]], "result": result}))
    command("compile", "model.mlir", "--compile-to", "core", "-o", "half.mlir")
    command("compile", "half.mlir", "--compile-from", "core")
    assert tenon.load("half.tenon")(value=np.float32([1, 2]))["same"].tolist() == [1, 2]


def test_a_nesting_that_is_no_json_is_refused(command):
    write_identity("{")
    assert "'tenon.call' is not valid JSON" in command("compile", "model.mlir", status=1).stderr
