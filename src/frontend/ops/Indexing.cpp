#include "frontend/ops/Indexing.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Shapes.h"

namespace tenon {
namespace {

Tensor asIndices(Tensor indices) {
  check(isInteger(indices.dtype()), "indices must be integers, not {0}", indices.dtype());
  return convert(indices, DType::I64);
}

void requireElementIndices(Tensor x, Tensor indices, int64_t axis) {
  check(indices.rank() == x.rank(), "the indices must have the rank of the data");
  for (int64_t other : llvm::seq(x.rank()))
    if (other != axis)
      require(le(indices.dim(other), x.dim(other)), "indices of {} reach beyond data of {}",
              indices.shape(), x.shape());
}

/// The length of the tuples on the last axis of `indices`.
int64_t tupleLength(Tensor indices, int64_t most) {
  checkLeastRank(indices, 1, "the indices");
  std::optional<int64_t> length = indices.dim(-1).constant();
  check(length.has_value(), "the last dim of the indices decides the rank, so it must be constant");
  check(*length <= most, "an index has {0} entries, for {1} axes", *length, most);
  return *length;
}

Dims tupleAt(Tensor indices, Index position, ArrayRef<Dim> sizes) {
  Dims tuple;
  for (auto [entry, size] : llvm::enumerate(sizes))
    tuple.push_back(checkedIndex(indices.at(joined(position, Dim(entry))), size));
  return tuple;
}

Tensor combined(Tensor old, Tensor value, Combine combine) {
  bool isBool = old.dtype() == DType::Bool;
  if (combine == Combine::Add && !isBool)
    return old + value;
  if (combine == Combine::Multiply && !isBool)
    return old * value;
  return combine == Combine::Min || combine == Combine::Multiply ? minimum(old, value)
                                                                 : maximum(old, value);
}

/// Sends each element of `updates` to `destination(index)`.
Tensor scatter(Tensor x, Tensor updates, ArrayRef<int64_t> independent, Combine combine,
               function_ref<Dims(Index)> destination) {
  check(x.dtype() == updates.dtype(), "the updates must have the dtype of the data");
  if (combine == Combine::Mean) {
    DType wide = isFloat(x.dtype()) ? DType::F64 : isSigned(x.dtype()) ? DType::I64 : DType::U64;
    auto add = [&](Tensor start, Tensor terms) {
      return scatter(start, terms, independent, Combine::Add, destination);
    };
    Tensor totals = add(convert(x, wide), convert(updates, wide));
    Tensor counts = add(full(x.shape(), 1, wide), full(updates.shape(), 1, wide));
    if (!isFloat(wide))
      totals = totals - floorMod(totals, counts);
    return convert(totals / counts, x.dtype());
  }
  if (isHalf(x.dtype()) && (combine == Combine::Add || combine == Combine::Multiply))
    return widened(x, [&](Tensor wide) {
      return scatter(wide, widen(updates), independent, combine, destination);
    });
  return update(x, updates.shape(), independent, [&](Tensor current, Index index) -> Write {
    Dims target = destination(index);
    Tensor value = updates.at(index);
    return {target,
            combine == Combine::Replace ? value : combined(current.at(target), value, combine)};
  });
}

} // namespace

Tensor notNegative(Tensor indices, StringRef subject) {
  return generate(indices.shape(), [&](Index index) {
    Tensor entry = indices.at(index);
    Dim value = bind(entry);
    require(ge(value, 0), "the {} {} is negative", subject, value);
    return entry;
  });
}

Tensor loadOr(Tensor x, Index index, Tensor otherwise) {
  SmallVector<Condition> inside;
  for (auto [entry, size] : llvm::zip(index, x.shape()))
    for (Condition bound : {ge(entry, 0), lt(entry, size)})
      if (!proves(bound))
        inside.push_back(bound);
  return ifElse(
      holds(inside), [&] { return Tensors{x.at(index)}; }, [&] { return Tensors{otherwise}; })[0];
}

Tensor gatherElements(Tensor x, Tensor indices, int64_t axis) {
  axis = x.axis(axis);
  indices = asIndices(indices);
  requireElementIndices(x, indices, axis);
  if (x.rank() == 1)
    return gather(x, indices, 0);
  return generate(indices.shape(), [&](Index index) {
    return x.at(replaced(index, axis, checkedIndex(indices.at(index), x.dim(axis))));
  });
}

Tensor gatherSlices(Tensor x, Tensor indices, int64_t batchRank) {
  indices = asIndices(indices);
  check(batchRank >= 0 && batchRank < std::min(x.rank(), indices.rank()),
        "the data and the indices cannot have {0} batch axes", batchRank);
  int64_t length = tupleLength(indices, x.rank() - batchRank);
  for (int64_t axis : llvm::seq(batchRank))
    require(eq(x.dim(axis), indices.dim(axis)), "the batch axes of {} and {} differ", x.shape(),
            indices.shape());
  Dims shape = x.shape();
  Dims outer = without(indices.shape(), indices.rank() - 1);
  if (batchRank == 0 && length == 1)
    return gather(x, reshape(indices, outer), 0);
  return generate(joined(outer, ArrayRef(shape).drop_front(batchRank + length)), [&](Index index) {
    Dims tuple =
        tupleAt(indices, index.take_front(outer.size()), ArrayRef(shape).slice(batchRank, length));
    return x.at(joined(index.take_front(batchRank), tuple, index.drop_front(outer.size())));
  });
}

Tensor scatterElements(Tensor x, Tensor indices, Tensor updates, int64_t axis, Combine combine) {
  axis = x.axis(axis);
  indices = asIndices(indices);
  requireElementIndices(x, indices, axis);
  check(updates.rank() == indices.rank(), "the updates must have the rank of the indices");
  Axes others = axisRange(0, x.rank());
  llvm::erase(others, axis);
  return scatter(x, withShape(updates, indices.shape()), others, combine, [&](Index index) {
    return replaced(index, axis, checkedIndex(indices.at(index), x.dim(axis)));
  });
}

Tensor scatterSlices(Tensor x, Tensor indices, Tensor updates, Combine combine) {
  indices = asIndices(indices);
  int64_t length = tupleLength(indices, x.rank());
  int64_t outerRank = indices.rank() - 1;
  Dims shape = x.shape();
  Dims expected = joined(without(indices.shape(), outerRank), ArrayRef(shape).drop_front(length));
  if (updates.rank() != std::ssize(expected))
    fail("the updates must have the shape {0}", bracketed(expected));
  return scatter(x, withShape(updates, expected), axisRange(outerRank, updates.rank()), combine,
                 [&](Index index) {
                   return joined(tupleAt(indices, index.take_front(outerRank),
                                         ArrayRef(shape).take_front(length)),
                                 index.drop_front(outerRank));
                 });
}

Tensor reversePrefixes(Tensor x, Tensor lengths, int64_t batchAxis, int64_t timeAxis) {
  lengths = withShape(asIndices(lengths), x.dim(batchAxis));
  return generate(x.shape(), [&](Index index) {
    Dim length = bind(lengths.at(index[batchAxis]));
    for (Condition inside : {ge(length, 0), le(length, x.dim(timeAxis))})
      require(inside, "a length of {} does not fit an axis of {}", length, x.dim(timeAxis));
    Dim mirrored = length - 1 - index[timeAxis];
    return x.at(replaced(index, timeAxis, select(mirrored, mirrored, index[timeAxis])));
  });
}

Tensor withSlice(Tensor x, Dim position, Tensor part) {
  part = withShape(part, without(x.shape(), 0));
  return update(x, part.shape(), axisRange(0, part.rank()), [&](Tensor, Index index) -> Write {
    return {joined(position, index), part.at(index)};
  });
}

} // namespace tenon
