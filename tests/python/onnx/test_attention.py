"""Attention, and the fused ops that ONNX Runtime's optimiser leaves in transformers."""

import numpy as np
import onnx
import pytest
from onnx_checks import Input, check, floats, int64, integers, node_model, specification

TOKENS = Input("b", "s", 32)
SIZES = [(1, 1), (2, 5)]
INDEX = np.int32


def fused(op, *arguments, **attributes):
    return node_model(f"com.microsoft.{op}", *arguments, **attributes)


def test_attention_with_a_cache_and_shared_heads():
    shared, past = Input("b", "s", 16), Input("b", 2, "p", 8)
    arguments = [TOKENS, shared, shared, None, past, past]
    model = node_model("Attention", arguments, 3, 24, q_num_heads=4, kv_num_heads=2, is_causal=1)
    runs = [
        [floats(b, s, 32), floats(b, s, 16), floats(b, s, 16), *floats(2, b, 2, p, 8)]
        for b, s, p in [(1, 1, 0), (2, 3, 4)]
    ]
    check(model, *runs, reference=specification)


@pytest.mark.parametrize("mask_rank", [1, 2])
@pytest.mark.parametrize("causal", [0, 1])
def test_fused_attention(mask_rank, causal):
    mask = Input(*"bs"[:mask_rank], dtype=INDEX)
    arguments = [TOKENS, floats(32, 96) / 6, floats(96), mask]
    runs = []
    for b, s in SIZES:
        lengths = integers(1, s + 1, b, dtype=INDEX)
        flags = (np.arange(s) < lengths[:, None]).astype(INDEX)
        runs.append([floats(b, s, 32), lengths if mask_rank == 1 else flags])
    check(fused("Attention", arguments, num_heads=4, unidirectional=causal), *runs)


def test_fused_attention_with_a_past():
    arguments = [TOKENS, floats(32, 96) / 6, floats(96), None, Input(2, "b", 4, "p", 8)]
    model = fused("Attention", arguments, 2, num_heads=4, unidirectional=1)
    check(model, *([floats(b, s, 32), floats(2, b, 4, 3, 8)] for b, s in SIZES))


def test_multi_head_attention():
    past = Input("b", 4, "p", 8)
    arguments = [TOKENS, TOKENS, TOKENS, floats(96), None, Input("b", 4, "s", "t"), past, past]
    runs = [
        [*floats(3, b, s, 32), floats(b, 4, s, s + 3), *floats(2, b, 4, 3, 8)] for b, s in SIZES
    ]
    check(fused("MultiHeadAttention", arguments, 3, num_heads=4), *runs)


@pytest.mark.parametrize(
    "attributes",
    [{}, {"do_rotary": 1}, {"local_window_size": 2, "softcap": 3.0}, {"smooth_softmax": 1}],
    ids=str,
)
def test_group_query_attention(attributes):
    shared, past = Input("b", "s", 32), Input("b", 2, "p", 16)
    arguments = [Input("b", "s", 64), shared, shared, past, past]
    arguments += [Input("b", dtype=INDEX), Input(dtype=INDEX), floats(20, 8), floats(20, 8)]
    model = fused("GroupQueryAttention", arguments, 3, num_heads=4, kv_num_heads=2, **attributes)
    runs = [
        [
            floats(b, s, 64),
            *floats(2, b, s, 32),
            *floats(2, b, 2, p, 16),
            np.full(b, p + s - 1, INDEX),
            np.array(p + s, INDEX),
        ]
        for b, s, p in [(2, 5, 0), (2, 1, 5), (1, 3, 4)]
    ]
    check(model, *runs, atol=1e-4)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_fused_rotary_embedding(interleaved):
    tables = [floats(12, 4), floats(12, 4)]
    positions = Input("b", "s", dtype=np.int64)
    model = fused("RotaryEmbedding", [TOKENS, positions, *tables], interleaved=interleaved)
    check(model, *([floats(b, s, 32), integers(0, 12, b, s)] for b, s in SIZES))
    model = fused("RotaryEmbedding", [TOKENS, int64([3]), *tables], interleaved=interleaved)
    check(model, floats(2, 5, 32))


@pytest.mark.parametrize(
    ("op", "vectors"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)]
)
def test_norms_with_a_skip(op, vectors):
    model = fused(op, [TOKENS, TOKENS, *floats(vectors, 32)], 4, epsilon=1e-5)
    for unwanted in (1, 2):
        model.graph.node[0].output[unwanted] = ""
    del model.graph.output[1:3]
    check(model, *([*floats(2, b, s, 32)] for b, s in SIZES))


def test_embedding_with_a_norm():
    ids = Input("b", "s", dtype=INDEX)
    arguments = [ids, ids, floats(9, 32), floats(8, 32), floats(9, 32), *floats(2, 32), ids]
    runs = [[*integers(0, 9, 2, b, s, dtype=INDEX), np.ones((b, s), INDEX)] for b, s in SIZES]
    check(fused("EmbedLayerNormalization", arguments, 3), *runs)


@pytest.mark.parametrize(
    ("op", "biases"), [("Gelu", 0), ("QuickGelu", 0), ("BiasGelu", 1), ("FastGelu", 1)]
)
def test_fused_activations(op, biases):
    check(fused(op, [TOKENS, *floats(biases, 32)]), floats(2, 5, 32))


def test_simplified_norm():
    check(node_model("SimplifiedLayerNormalization", [TOKENS, floats(32)], 2), floats(2, 5, 32))


def test_fused_product():
    model = fused("FusedMatMul", [TOKENS, Input("s", "n", 32)], alpha=0.5, transB=1, transBatchA=1)
    check(model, [floats(2, 5, 32), floats(5, 3, 32)])


def test_a_product_fused_with_an_activation():
    arguments = [Input("n", 4), floats(3, 4), floats(3)]
    model = fused("FusedGemm", arguments, transB=1, activation="LeakyRelu", activation_alpha=0.3)
    check(model, floats(5, 4))


def test_causal_attention_to_further_keys_with_its_scores():
    keys = Input("b", "t", 32)
    arguments = [TOKENS, keys, keys, None, None, Input("b", 4, "s", "t")]
    runs = [[floats(2, s, 32), *floats(2, 2, 5, 32), floats(2, 4, s, 5)] for s in (1, 3)]
    check(fused("MultiHeadAttention", arguments, num_heads=4, unidirectional=1), *runs)
    model = fused("MultiHeadAttention", arguments, 4, num_heads=4)
    model.graph.output[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    check(model, *runs)


def test_group_query_attention_at_given_positions():
    shared, past = Input(1, "s", 32), Input(1, 2, "p", 16)
    arguments = [Input(1, "s", 64), shared, shared, past, past, Input(1, dtype=INDEX)]
    arguments += [Input(dtype=INDEX), *floats(2, 20, 8), int64([[7, 1, 3]])]
    runs = [
        [
            floats(1, 3, 64),
            *floats(2, 1, 3, 32),
            *floats(2, 1, 2, p, 16),
            INDEX([p + 2]),
            np.array(p + 3, INDEX),
        ]
        for p in (0, 2)
    ]
    model = fused("GroupQueryAttention", arguments, 3, num_heads=4, kv_num_heads=2, do_rotary=1)
    check(model, *runs, atol=1e-4)
