#include "frontend/ops/Search.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon {
namespace {

/// Integers in the order of the elements. Both zeros get one key, and so do all NaNs.
Tensor keysOf(Tensor x) {
  if (x.dtype() == DType::U64)
    return bitcast(x, DType::I64) ^ exactInteger(INT64_MIN);
  // These keys fit in 32 bits, for an export that demotes `i64`.
  if (x.dtype() == DType::U32)
    return keysOf(bitcast(x, DType::I32) ^ exactInteger(INT32_MIN, DType::I32));
  if (!isFloat(x.dtype()))
    return convert(x, DType::I64);
  bool isWide = x.dtype() == DType::F64;
  Tensor real = isWide ? x : convert(x, DType::F32);
  Tensor magnitude = convert(bitcast(abs(real), isWide ? DType::I64 : DType::I32), DType::I64);
  return where(isNaN(real), exactInteger(INT64_MAX), where(real < 0, -magnitude, magnitude));
}

/// The order that sorts the rows of the matrix `keys`: a stable sort for each column, last first.
Tensor sortRows(Tensor keys) {
  Dim rows = keys.dim(0);
  Dim columns = keys.dim(1);
  if (columns == Dim(1))
    return argsort(squeeze(keys, 1), rows);
  return whileLoop({holds(gt(columns, 0)), fromDim(columns), iota(rows)},
                   [&](ArrayRef<Tensor> state) -> Tensors {
                     Tensor column = state[1] - 1;
                     Tensor sortedSoFar = gather(gather(keys, column, 1), state[2], 0);
                     return {column > 0, column, gather(state[2], argsort(sortedSoFar, rows), 0)};
                   })[2];
}

Tensor invert(Tensor permutation) {
  Tensor positions = iota(permutation.dim(0));
  return scatterElements(positions, permutation, positions, 0, Combine::Replace);
}

} // namespace

Tensor sortedPositions(Tensor x, int64_t axis, Dim count, bool largestFirst) {
  Tensor keys = keysOf(moveAxis(x, axis, -1));
  return moveAxis(argsort(largestFirst ? ~keys : keys, count), -1, axis);
}

Tensor positionsOf(Tensor mask) {
  Tensor flags = convert(flatten(mask), DType::I64);
  Dim count = bindSize(sumAll(flags));
  require(le(count, flags.dim(0)), "more elements are selected than there are");
  Tensor ranks = cumulative(Function::Add, flags, 0);
  // Slot 0 takes the writes of the elements that are not selected.
  Tensor slots = update(full({count + 1}, 0, DType::I64), flags.shape(), {},
                        [&](Tensor, Index index) -> Write {
                          return {{bind(ranks.at(index) * flags.at(index))}, fromDim(index[0])};
                        });
  return slice(slots, 0, 1, count);
}

Tensor nonZero(Tensor x) {
  Tensor positions = positionsOf(convert(x, DType::Bool));
  if (x.rank() == 0)
    return full({0, positions.dim(0)}, 0, DType::I64);
  Tensors rows(x.rank());
  for (int64_t axis = x.rank() - 1; axis > 0; --axis) {
    Tensor size = fromDim(max(x.dim(axis), 1));
    rows[axis] = map(Function::Rem, {positions, size});
    positions = positions / size;
  }
  rows[0] = positions;
  return stack(rows, 0);
}

Unique runsOf(Tensor x, int64_t axis) {
  Dim total = x.dim(axis);
  Tensor rows = mergeAxes(moveAxis(x, axis, 0), 1, x.rank());
  Tensor differs = ~equal(rows, padAxis(rows, 0, 1, -1));
  Tensor isFirst = squeeze(reduce(Function::Max, differs, 1), 1) | equal(iota(total), 0);
  Tensor starts = positionsOf(isFirst);
  Tensor ends = slice(concat({starts, fromDims({total})}, 0), 0, 1, starts.dim(0));
  return {gather(x, starts, axis), starts,
          cumulative(Function::Add, convert(isFirst, DType::I64), 0) - 1, ends - starts};
}

Unique unique(Tensor x, int64_t axis, bool sorted, bool nansDiffer) {
  Tensor rows = mergeAxes(moveAxis(x, axis, 0), 1, x.rank());
  Tensor keys = keysOf(rows);
  Tensor order = sortRows(keys);
  Unique found = runsOf(gather(nansDiffer ? rows : keys, order, 0), 0);
  Dim count = found.counts.dim(0);
  Unique result{{},
                gather(order, found.firstPositions, 0),
                gather(found.inverse, invert(order), 0),
                found.counts};
  if (!sorted) {
    Tensor byPosition = argsort(result.firstPositions, count);
    result.firstPositions = gather(result.firstPositions, byPosition, 0);
    result.counts = gather(result.counts, byPosition, 0);
    result.inverse = gather(invert(byPosition), result.inverse, 0);
  }
  result.values = gather(x, result.firstPositions, axis);
  return result;
}

} // namespace tenon
