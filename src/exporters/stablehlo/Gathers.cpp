/// Gathers, and reshapes. IREE 3.14 has neither `dynamic_gather` nor `dynamic_reshape`. So by
/// default the dynamic axes that a gather passes through are its batch, and a dynamic reshape is a
/// gather.

#include "dim/Joined.h"
#include "exporters/stablehlo/TensorCode.h"
#include "exporters/whole/Rewriting.h"

namespace tenon::stablehlo {

Value TensorCode::addressesIn(ArrayRef<Dim> shape) {
  Value addresses = iota(shape, 0);
  for (int64_t axis : llvm::seq<int64_t>(1, std::ssize(shape)))
    addresses =
        code.pointwise("add", {code.pointwise("multiply", {addresses, filled(shape[axis], shape)}),
                               iota(shape, axis)});
  return addresses;
}

Value TensorCode::indicesOf(Value addresses, ArrayRef<Dim> shape, ArrayRef<Dim> sizes) {
  Values digits(sizes.size());
  for (size_t axis = sizes.size() - 1; axis > 0; --axis) {
    Value size = filled(sizes[axis], shape);
    digits[axis] = code.pointwise("remainder", {addresses, size});
    addresses = code.pointwise("divide", {addresses, size});
  }
  digits[0] = addresses;
  for (Value &digit : digits)
    digit = broadcast(digit, firstAxes(shape.size()), joined(shape, Dim(1)));
  return code.hlo("concatenate", digits, tensorType(joined(shape, Dim(sizes.size())), code.word()),
                  code.number("dimension", std::ssize(shape)));
}

Value TensorCode::gather(Value tensor, ArrayRef<Dim> from, size_t first, size_t count,
                         Value addresses, ArrayRef<Dim> shape) {
  // The axes of the operand and of the result, by the part that they play.
  Axes picked, batch, offsets;
  // The shape of the indices, and which of its axes are the batch and which those of `addresses`.
  Dims wanted, window;
  Axes indexBatch, own;
  for (auto [axis, size] : llvm::enumerate(from)) {
    if (axis == first)
      for (Dim dim : shape) {
        own.push_back(std::ssize(wanted));
        wanted.push_back(dim);
      }
    if (axis >= first && axis < first + count) {
      picked.push_back(static_cast<int64_t>(axis));
      window.push_back(usesDynamicOps ? facts.simplify(min(size, 1)) : 1);
    } else if (size.constant() || usesDynamicOps) {
      offsets.push_back(static_cast<int64_t>(axis < first ? axis : axis - count + shape.size()));
      window.push_back(size);
    } else {
      batch.push_back(static_cast<int64_t>(axis));
      indexBatch.push_back(std::ssize(wanted));
      wanted.push_back(size);
      window.push_back(1);
    }
  }
  size_t vectorAxis = wanted.size();
  if (count > 1) {
    addresses = indicesOf(addresses, shape, from.slice(first, count));
    own.push_back(std::ssize(wanted));
    wanted.push_back(count);
  }

  std::string text = tenon::format("gather<offset_dims = {0}, collapsed_slice_dims = {1}, ",
                                   bracketed(offsets), bracketed(picked));
  if (!batch.empty())
    text += tenon::format("operand_batching_dims = {0}, start_indices_batching_dims = {1}, ",
                          bracketed(batch), bracketed(indexBatch));
  text += tenon::format("start_index_map = {0}, index_vector_dim = {1}>", bracketed(picked),
                        vectorAxis);
  mlir::NamedAttribute numbers("dimension_numbers", code.attribute(text));
  Value indices = broadcast(addresses, own, wanted);
  Type type = tensorType(joined(from.take_front(first), shape, from.drop_front(first + count)),
                         elementOf(tensor));
  if (!isStatic(window))
    return code.hlo("dynamic_gather", {tensor, indices, dims.vector(window)}, type, numbers);
  return code.hlo(
      "gather", {tensor, indices}, type,
      {numbers, code.list("slice_sizes", llvm::map_to_vector(window, std::mem_fn(&Dim::offset)))});
}

Value TensorCode::reshape(Value tensor, ArrayRef<Dim> from, ArrayRef<Dim> to) {
  if (from == to)
    return tensor;
  Type type = tensorType(to, elementOf(tensor));
  if (isStatic(to))
    return code.hlo("reshape", tensor, type);
  if (usesDynamicOps)
    return code.hlo("dynamic_reshape", {tensor, dims.vector(to)}, type);
  // Dims that are 1 only by a check at run time.
  if (from.empty())
    return broadcast(tensor, {}, to);

  std::pair<size_t, size_t> start;
  for (auto cut : commonCuts(from, to, facts)) {
    ArrayRef<Dim> given = from.slice(start.first, cut.first - start.first);
    ArrayRef<Dim> wanted = to.slice(start.second, cut.second - start.second);
    if (given.size() > 1 || wanted.size() > 1)
      tensor =
          gather(cast(tensor, joined(to.take_front(start.second), from.drop_front(start.first))),
                 joined(to.take_front(start.second), from.drop_front(start.first)), start.second,
                 given.size(), addressesIn(wanted), wanted);
    start = cut;
  }
  return cast(tensor, to);
}

} // namespace tenon::stablehlo
