/// Tensors that are made from numbers and shapes. What PyTorch leaves uninitialised is zero.

#include "frontend/aten/Promotion.h"
#include "frontend/aten/Rules.h"
#include "frontend/aten/memory/Views.h"
#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/LinearAlgebra.h"
#include "frontend/ops/Search.h"
#include "frontend/ops/Shapes.h"

namespace tenon::aten {
namespace {

/// The value to fill with: a fixed one, or else the argument at `position`.
Tensor fillValue(const Call &call, std::optional<double> fixed, size_t position, DType dtype) {
  return fixed ? scalar(*fixed, dtype) : call.scalar(position, dtype);
}

/// Adds `name`, `name_like` and `new_name`.
void addFilled(Rules &rules, StringRef name, StringRef overload, std::optional<double> fixed) {
  size_t next = fixed ? 1 : 2;
  rules.add((name + overload).str(), Strides::Given, [=](const Call &call) {
    DType dtype = call.dtype(next, fixed ? defaultFloat() : resultType(call.value(1)));
    Tensor filled = broadcastTo(fillValue(call, fixed, 1, dtype), call.dims(0));
    return Alias(filled, orderOfFormat(call.integer(next + 4, 0), Value(filled).alias()));
  });
  rules.add(format("{0}_like", name), Strides::Given, [=](const Call &call) {
    const Alias &x = call.alias(0);
    return Alias(broadcastTo(fillValue(call, fixed, 1, call.dtype(next, x.dtype())), x.shape()),
                 orderOfFormat(call.integer(next + 4, 1), x));
  });
  rules.add(format("new_{0}", name), Strides::Contiguous, [=](const Call &call) {
    DType dtype = call.dtype(next + 1, call.alias(0).dtype());
    return broadcastTo(fillValue(call, fixed, 2, dtype), call.dims(1));
  });
}

Alias emptyStrided(ArrayRef<Dim> shape, ArrayRef<Dim> strides, DType dtype) {
  Dim count = 1;
  for (auto [size, stride] : llvm::zip(shape, strides))
    count = count + max(size - 1, 0) * stride;
  Axes order = axisRange(0, std::ssize(shape));
  if (shape.size() == strides.size() &&
      Layout{Dims(strides), 0, std::nullopt}.isDense(shape, order) == Dim(1))
    return {full(shape, 0, dtype), order};
  return strided(Value(full(simplify(count), 0, dtype)).alias(), shape, strides, 0);
}

Tensor range(const Value &start, const Value &end, const Value &step, const Call &call,
             size_t dtypePosition) {
  bool isWhole = !isFloat(resultType({start, end, step}));
  DType dtype = call.dtype(dtypePosition, isWhole ? DType::I64 : defaultFloat());
  if (isWhole) {
    require(ne(step.dim(), 0), "a range cannot have a step of 0");
    Dim distance = end.dim() - start.dim();
    require(ge(select(step.dim(), distance, -distance), 0), "steps of {} do not lead from {} to {}",
            step.dim(), start.dim(), end.dim());
    Tensor values = iota(ceilDiv(distance, step.dim()));
    values = step.dim() == Dim(1) ? values : values * fromDim(step.dim());
    return convert(start.dim() == Dim(0) ? values : values + fromDim(start.dim()), dtype);
  }
  auto real = [](const Value &x) { return convert(reshape(x.tensor(), {}), DType::F64); };
  Dim count = bindSize(convert(ceil((real(end) - real(start)) / real(step)), DType::I64));
  // Integers start from a whole number, and take whole steps.
  auto kept = [&](const Value &x) {
    return convert(real(x), isFloat(dtype) ? DType::F64 : DType::I64);
  };
  return convert(kept(start) + convert(iota(count), kept(step).dtype()) * kept(step), dtype);
}

Tensor evenlySpaced(const Call &call) {
  DType dtype = call.dtype(3, defaultFloat());
  DType ends = isFloat(dtype) ? DType::F64 : dtype;
  Tensor start = convert(call.scalar(0, ends), DType::F64);
  Tensor end = convert(call.scalar(1, ends), DType::F64);
  Dim count = call.dim(2);
  Tensor positions = convert(iota(count), DType::F64);
  Tensor last = fromDim(max(count - 1, 1), DType::F64);
  Tensor step = where(holds(eq(count, 1)), 0, (end - start) / last);
  // Each half counts from its own end, so that both ends are exact.
  return convert(
      where(positions * 2 <= last, start + positions * step, end - (last - positions) * step),
      dtype);
}

/// The rows and the columns of a triangle's elements.
Tensor triangleIndices(const Call &call, StringRef triangle) {
  Tensor ones = full({call.dim(0), call.dim(1)}, 1, DType::Bool);
  return convert(nonZero(apply(triangle, {ones, call.value(2)}).tensor()),
                 call.dtype(3, DType::I64));
}

Tensor fromNested(const Value &data, DType dtype) {
  if (!data.isList())
    return convert(data.tensor(), dtype);
  if (data.list().items.empty())
    return full(Dim(0), 0, dtype);
  return stack(llvm::map_to_vector(data.list().items,
                                   [&](const Value &item) { return fromNested(item, dtype); }),
               0);
}

Tensor fromData(const Call &call) {
  Value first = call.value(0);
  while (first.isList() && !first.list().items.empty())
    first = Value(first.list().items.front());
  return fromNested(call.value(0),
                    call.dtype(1, first.isList() ? defaultFloat() : resultType(first)));
}

} // namespace

void addCreationRules(Rules &rules) {
  addFilled(rules, "zeros", "", 0);
  addFilled(rules, "ones", "", 1);
  addFilled(rules, "empty", ".memory_format", 0);
  addFilled(rules, "full", "", std::nullopt);
  Rules::Build fromStrides = [](const Call &call) {
    return emptyStrided(call.dims(0), call.dims(1), call.dtype(2, defaultFloat()));
  };
  rules.add("empty_strided", {fromStrides, Strides::Given, true});
  Rules::Build likeFirst = [](const Call &call) {
    return emptyStrided(call.dims(1), call.dims(2), call.dtype(3, call.alias(0).dtype()));
  };
  rules.add("new_empty_strided", {likeFirst, Strides::Given, true});
  rules.add("empty_permuted", Strides::Given, [](const Call &call) {
    Tensor zeros = full(call.dims(0), 0, call.dtype(2, defaultFloat()));
    Axes order = normalizeAxes(call.integers(1), zeros.rank());
    check(std::ssize(order) == zeros.rank(), "its layout must name each axis");
    return Alias(zeros, order);
  });

  auto add = [&](StringRef ops, Rules::Build build) {
    rules.add(ops, Strides::Contiguous, std::move(build));
  };
  add("scalar_tensor",
      [](const Call &call) { return call.scalar(0, call.dtype(1, defaultFloat())); });
  add("tensor tensor.int tensor.float tensor.bool", fromData);
  add("arange", [](const Call &call) {
    return range(Value::ofInteger(0), call.value(0), Value::ofInteger(1), call, 1);
  });
  add("arange.start", [](const Call &call) {
    return range(call.value(0), call.value(1), Value::ofInteger(1), call, 2);
  });
  add("arange.start_step",
      [](const Call &call) { return range(call.value(0), call.value(1), call.value(2), call, 3); });
  add("prims.iota", [](const Call &call) {
    return convert(iota(call.dim(0)) * fromDim(call.dim(2)) + fromDim(call.dim(1)), call.dtype(3));
  });
  add("tril_indices", [](const Call &call) { return triangleIndices(call, "aten.tril"); });
  add("triu_indices", [](const Call &call) { return triangleIndices(call, "aten.triu"); });
  add("linspace linspace.Tensor_Tensor linspace.Tensor_Scalar linspace.Scalar_Tensor",
      evenlySpaced);
  add("eye", [](const Call &call) {
    return identityMatrix(call.dim(0), call.dim(0), call.dtype(1, defaultFloat()));
  });
  add("eye.m", [](const Call &call) {
    return identityMatrix(call.dim(0), call.dim(1), call.dtype(2, defaultFloat()));
  });
}

} // namespace tenon::aten
