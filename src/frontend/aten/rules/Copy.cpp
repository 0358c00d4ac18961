/// Copies, conversions and writes.

#include "frontend/aten/Promotion.h"
#include "frontend/aten/Rules.h"
#include "frontend/aten/memory/Views.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

std::optional<int64_t> formatAt(const Call &call, size_t position) {
  return call.has(position) ? std::optional(call.integer(position)) : std::nullopt;
}

Alias copied(const Call &call, DType dtype, std::optional<int64_t> format) {
  return {castTo(call[0], dtype), orderOfFormat(format, call.alias(0))};
}

/// `Tensor.to`, whose last two arguments are `copy` and the memory format.
Alias converted(const Call &call, DType dtype, size_t copyPosition) {
  constexpr int64_t preserveFormat = 1;
  const Alias &x = call.alias(0);
  std::optional<int64_t> format = formatAt(call, copyPosition + 1);
  if (dtype != x.dtype() || call.flag(copyPosition))
    return copied(call, dtype, format);
  if (format.value_or(preserveFormat) == preserveFormat)
    return x;
  // Without a copy, the axes need only be in the format's order.
  std::optional<Axes> order = orderOfFormat(format, x);
  std::optional<Axes> present = x.layout ? x.layout->order(x.shape()) : std::nullopt;
  if (!llvm::is_sorted(*order))
    return present == order ? x : contiguous(x, *order);
  // And all that is not channels-last passes for contiguous.
  if (x.rank() != 4 && x.rank() != 5)
    return x;
  Axes channelsLast = *order;
  std::rotate(channelsLast.begin() + 1, channelsLast.begin() + 2, channelsLast.end());
  return present && (present == order || present != channelsLast) ? x : contiguous(x, *order);
}

/// `source` in the shape and dtype of `target`. Leading axes of size 1 may be left over.
Tensor filling(const Alias &target, Tensor source) {
  source = squeeze(source, axisRange(0, source.rank() - target.rank()));
  return broadcastTo(castTo(source, target.dtype()), target.shape());
}

/// `X_scatter(x, source, ...)` is a copy of `x` in which `X(x, ...)` is overwritten.
Rule scatterInto(StringRef view, bool needsLayouts = false) {
  auto build = [=](const Call &call) -> Values {
    // Strides are relative to the whole storage, so that is what is copied for them.
    Value copy = needsLayouts ? call.alias(0).detached() : copied(call, call[0].dtype(), {});
    Values arguments = copy;
    Tensor source = call[1];
    llvm::append_range(arguments, llvm::drop_begin(call.arguments, 2));
    Alias part = apply(view, arguments).alias();
    part.write(filling(part, source));
    return copy;
  };
  return {build, Strides::Given, needsLayouts};
}

/// `resize_` keeps the memory if that is large enough. What it adds is uninitialised.
Alias resized(const Call &call) {
  const Alias &x = call.alias(0);
  Dims shape = call.dims(1);
  if (shape == x.shape() && !call.has(2))
    return x;
  Alias whole = x.whole();
  Dim missing = simplify(max(layoutOf(x).offset + product(shape) - product(whole.shape()), 0));
  Alias like = Value(full(shape, 0, x.dtype())).alias();
  Axes order = orderOfFormat(call.integer(2, 0), like).value_or(axisRange(0, like.rank()));
  Dims strides = Layout::dense(shape, order).strides;
  if (missing == Dim(0))
    return strided(x, shape, strides, std::nullopt);
  Tensor memory = strided(whole, product(whole.shape()), Dim(1), 0).read();
  Value grown = padAxis(memory, 0, 0, missing);
  grown.alias().storage->mayShare(x, "resize_ may have moved it");
  return strided(grown.alias(), shape, strides, layoutOf(x).offset);
}

/// The `out=` form of `op`, which has `arity` arguments before that.
Rule writingToLast(StringRef op, size_t arity) {
  auto build = [=](const Call &call) {
    Value result = apply(op, ArrayRef<Value>(call.arguments).take_front(arity));
    apply("aten.resize_", {call.value(arity), Value::ofDims(result.alias().shape())});
    return apply("aten.copy_", {call.value(arity), result});
  };
  return {build, Strides::Given, true};
}

} // namespace

void addCopyRules(Rules &rules) {
  // The bridge says this of an input or a weight that was exported with strides of its own.
  rules.add("::tenon.forget_strides", Strides::Given, [](const Call &call) {
    Alias &x = call.value(0).alias();
    x.layout.reset();
    x.storage->order.reset();
    return Values();
  });
  auto add = [&](StringRef ops, Rules::Build build) {
    rules.add(ops, Strides::Given, std::move(build));
  };
  add("clone", [](const Call &call) { return copied(call, call[0].dtype(), formatAt(call, 1)); });
  add("::copy.to_tensor ::copy.to_vtensor",
      [](const Call &call) { return copied(call, call[0].dtype(), {}); });
  add("_to_copy", [](const Call &call) {
    return copied(call, call.dtype(1, call[0].dtype()), formatAt(call, 6));
  });
  add("contiguous", [](const Call &call) {
    std::optional<Axes> order = orderOfFormat(call.integer(1, 0), call.alias(0));
    return order ? contiguous(call.alias(0), *order) : call.alias(0);
  });
  add("to.dtype", [](const Call &call) { return converted(call, call.dtype(1), 3); });
  add("to.device", [](const Call &call) { return converted(call, call.dtype(2), 4); });
  add("to.other", [](const Call &call) { return converted(call, call.alias(1).dtype(), 3); });
  add("to.dtype_layout",
      [](const Call &call) { return converted(call, call.dtype(1, call[0].dtype()), 6); });
  add("to.prim_Device",
      [](const Call &call) { return converted(call, call.dtype(2, call[0].dtype()), 4); });
  add("type_as", [](const Call &call) { return converted(call, call.alias(1).dtype(), 2); });
  add("prims.convert_element_type",
      [](const Call &call) { return copied(call, call.dtype(1), {}); });
  add("cpu cuda", [](const Call &call) { return call.value(0); });
  rules.add("resize_", inPlace({resized, Strides::View}));
  rules.add("resize",
            {[](const Call &call) { return resized(call).read(); }, Strides::Contiguous, true});
  rules.add("atan2.out", writingToLast("aten.atan2", 2));

  add("copy fill.Tensor fill.Scalar", [](const Call &call) {
    const Alias &x = call.alias(0);
    Tensor source = call.value(1).isNumber() ? call.scalar(1, x.dtype()) : call[1];
    return Alias(filling(x, source), orderOfFormat({}, x));
  });
  add("zero", [](const Call &call) {
    const Alias &x = call.alias(0);
    return Alias(full(x.shape(), 0, x.dtype()), orderOfFormat({}, x));
  });
  Rules::Build overwrite = [](const Call &call) -> Values {
    call.alias(1).write(convert(call[0], call.alias(1).dtype()));
    return {};
  };
  rules.add("::overwrite.tensor.contents", {overwrite, Strides::Given, true});

  rules.add("slice_scatter", scatterInto("aten.slice.Tensor"));
  rules.add("select_scatter", scatterInto("aten.select.int"));
  rules.add("diagonal_scatter", scatterInto("aten.diagonal"));
  rules.add("as_strided_scatter", scatterInto("aten.as_strided", /*needsLayouts=*/true));
}

} // namespace tenon::aten
