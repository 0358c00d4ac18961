/// A running sum, without a loop over tensors: each element adds its own block's elements to the
/// total of the blocks before it, and those totals are a shorter running sum.

#include "exporters/patterns/Scans.h"
#include "exporters/linalg/Lowering.h"

namespace tenon::linalg {
namespace {

/// An element takes half this many steps at each level, on average.
constexpr int64_t blockSize = 32;
/// The last level is quadratic, in a 32,768th of the length.
constexpr int mostLevels = 3;

/// Along `axis`, element `i` of the `count` combines the first `i + extra` of `x`.
Tensor prefixes(Function function, Tensor x, size_t axis, Dim count, int extra, int levels) {
  auto with = [&](Index index, Dim entry) {
    Dims changed(index);
    changed[axis] = simplify(entry);
    return changed;
  };
  auto combine = [&](Tensor start, Index index, Dim first, Dim end) {
    return foldOver(function, simplify(end - first), start,
                    [&](Index k) { return x.at(with(index, first + k[0])); });
  };
  Tensor identity = constant(identityOf(function, x.dtype()));
  Dims shape = with(x.shape(), count);
  if (levels == 0 || proves(le(count, 2 * blockSize)))
    return generateUnchecked(
        shape, [&](Index index) { return combine(identity, index, 0, index[axis] + extra); });

  // The last block is partial, so there is always one. Vulkan cannot bind an empty tensor.
  Dim blocks = floorDiv(x.dim(axis), blockSize) + 1;
  Tensor totals = generateUnchecked(with(shape, blocks), [&](Index index) {
    Dim first = index[axis] * blockSize;
    return combine(identity, index, first, min(first + blockSize, x.dim(axis)));
  });
  Tensor before = prefixes(function, totals, axis, blocks, 0, levels - 1);
  return generateUnchecked(shape, [&](Index index) {
    Dim end = index[axis] + extra;
    Dim block = floorDiv(end, blockSize);
    return combine(before.at(with(index, block)), index, block * blockSize, end);
  });
}

} // namespace

bool Lowering::lowerScan(UpdateOp op) {
  std::optional<Scan> scan = matchScan(op, facts);
  if (!scan)
    return false;
  lowerAs(op, [&] {
    Dim length = shapeOf(op)[scan->axis];
    return convert(prefixes(scan->function, termsOf(op), scan->axis, length, 1, mostLevels),
                   dtypeOf(op));
  });
  return true;
}

} // namespace tenon::linalg
