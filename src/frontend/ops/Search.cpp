#include "frontend/ops/Search.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Indexing.h"
#include "frontend/ops/Reductions.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon {
namespace {

/// The lengths of the blocks that a top-k first chooses among. A long block leaves fewer keys to
/// choose by, and a short one fewer elements after the choice.
constexpr int64_t shortBlock = 16, usualBlock = 32, longBlock = 128;
/// In a shorter row, the steps of choosing blocks take longer than they save.
constexpr int64_t shortestBlockedRow = 512;

/// Integers of 32 or 64 bits in the order of the elements. Both zeros get one key, and so do all
/// NaNs.
Tensor narrowKeysOf(Tensor x) {
  bool isWide = bytesOf(x.dtype()) == sizeof(int64_t);
  DType dtype = isWide ? DType::I64 : DType::I32;
  if (x.dtype() == DType::U64 || x.dtype() == DType::U32)
    return bitcast(x, dtype) ^ exactInteger(isWide ? INT64_MIN : INT32_MIN, dtype);
  if (!isFloat(x.dtype()))
    return convert(x, dtype);
  Tensor real = isWide ? x : convert(x, DType::F32);
  Tensor magnitude = bitcast(abs(real), dtype);
  return where(isNaN(real), exactInteger(isWide ? INT64_MAX : INT32_MAX, dtype),
               where(real < 0, -magnitude, magnitude));
}

Tensor keysOf(Tensor x) { return convert(narrowKeysOf(x), DType::I64); }

/// The positions along the last axis of the `count` smallest keys. They lie in the `count` blocks
/// whose smallest keys come first, or after the last whole block. So one vectorised reduction reads
/// the row, and only those few elements are sorted.
Tensor selectByBlocks(Tensor x, Dim count, int64_t block, function_ref<Tensor(Tensor)> keys) {
  int64_t axis = x.rank() - 1;
  Dim whole = floorDiv(x.dim(axis), block);
  Tensor blocks = splitAxis(slice(x, axis, 0, whole * block), axis, {whole, block});
  Tensor leaders = squeeze(reduce(Function::Min, keys(blocks), -1), -1);
  Tensor chosen = argsort(convert(leaders, DType::I64), count);
  // In the order of the row, so that ties keep theirs.
  chosen = gatherElements(chosen, argsort(chosen, count), axis);

  Tensor candidates =
      concat({mergeAxes(gatherSlices(blocks, unsqueeze(chosen, -1), axis), axis, axis + 2),
              slice(x, axis, whole * block, mod(x.dim(axis), block))},
             axis);
  Tensor best = argsort(convert(keys(candidates), DType::I64), count);
  Tensor sources =
      concat({chosen, broadcastTo(fromDim(whole), replaced(x.shape(), axis, 1))}, axis);
  return gatherElements(sources, best / block, axis) * block + (best & (block - 1));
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
  x = moveAxis(x, axis, -1);
  Dim length = x.dim(-1);
  for (Condition bound : {ge(count, 0), le(count, length)})
    require(bound, "cannot take {} of {} elements", count, length);
  auto keys = [&](Tensor part) { return largestFirst ? ~narrowKeysOf(part) : narrowKeysOf(part); };
  // Blocks pay if they rule out three quarters of the row.
  auto paysFor = [&](int64_t block) {
    return ge(floorDiv(length - shortestBlockedRow, 4 * block), count);
  };
  int64_t block = proves(paysFor(4 * longBlock)) ? longBlock
                  : proves(paysFor(usualBlock))  ? usualBlock
                                                 : shortBlock;
  Tensors positions = ifElse(
      holds(paysFor(block)), [&] { return Tensors{selectByBlocks(x, count, block, keys)}; },
      [&] { return Tensors{argsort(convert(keys(x), DType::I64), count)}; });
  return moveAxis(withShape(positions[0], replaced(x.shape(), x.rank() - 1, count)), -1, axis);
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
