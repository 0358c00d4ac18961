#include "frontend/aten/Promotion.h"
#include "frontend/aten/Rules.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Spectral.h"

namespace tenon::aten {
namespace {

/// The position of an argument that an overload lacks.
constexpr size_t absent = SIZE_MAX;

/// Which axes of the first argument an op reduces, and whether it keeps them.
struct Over {
  /// No list of axes, or an empty one, means all.
  Over(const Call &call, size_t axesPosition, size_t keepPosition)
      : keeps(call.flag(keepPosition)) {
    const Alias &x = call.alias(0);
    Sizes given = call.integers(axesPosition);
    axes = normalizeAxes(given, std::max<int64_t>(x.rank(), 1));
    if (given.empty() || x.rank() == 0)
      axes = axisRange(0, x.rank());
    for (int64_t axis : axes)
      count = count * x.shape()[axis];
  }

  Tensor finish(Tensor reduced) const { return keeps ? reduced : squeeze(reduced, axes); }
  void requireElements() const {
    require(ge(count, 1), "an empty axis has no largest or smallest element");
  }

  Axes axes;
  bool keeps;
  Dim count = 1;
};

/// Sums and products of integers are `I64`.
DType totalType(const Call &call, size_t dtypePosition) {
  DType dtype = call.alias(0).dtype();
  return call.dtype(dtypePosition, isFloat(dtype) ? dtype : DType::I64);
}

/// On booleans, a sum is "any" and a product "all".
Function suited(Function function, DType dtype) {
  if (dtype != DType::Bool)
    return function;
  return function == Function::Add ? Function::Max : Function::Min;
}

Tensor total(Function function, const Call &call, const Over &over, size_t dtypePosition) {
  Tensor x = castTo(call[0], totalType(call, dtypePosition));
  return over.finish(widened(
      x, [&](Tensor wide) { return reduce(suited(function, x.dtype()), wide, over.axes); }));
}

Tensor average(const Call &call, const Over &over, size_t dtypePosition) {
  Tensor x = convert(call[0], call.dtype(dtypePosition, call[0].dtype()));
  check(isFloat(x.dtype()), "a mean needs floats");
  return over.finish(mean(x, over.axes));
}

Tensor extreme(Function function, const Call &call, const Over &over) {
  over.requireElements();
  return over.finish(reduce(function, call[0], over.axes));
}

Tensor positionOfExtreme(Function function, const Call &call) {
  Tensor x = call[0];
  Over over(call, 1, 2);
  if (call.has(1) && x.rank() > 0)
    return over.finish(argExtreme(function, x, call.axis(1), /*takeLast=*/false));
  return over.finish(reshape(argExtreme(function, flatten(x), 0, false), Dims(x.rank(), 1)));
}

Tensor anyOrAll(Function function, const Call &call) {
  Over over(call, 1, 2);
  // Here an empty list does mean no axes.
  if (call.value(1).isList() && call.dims(1).empty())
    over.axes.clear();
  Tensor truth = over.finish(reduce(function, convert(call[0], DType::Bool), over.axes));
  return call[0].dtype() == DType::U8 ? convert(truth, DType::U8) : truth;
}

/// The variance or its root, and then the mean if that is asked for.
Values spread(const Call &call, const Over &over, Tensor correction, bool isRoot, bool givesMean) {
  DType dtype = call[0].dtype();
  check(isFloat(dtype), "a variance needs floats");
  Tensor x = widen(call[0]);
  Tensor centre = mean(x, over.axes);
  Tensor freedom = maximum(fromDim(over.count, x.dtype()) - convert(correction, x.dtype()), 0);
  Tensor variance = sum(square(x - centre), over.axes) / freedom;
  Values results = over.finish(convert(isRoot ? sqrt(variance) : variance, dtype));
  if (givesMean)
    results.push_back(over.finish(convert(centre, dtype)));
  return results;
}

Tensor vectorNorm(const Call &call, const Over &over, size_t dtypePosition) {
  double order = call.real(1, 2);
  Tensor given = convert(call[0], call.dtype(dtypePosition, call[0].dtype()));
  check(isFloat(given.dtype()), "a norm needs floats");
  return over.finish(widened(given, [&](Tensor x) { return norm(x, over.axes, order); }));
}

/// The norm of that `order` of a matrix's singular values.
Tensor spectralNorm(const Call &call, const Over &over, double order) {
  check(over.axes.size() == 2, "it needs the two axes of a matrix");
  Tensor x = convert(call[0], call.dtype(4, call[0].dtype()));
  check(isFloat(x.dtype()), "a norm needs floats");
  Axes axes = axisRange(0, x.rank());
  llvm::erase_if(axes, [&](int64_t axis) { return llvm::is_contained(over.axes, axis); });
  axes.append(over.axes);
  Tensor values = singularValues(transpose(convert(x, DType::F64), axes));
  // The largest singular value of an empty matrix counts as 0.
  Tensor result = convert(squeeze(maximum(norm(values, -1, order), 0), -1), x.dtype());
  return over.keeps ? unsqueeze(result, over.axes) : result;
}

/// For the arguments `x, order, axes, keeps, dtype`. Two axes are those of a matrix.
Tensor vectorOrMatrixNorm(const Call &call) {
  Over over(call, 2, 3);
  Call plain = call;
  if (call.value(1).kind() == Value::Kind::Text) {
    if (call.text(1) == "nuc")
      return spectralNorm(call, over, 1);
    check(call.text(1) == "fro", "there is no norm '{0}'", call.text(1));
    plain.arguments[1] = Value();
  }
  if (!plain.has(1) || over.axes.size() != 2)
    return vectorNorm(plain, over, 4);
  double order = call.real(1);
  if (std::abs(order) == 2)
    return spectralNorm(call, over, std::copysign(infinity, order));
  check(std::abs(order) == 1 || std::isinf(order), "a matrix has no norm {0}", order);
  int64_t summed = std::isinf(order) ? 1 : 0;
  Tensor sums = norm(convert(call[0], call.dtype(4, call[0].dtype())), over.axes[summed], 1);
  return over.finish(norm(sums, over.axes[1 - summed], std::copysign(infinity, order)));
}

Tensor running(Function function, const Call &call) {
  Tensor x = castTo(call[0], totalType(call, 2));
  int64_t axis = call.axis(1);
  return x.rank() == 0 ? x : cumulative(suited(function, x.dtype()), x, axis);
}

void addSpreads(Rules &rules, StringRef name, bool isRoot, bool givesMean) {
  rules.add(name, [=](const Call &call) {
    return spread(call, {call, absent, absent}, call.scalar(1, DType::F64, 1), isRoot, givesMean);
  });
  rules.add(format("{0}.dim {0}.correction", name), [=](const Call &call) {
    return spread(call, {call, 1, 3}, call.scalar(2, DType::F64, 1), isRoot, givesMean);
  });
}

void addExtremes(Rules &rules, Function function) {
  StringRef name = infoOf(function).name;
  rules.add(format("{0} a{0}", name),
            [=](const Call &call) { return extreme(function, call, {call, 1, 2}); });
  rules.add(format("{0}.dim", name), [=](const Call &call) -> Values {
    return {extreme(function, call, {call, 1, 2}), positionOfExtreme(function, call)};
  });
  rules.add(format("arg{0}", name),
            [=](const Call &call) { return positionOfExtreme(function, call); });
}

} // namespace

void addReductionRules(Rules &rules) {
  using enum Function;
  rules.add("sum", [](const Call &call) { return total(Add, call, {call, absent, absent}, 1); });
  rules.add("sum.dim_IntList", [](const Call &call) { return total(Add, call, {call, 1, 2}, 3); });
  rules.add("prims.sum", [](const Call &call) { return total(Add, call, {call, 1, absent}, 2); });
  rules.add("prims.prod", [](const Call &call) { return total(Mul, call, {call, 1, absent}, 2); });
  rules.add("prod", [](const Call &call) { return total(Mul, call, {call, absent, absent}, 1); });
  rules.add("prod.dim_int", [](const Call &call) { return total(Mul, call, {call, 1, 2}, 3); });
  rules.add("mean", [](const Call &call) { return average(call, {call, absent, absent}, 1); });
  rules.add("mean.dim", [](const Call &call) { return average(call, {call, 1, 2}, 3); });
  addExtremes(rules, Min);
  addExtremes(rules, Max);
  rules.add("aminmax", [](const Call &call) -> Values {
    return {extreme(Min, call, {call, 1, 2}), extreme(Max, call, {call, 1, 2})};
  });
  rules.add("count_nonzero count_nonzero.dim_IntList", [](const Call &call) {
    Over over(call, 1, absent);
    return over.finish(sum(convert(convert(call[0], DType::Bool), DType::I64), over.axes));
  });
  rules.add("any any.dim any.dims _is_any_true",
            [](const Call &call) { return anyOrAll(Max, call); });
  rules.add("all all.dim all.dims _is_all_true",
            [](const Call &call) { return anyOrAll(Min, call); });

  addSpreads(rules, "var", false, false);
  addSpreads(rules, "std", true, false);
  addSpreads(rules, "var_mean", false, true);
  addSpreads(rules, "std_mean", true, true);
  rules.add("prims.var", [](const Call &call) {
    return spread(call, {call, 1, absent}, call.scalar(2, DType::F64, 1), false, false);
  });
  rules.add("linalg_vector_norm norm.Scalar norm.ScalarOpt_dim norm.ScalarOpt_dim_dtype",
            [](const Call &call) { return vectorNorm(call, {call, 2, 3}, 4); });
  rules.add("linalg_norm linalg_norm.ord_str linalg_matrix_norm linalg_matrix_norm.str_ord",
            vectorOrMatrixNorm);
  rules.add("logcumsumexp", Strides::Contiguous, [](const Call &call) {
    return call[0].rank() == 0 ? call[0] : cumulative(logAddExp, call[0], call.axis(1));
  });
  rules.add("logsumexp", [](const Call &call) {
    Over over(call, 1, 2);
    return over.finish(logSumExp(convert(call[0], floatTypeOf(call[0].dtype())), over.axes));
  });

  rules.add("cumsum", Strides::Contiguous, [](const Call &call) { return running(Add, call); });
  rules.add("cumprod", Strides::Contiguous, [](const Call &call) { return running(Mul, call); });
}

} // namespace tenon::aten
