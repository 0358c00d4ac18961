"""ONNX Runtime's MoE and QMoE."""

import numpy as np
import pytest
from onnx_checks import Input, check, floats, integers, node_model

import tenon

EXPERTS, HIDDEN, INNER = 5, 64, 32
TOKENS, SCORES = Input("n", HIDDEN), Input("n", EXPERTS)
SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1}
CLAMPED = {**SWIGLU, "activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.7}


def runs():
    tied = [floats(3, HIDDEN), np.zeros((3, EXPERTS), np.float32)]
    return [tied, *([floats(n, HIDDEN), floats(n, EXPERTS)] for n in (1, 23))]


def layer_shapes(attributes):
    fused = 2 if attributes.get("activation_type") == "swiglu" else 1
    return (EXPERTS, fused * INNER, HIDDEN), (EXPERTS, HIDDEN, INNER)


def mixture(has_bias=True, tokens=TOKENS, more=(), **attributes):
    arguments = [tokens, SCORES]
    for shape in layer_shapes(attributes):
        arguments += [floats(*shape) / 8, floats(*shape[:2]) if has_bias else None]
    return node_model("com.microsoft.MoE", [*arguments, *more], **attributes)


def quantized(bits, block=0, has_zeros=False, more=(), **attributes):
    def packed(*shape):
        return integers(0, 256, *shape[:-1], -(-shape[-1] * bits // 8), dtype=np.uint8)

    arguments, zeros = [TOKENS, SCORES], []
    for shape in layer_shapes(attributes):
        blocks = (*shape[:2], shape[2] // block) if block else shape[:2]
        arguments += [packed(*shape), np.abs(floats(*blocks)) / 2 ** (bits + 1), floats(*shape[:2])]
        zeros.append(packed(*blocks) if has_zeros else None)
    attributes |= {"block_size": block} if block else {}
    arguments += [None, None, None, *zeros, None, *more]
    return node_model("com.microsoft.QMoE", arguments, expert_weight_bits=bits, **attributes)


@pytest.mark.parametrize(
    "attributes",
    [
        {"has_bias": False},
        {"k": 2, "activation_type": "gelu", "normalize_routing_weights": 1},
        {"k": EXPERTS, "activation_type": "silu"},
        {"k": 2, "activation_type": "identity"},
        {"k": 3, **CLAMPED},
    ],
)
def test_a_mixture_of_experts(attributes):
    check(mixture(**attributes), *runs())


def test_tokens_may_come_in_a_batch_and_there_may_be_none():
    model = mixture(tokens=Input("batch", "length", HIDDEN), k=2, **SWIGLU)
    compiled = check(model, [floats(2, 3, HIDDEN), floats(6, EXPERTS)])
    assert compiled(floats(2, 0, HIDDEN), floats(0, EXPERTS)).shape == (2, 0, HIDDEN)
    with pytest.raises(tenon.Error, match="MoE"):
        compiled(floats(2, 3, HIDDEN), floats(5, EXPERTS))


def test_older_files_declare_the_weights_the_other_way_round():
    up, down = floats(EXPERTS, HIDDEN, INNER) / 8, floats(EXPERTS, INNER, HIDDEN) / 8
    check(node_model("com.microsoft.MoE", [TOKENS, SCORES, up, None, down], k=2), *runs())


@pytest.mark.parametrize(
    ("bits", "block", "has_zeros", "attributes"),
    [
        (4, 0, False, CLAMPED),
        (4, 0, True, SWIGLU),
        (4, 16, True, SWIGLU),
        (8, 0, True, {"activation_type": "silu"}),
        (2, 16, False, SWIGLU),
    ],
)
def test_quantized_experts(bits, block, has_zeros, attributes):
    check(quantized(bits, block, has_zeros, k=2, **attributes), *runs(), atol=1e-4)


@pytest.mark.parametrize("normalizes", [0, 1])
def test_shares_may_come_from_an_input_of_their_own(normalizes):
    model = quantized(4, more=[SCORES], k=2, normalize_routing_weights=normalizes, **SWIGLU)
    calls = ([x, scores, np.abs(floats(*scores.shape))] for x, scores in runs())
    check(model, *calls, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (mixture(activation_type="swiglu"), "'swiglu_fusion' must be 1"),
        (mixture(activation_type="geglu"), "'activation_type' is 'geglu'"),
        (mixture(use_sparse_mixer=1), "'use_sparse_mixer' is not supported"),
        (mixture(k=EXPERTS + 1), "cannot take 6 of 5"),
        (mixture(more=[floats(EXPERTS, INNER, HIDDEN)]), "input 6"),
        (quantized(4, quant_type="fp4"), "'quant_type' is 'fp4'"),
        (quantized(4, weights_prepacked=1), "laid out for a GPU"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_forms_are_refused(model, message):
    with pytest.raises(tenon.CompileError, match=message):
        tenon.compile(model)
