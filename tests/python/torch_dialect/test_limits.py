"""MLIR's readers recurse without limit and trust their input. Tenon must not crash for that."""

import pytest
from onnx_checks import assert_same, floats

import tenon

TENSOR = "!torch.vtensor<[?],f32>"
DEPTH = 100_000


def function(body, before=""):
    text = f"{before}func.func @main(%x: {TENSOR}) -> {TENSOR} {{\n{body}\nreturn %x : {TENSOR} }}"
    return text.encode()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("%n = torch.constant.none {a = " + "[" * DEPTH + "]" * DEPTH + "}", "brackets.*line 2"),
        ('"torch.a"() ({' * DEPTH + "}) : () -> ()" * DEPTH, "brackets are nested"),
        ('"torch.a"() ({' * 70 + "}) : () -> ()" * 70, "regions are nested more than 64"),
        (
            "%n = torch.constant.none {a = affine_map<()[s] -> (" + "- " * 5 * DEPTH + "s)>}",
            "nested too deeply",
        ),
        (
            "%w = torch.vtensor.literal(dense<1.0> : tensor<65536x65536xf32>) : !torch.vtensor",
            "limit of 2147483648 elements",
        ),
    ],
    ids=["attributes", "brackets", "regions", "expressions", "splat"],
)
def test_is_refused(body, words):
    with pytest.raises(tenon.CompileError, match=words):
        tenon.compile(function(body))


NEGATION = f"%y = torch.aten.neg %x : {TENSOR} -> {TENSOR}"


@pytest.mark.parametrize(
    "ending",
    [
        NEGATION,
        f"torch.prim.If.yield %x, %x : {TENSOR}, {TENSOR}",
        f"""%c = torch.constant.bool true
            %z = torch.prim.If %c -> ({TENSOR}) {{ {NEGATION} }} else {{ {NEGATION} }}
            return %z : {TENSOR}""",
    ],
)
def test_another_op_is_not_taken_for_the_terminator(ending):
    with pytest.raises(tenon.CompileError, match="terminator"):
        tenon.compile(f"func.func @main(%x: {TENSOR}) -> {TENSOR} {{ {ending} }}".encode())


def test_brackets_in_strings_and_comments_and_aliases_at_any_length():
    aliases = "".join(f'#loc{n} = loc("((\\"((.py":{n}:0) // [[[\n' for n in range(5000))
    x = floats(3)
    assert_same(tenon.compile(function("", aliases)).run([x]), [x])
