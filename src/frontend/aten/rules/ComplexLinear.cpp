/// Ops that are linear in their operands. On complex tensors they are the real rule, on each part.

#include "frontend/aten/Complex.h"
#include "frontend/aten/Promotion.h"

#include "llvm/ADT/StringExtras.h"

#include <numbers>

namespace tenon::aten {
namespace {

using Positions = SmallVector<size_t, 2>;

/// Gives each of `ops` the rule `build(its real rule, call)`.
void extend(Rules &rules, StringRef ops, const std::function<Values(const Rule &, Call)> &build,
            std::optional<size_t> dtypePosition = {}) {
  for (StringRef op : llvm::split(ops, ' ')) {
    std::string name = op.starts_with("::") ? op.drop_front(2).str() : ("aten." + op).str();
    std::optional<Rule> real = rules.find(name);
    if (!real)
      fail<InternalError>("{0} has no rule", op);
    rules.addOnComplex(op, std::bind_front(build, *real), dtypePosition);
  }
}

/// The result in a real dtype. That drops the imaginary part, unless it is `Bool`.
Value realResult(const Rule &rule, Call call, ArrayRef<size_t> positions) {
  auto on = [&](Part part) {
    Call each = call;
    for (auto [position, argument] : llvm::enumerate(each.arguments))
      argument = partOf(argument, llvm::is_contained(positions, position) ? part : Part::Real);
    return apply(rule, each).front().tensor();
  };
  Tensor real = on(Part::Real);
  return Alias(real.dtype() == DType::Bool ? real | on(Part::Imaginary) : real, std::nullopt);
}

/// Replaces a complex dtype by that of its parts. Returns whether the result is complex.
bool askForParts(Call &call, size_t position) {
  std::optional<DType> part = complexTypeAt(call, position);
  if (part)
    call.arguments[position] = Value::ofInteger(scalarTypeOf(*part));
  return part || !call.has(position);
}

void addLinear(Rules &rules, StringRef ops, const Positions &positions) {
  extend(rules, ops,
         [=](const Rule &rule, const Call &call) { return applyPartwise(rule, call, positions); });
}

/// For ops that take the dtype of their result. `finish` changes a result that is complex.
void addTyped(Rules &rules, StringRef ops, const Positions &positions, size_t dtypePosition,
              Complex (*finish)(Complex) = nullptr) {
  auto build = [=](const Rule &rule, Call call) -> Values {
    if (!askForParts(call, dtypePosition))
      return realResult(rule, call, positions);
    Values results = applyPartwise(rule, call, positions);
    return finish ? Values(valueOf(finish(complexAt({results}, 0)))) : results;
  };
  extend(rules, ops, build, dtypePosition);
}

/// For ops whose result has the dtype of the argument at `like`.
void addLike(Rules &rules, StringRef ops, const Positions &positions, size_t like) {
  extend(rules, ops, [=](const Rule &rule, const Call &call) -> Values {
    return call.value(like).isComplex() ? applyPartwise(rule, call, positions)
                                        : Values(realResult(rule, call, positions));
  });
}

Complex withoutImaginary(Complex x) { return {x.real, full({}, 0, x.real.dtype())}; }

/// The parts of a complex normal number share a variance of 1.
Complex withUnitVariance(Complex x) {
  return x.map([](Tensor part) { return part / std::numbers::sqrt2; });
}

/// Multiplies out the parts of `factors`, and adds `addend` once. All point into `call`.
Value multiplyOut(const Rule &rule, Call &call, ArrayRef<Value *> factors, Value *addend) {
  constexpr size_t mostFactors = 8;
  check(factors.size() <= mostFactors, "it can multiply at most {0} complex operands", mostFactors);
  check(llvm::all_of(factors, [](Value *factor) { return factor->isComplex(); }),
        "its operands must be all complex or all real");
  auto given = llvm::map_to_vector(factors, [](Value *factor) { return *factor; });
  Value added = addend ? *addend : Value();
  Tensor sums[2];
  // Each bit of `choice` picks the imaginary part of a factor, and with it a factor of i.
  for (unsigned choice : llvm::seq(1U << factors.size())) {
    for (auto [bit, factor] : llvm::enumerate(factors))
      *factor = given[bit].parts()[choice >> bit & 1];
    if (addend)
      *addend = choice < 2 ? partOf(added, static_cast<Part>(choice)) : Value();
    Tensor term = apply(rule, call).front().tensor();
    int turns = llvm::popcount(choice) % 4;
    Tensor &sum = sums[turns % 2];
    sum = !sum ? term : turns < 2 ? sum + term : sum - term;
  }
  return valueOf({sums[0], sums[1]});
}

/// For the arguments `a, b`, and then a bias if `hasBias`.
void addProduct(Rules &rules, StringRef ops, bool hasBias = false) {
  extend(rules, ops, [=](const Rule &rule, Call call) {
    check(call.has(1), "an operand is missing");
    return multiplyOut(rule, call, {&call.arguments[0], &call.arguments[1]},
                       hasBias && call.has(2) ? &call.arguments[2] : nullptr);
  });
}

Values contraction(const Rule &rule, Call call) {
  Value operands = Value::ofList(call.value(1).list().items);
  call.arguments[1] = operands;
  return multiplyOut(rule, call, llvm::to_vector(llvm::make_pointer_range(operands.list().items)),
                     nullptr);
}

/// `beta * x + alpha * product(a, b)`, for the arguments `x, a, b, beta, alpha`.
Value accumulated(StringRef product, const Call &call) {
  auto scaled = [&](const Value &x, size_t position) {
    return call.has(position) ? apply("aten.mul.Tensor", {x, call.value(position)}) : x;
  };
  Value result = scaled(apply(product, {call.value(1), call.value(2)}), 4);
  // A factor of 0 hides a NaN.
  if (call.value(3).isNumber() && call.real(3) == 0)
    return result;
  return apply("aten.add.Tensor", {result, scaled(call.value(0), 3)});
}

/// The transforms of the parts of the signal and of the window, each times its power of i. The
/// flag at `sidePosition` asks for half of the spectrum, and the next for a complex result.
Values shortTime(size_t sidePosition, const Rule &rule, const Call &call) {
  constexpr size_t windowPosition = 4;
  check(!call.flag(sidePosition), "the spectrum of a complex signal cannot be one-sided");
  Call each = call;
  each.arguments.resize(std::max(each.arguments.size(), sidePosition + 2));
  each.arguments[sidePosition] = Value::ofBool(0);
  each.arguments[sidePosition + 1] = Value::ofBool(1);
  auto byParts = [&](size_t position, function_ref<Complex()> transform) {
    each.arguments[position] = partOf(call.value(position), Part::Real);
    Complex sum = transform();
    if (!call.value(position).isComplex())
      return sum;
    each.arguments[position] = partOf(call.value(position), Part::Imaginary);
    Complex turned = transform();
    return Complex{sum.real - turned.imaginary, sum.imaginary + turned.real};
  };
  Value result = valueOf(byParts(0, [&] {
    return byParts(windowPosition, [&] { return complexAt({apply(rule, each)}, 0); });
  }));
  return call.flag(sidePosition + 1, true) ? result : viewAsReal(result);
}

void addCreation(Rules &rules) {
  addTyped(rules, "zeros empty.memory_format zeros_like empty_like rand rand_like", {}, 1);
  addTyped(rules, "new_zeros new_empty empty_permuted empty_strided", {}, 2);
  addTyped(rules, "randn randn_like", {}, 1, withUnitVariance);
  addTyped(rules, "ones ones_like eye", {}, 1, withoutImaginary);
  addTyped(rules, "new_ones eye.m", {}, 2, withoutImaginary);
  addTyped(rules, "scalar_tensor", {0}, 1);
  addTyped(rules, "full full_like", {1}, 2);
  addTyped(rules, "new_full", {2}, 3);
  addTyped(rules, "linspace", {0, 1}, 3);
}

void addCopies(Rules &rules) {
  addLinear(rules, "clone zero cpu ::copy.to_tensor ::copy.to_vtensor", {0});
  addLinear(rules, "::overwrite.tensor.contents slice_scatter select_scatter diagonal_scatter",
            {0, 1});
  addLike(rules, "copy fill.Tensor fill.Scalar", {0, 1}, 0);
  addLike(rules, "to.other type_as", {0}, 1);
  addTyped(rules, "_to_copy to.dtype to.dtype_layout ::prims.convert_element_type", {0}, 1);
  addTyped(rules, "to.device to.prim_Device", {0}, 2);
}

void addRearrangements(Rules &rules) {
  addLinear(rules,
            "cat concat concatenate stack flip roll repeat tile repeat_interleave.self_int "
            "repeat_interleave.self_Tensor tril triu diag_embed fft_fftshift fft_ifftshift "
            "reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d "
            "replication_pad2d replication_pad3d pixel_shuffle pixel_unshuffle index.Tensor "
            "index.Tensor_hacked_twin _unsafe_index.Tensor index_select gather embedding take "
            "masked_select size size.int sym_size sym_size.int len.Tensor numel sym_numel dim",
            {0});
  addLinear(rules, "where.self where.Scalar where.ScalarSelf where.ScalarOther", {1, 2});
  addLinear(rules,
            "constant_pad_nd masked_fill.Scalar masked_fill.Tensor masked_scatter put index_put "
            "index_put.hacked_twin _index_put_impl _unsafe_index_put",
            {0, 2});
  addLinear(rules,
            "pad scatter.src scatter.value scatter_add index_copy index_add index_fill.int_Scalar "
            "index_fill.int_Tensor",
            {0, 3});
}

void addProducts(Rules &rules) {
  addProduct(rules, "mm bmm mv dot matmul linalg_cross");
  addProduct(rules,
             "linear convolution conv1d conv2d conv3d conv1d.padding conv2d.padding conv3d.padding "
             "conv_transpose1d conv_transpose2d.input conv_transpose3d.input",
             /*hasBias=*/true);
  extend(rules, "einsum", contraction);
  rules.addOnComplex("outer ger", [](const Call &call) {
    Value column = apply("aten.unsqueeze", {call.value(0), Value::ofInteger(1)});
    return apply("aten.mul.Tensor", {column, call.value(1)});
  });
  rules.addOnComplex("vdot", [](const Call &call) {
    return apply("aten.dot", {apply("aten.conj_physical", call.value(0)), call.value(1)});
  });
  rules.addOnComplex("addmm", std::bind_front(accumulated, "aten.mm"));
  rules.addOnComplex("addmv", std::bind_front(accumulated, "aten.mv"));
  rules.addOnComplex("baddbmm", std::bind_front(accumulated, "aten.bmm"));
}

} // namespace

void addComplexLinearRules(Rules &rules) {
  addCreation(rules);
  addCopies(rules);
  addRearrangements(rules);
  addProducts(rules);
  extend(rules, "stft", std::bind_front(shortTime, 6));
  extend(rules, "stft.center", std::bind_front(shortTime, 8));
  addLinear(rules, "neg ::prim.device ::prim.layout", {0});
  addTyped(rules, "sum mean", {0}, 1);
  addTyped(rules, "cumsum", {0}, 2);
  addTyped(rules, "sum.dim_IntList mean.dim", {0}, 3);
}

} // namespace tenon::aten
