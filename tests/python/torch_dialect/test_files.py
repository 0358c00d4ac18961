"""The forms that torch-dialect files come in. torch-mlir prints them."""

import io
import json

import numpy as np
import pytest
import torch
from pytorch.eager import assert_agrees, assert_same
from torch.export import Dim
from torch_mlir import fx, ir
from torch_mlir.dialects import torch as dialect

import tenon

VECTOR = "!torch.vtensor<[?],f32>"


def parsed(text):
    context = ir.Context()
    dialect.register_dialect(context)
    return ir.Module.parse(text, context)


def bytecode(module):
    module.operation.write_bytecode(file := io.BytesIO())
    return file.getvalue()


def forms(module):
    generic = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
    return str(module).encode(), generic.encode(), bytecode(module)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 3)
        self.register_buffer("kept", torch.tensor([True, False, True]))

    def forward(self, x, y):
        x[:, 1:].mul_(2)
        return self.linear(x).view(-1, 3) * self.kept + y.view(-1, 2).sum(1, keepdim=True)


def call(rows):
    return torch.randn(rows, 4), torch.randn(2 * rows)


@pytest.fixture(scope="module")
def network():
    return Network()


@pytest.fixture(scope="module")
def imported(network):
    rows = Dim("rows", max=9)
    return fx.export_and_import(
        torch.export.export(network, call(3), dynamic_shapes=({0: rows}, {0: 2 * rows})),
        experimental_support_mutation=True,
        import_symbolic_shape_expressions=True,
    )


def test_text_generic_form_and_bytecode(network, imported):
    for source in forms(imported):
        model = tenon.compile(source)
        assert_agrees(model, network, call(5), call(1))
        with pytest.raises(tenon.InputError, match="at most 9, not 10"):
            model(*call(10))
        with pytest.raises(tenon.InputError, match=r"a size of 4 where .* exported for 6"):
            model(call(3)[0], call(2)[1])


def test_text_as_editors_and_issue_trackers_leave_it(network, imported):
    text = f"Here it is:\n```mlir\n{imported}\n```\n".replace("\n", "\r\n")
    assert_agrees(tenon.compile(text.encode("utf-16")), network, call(2))


def test_stripped_weights_are_refused_or_made_up(imported):
    text = str(imported).partition("{-#")[0].encode()
    with pytest.raises(tenon.CompileError, match=r"no data.*--fake-weights"):
        tenon.compile(text)
    x, y = call(3)
    first, second = (tenon.compile(text, fake_weights=True)(x.clone(), y) for _ in range(2))
    assert_same(first, second)
    assert first.isfinite().all() and first.std(1).min() > 0


def test_a_file_that_is_cut_off_is_refused(imported):
    for source in forms(imported):
        for share in (0.3, 0.95):
            with pytest.raises(tenon.CompileError):
                tenon.compile(source[: int(len(source) * share)])


FUNCTIONS = f"""
func.func private @twice(%x: {VECTOR}) -> {VECTOR} {{
  %one = torch.constant.int 1
  %0 = torch.aten.add.Tensor %x, %x, %one : {VECTOR}, {VECTOR}, !torch.int -> {VECTOR}
  return %0 : {VECTOR}
}}
func.func @doubled(%x: {VECTOR}) -> {VECTOR} {{
  %0 = call @twice(%x) : ({VECTOR}) -> {VECTOR}
  return %0 : {VECTOR}
}}
func.func @negated(%x: {VECTOR}) -> {VECTOR} {{
  %kept = torch.vtensor.literal(dense<[true, false, true]> : tensor<3xi1>) : !torch.vtensor<[3],i1>
  %0 = torch.operator "onnx.Neg"(%x) : ({VECTOR}) -> {VECTOR}
  %1 = torch.aten.mul.Tensor %0, %kept : {VECTOR}, !torch.vtensor<[3],i1> -> {VECTOR}
  return %1 : {VECTOR}
}}
"""


def test_a_function_is_chosen_by_name():
    source, x = bytecode(parsed(FUNCTIONS)), torch.arange(3.0)
    assert_same(tenon.compile(source, function="doubled")(x), 2 * x)
    assert_same(tenon.compile(source, function="negated")(x), torch.tensor([0.0, 0, -2]))
    with pytest.raises(tenon.CompileError, match=r"doubled, negated.*--function"):
        tenon.compile(source)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("%x, %x, %one", "%x, %y, %one", r"model.mlir:4:34: use of undeclared SSA value"),
        ("constant.int 1", "constant.int one", r"model.mlir:3:29: .*expected integer"),
        (
            "aten.add.Tensor",
            "aten.ad.Tensor",
            r"unsupported op:\s+aten.ad.Tensor: .*model.mlir:4:8",
        ),
        ("aten.add.Tensor", "aten.mm", r"aten.mm at .*model.mlir:4:8, on f32.*must have rank 2"),
    ],
)
def test_errors_give_the_line_and_the_column(old, new, message, tmp_path):
    (path := tmp_path / "model.mlir").write_text(FUNCTIONS.replace(old, new))
    with pytest.raises(tenon.CompileError, match=message):
        tenon.compile(path, function="doubled")


def test_inspect_shows_sizes_again_and_no_identity_view(command, tmp_path):
    known, loose = "!torch.vtensor<[?,4],f32>", "!torch.vtensor<[?,?],f32>"
    (tmp_path / "model.mlir").write_text(f"""
      func.func @main(%x: {known}, %y: {loose}) -> {loose} {{
        %zero = torch.constant.int 0
        %rest = torch.constant.int -1
        %rows = torch.aten.size.int %x, %zero : {known}, !torch.int -> !torch.int
        %to = torch.prim.ListConstruct %rows, %rest : (!torch.int, !torch.int) -> !torch.list<int>
        %0 = torch.aten.view %x, %to : {known}, !torch.list<int> -> {loose}
        %1 = torch.aten.tanh %0 : {loose} -> {loose}
        return %1 : {loose}
      }}""")
    summary = json.loads(command("inspect", "model.mlir", "--json").stdout)
    assert summary["outputs"][0]["shape"] == ["input0.0", "4"]
    assert summary["core_ops"] == {"map": 1}


OBJECTS = """
func.func private @Scale.forward(%self: !torch.nn.Module<"Scale">,
    %x: !torch.tensor) -> !torch.tensor {
  %by = torch.prim.GetAttr %self["by"] : !torch.nn.Module<"Scale"> -> !torch.tensor
  %0 = torch.aten.mul.Tensor %x, %by : !torch.tensor, !torch.tensor -> !torch.tensor
  return %0 : !torch.tensor
}
func.func private @Outer.forward(%self: !torch.nn.Module<"Outer">,
    %x: !torch.tensor {torch.type_bound = !torch.vtensor<[?,2],f32>}) -> !torch.tensor {
  %one = torch.constant.int 1
  %old = torch.prim.GetAttr %self["calls"] : !torch.nn.Module<"Outer"> -> !torch.int
  %new = torch.aten.add.int %old, %one : !torch.int, !torch.int -> !torch.int
  torch.prim.SetAttr %self["calls"] = %new : !torch.nn.Module<"Outer">, !torch.int
  %a = torch.prim.GetAttr %self["a"] : !torch.nn.Module<"Outer"> -> !torch.nn.Module<"Scale">
  %b = torch.prim.GetAttr %self["b"] : !torch.nn.Module<"Outer"> -> !torch.nn.Module<"Scale">
  %0 = torch.prim.CallMethod %a["forward"] (%x)
    : !torch.nn.Module<"Scale">, (!torch.tensor) -> !torch.tensor
  %f = constant @Scale.forward : (!torch.nn.Module<"Scale">, !torch.tensor) -> !torch.tensor
  %1 = call_indirect %f(%b, %x) : (!torch.nn.Module<"Scale">, !torch.tensor) -> !torch.tensor
  %2 = torch.aten.add.Tensor %0, %1, %new
    : !torch.tensor, !torch.tensor, !torch.int -> !torch.tensor
  return %2 : !torch.tensor
}
torch.class_type @Scale {
  torch.attr private "by" : !torch.tensor
  torch.method private "forward", @Scale.forward
}
torch.class_type @Outer {
  torch.attr "calls" : !torch.int
  torch.attr "a" : !torch.nn.Module<"Scale">
  torch.attr "b" : !torch.nn.Module<"Scale">
  torch.method "forward", @Outer.forward
}
%first = torch.tensor.literal(dense<[1.0, 2.0]> : tensor<2xf32>) : !torch.tensor<[2],f32>
%second = torch.tensor.literal(dense<[10.0, 20.0]> : tensor<2xf32>) : !torch.tensor<[2],f32>
%zero = torch.constant.int 0
%left = torch.nn_module {
  torch.slot "by", %first : !torch.tensor<[2],f32>
} : !torch.nn.Module<"Scale">
%right = torch.nn_module {
  torch.slot "by", %second : !torch.tensor<[2],f32>
} : !torch.nn.Module<"Scale">
%outer = torch.nn_module {
  torch.slot "calls", %zero : !torch.int
  torch.slot "a", %left : !torch.nn.Module<"Scale">
  torch.slot "b", %right : !torch.nn.Module<"Scale">
} : !torch.nn.Module<"Outer">
"""


def test_an_object_graph_is_converted_or_says_how_to_export():
    *texts, binary = forms(parsed(OBJECTS))
    for text in texts:
        model, x = tenon.compile(text), np.ones((1, 2), np.float32)
        assert [model(x).tolist() for _ in range(2)] == [[[11, 22]], [[21, 42]]]
    with pytest.raises(tenon.CompileError, match=r"object graph.*torch\.export"):
        tenon.compile(binary)


SLOTS = f"""
torch.global_slot.module_initializer {{
  %0 = torch.tensor.literal(dense<1.0> : tensor<f32>) : !torch.tensor<[],f32>
  torch.initialize.global_slots [ @total(%0 : !torch.tensor<[],f32>) ]
}}
torch.global_slot "private" @total : !torch.tensor<[],f32>
func.func @main(%x: {VECTOR}, %limit: !torch.int) -> !torch.tuple<tensor, int> {{
  %none = torch.constant.none
  %one = torch.constant.int 1
  %zero = torch.constant.int 0
  %true = torch.constant.bool true
  %total = torch.global_slot.get @total : !torch.tensor<[],f32>
  %size = torch.aten.size.int %x, %zero : {VECTOR}, !torch.int -> !torch.int
  %last = torch.prim.Loop %size, %true, init(%zero) {{
  ^bb0(%step: !torch.int, %before: !torch.int):
    %item = torch.aten.select.int %x, %zero, %step
      : {VECTOR}, !torch.int, !torch.int -> !torch.vtensor
    %sum = torch.aten.add.Tensor %total, %item, %one
      : !torch.tensor<[],f32>, !torch.vtensor, !torch.int -> !torch.vtensor<[],f32>
    torch.overwrite.tensor.contents %sum overwrites %total
      : !torch.vtensor<[],f32>, !torch.tensor<[],f32>
    %more = torch.aten.lt.int %step, %limit : !torch.int, !torch.int -> !torch.bool
    torch.prim.Loop.condition %more, iter(%step : !torch.int)
  }} : (!torch.int, !torch.bool, !torch.int) -> !torch.int
  %loose = torch.tensor_static_info_cast %total : !torch.tensor<[],f32> to !torch.tensor
  %pair = torch.prim.TupleConstruct %loose, %last
    : !torch.tensor, !torch.int -> !torch.tuple<tensor, int>
  return %pair : !torch.tuple<tensor, int>
}}
"""


def test_a_slot_that_a_loop_writes_is_state():
    x = np.array([1, 2, 4, 8], np.float32)
    for source in forms(parsed(SLOTS)):
        model = tenon.compile(source)
        assert [model(x, np.int64(limit)) for limit in (1, 9)] == [(4, 1), (19, 3)]
        model.reset_state()
        assert model(x[:0], np.int64(1)) == (1, 0)


def test_damaged_bytecode_gives_a_model_or_a_clear_error(imported):
    whole, refusals = bytecode(imported), 0
    for position in range(8, len(whole), len(whole) // 25):
        try:
            tenon.compile(whole[:position] + b"\xfd" + whole[position + 1 :])
        except tenon.CompileError:
            refusals += 1
    assert refusals > 0
