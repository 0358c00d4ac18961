#include "dim/Joined.h"
#include "exporters/tosa/preparation/Expansions.h"
#include "exporters/whole/Lanes.h"

namespace tenon::tosa {

Tensor integerProduct(Tensor x, ArrayRef<int64_t> axes) {
  for (int64_t axis : axes) {
    Dim length = x.dim(axis);
    if (!length.constant()) {
      Dims shape = x.shape();
      shape[axis] = 1;
      auto step = [&](ArrayRef<Tensor> state) -> Tensors {
        Tensor next = state[1] + 1;
        return {next < fromDim(length), next, state[2] * gather(x, unsqueeze(state[1], 0), axis)};
      };
      x = whileLoop({holds(gt(length, 0)), fromDim(0), full(shape, 1, x.dtype())}, step)[2];
      continue;
    }
    for (int64_t count = length.offset(); count > 1; count -= count / 2) {
      int64_t half = count / 2;
      Tensor pairs = slice(x, axis, 0, half) * slice(x, axis, half, half);
      x = concat({pairs, slice(x, axis, 2 * half, count % 2)}, axis);
    }
  }
  return x;
}

Tensor patchesOf(Tensor x, const exporters::Windows &windows, ArrayRef<Dim> shape, Tensor fill) {
  for (int64_t axis = std::ssize(windows.taps); axis > 0; --axis) {
    Dim taps = windows.taps[axis - 1], size = x.dim(axis);
    Tensor places = unsqueeze(iota(shape[axis]) * windows.strides[axis - 1], 1) +
                    (iota(taps) * windows.dilations[axis - 1] - fromDim(windows.low[axis - 1]));
    Dims aligned = joined(places.shape(), Dims(x.rank() - axis - 1, 1));
    if (size == 0) {
      Dims all = x.shape();
      all[axis] = taps;
      all.insert(all.begin() + axis, shape[axis]);
      x = broadcastTo(fill, all);
      continue;
    }
    Tensor inside = exporters::clampedTo(places, size);
    x = where(reshape(equal(places, inside), aligned), gather(x, inside, axis), fill);
  }
  return x;
}

std::pair<Tensor, Tensor> asMatrices(Tensor patches, Tensor weights, int64_t groups) {
  int64_t rank = weights.rank() - 2;
  Dim channels = weights.dim(-2), depth = product(ArrayRef(weights.shape()).drop_back());
  patches = reshape(patches, joined(ArrayRef(patches.shape()).drop_back(), {groups, channels}));
  Axes order = {2 * rank + 1, 0};
  Dim positions = patches.dim(0);
  for (int64_t axis : llvm::seq(rank)) {
    order.push_back(2 * axis + 1);
    positions = positions * patches.dim(2 * axis + 1);
  }
  for (int64_t axis : llvm::seq(rank + 1))
    order.push_back(2 * axis + 2);
  Dim filters = simplify(floorDiv(weights.dim(-1), groups));
  return {reshape(transpose(patches, order), {groups, positions, depth}),
          moveAxis(reshape(weights, {depth, groups, filters}), 1, 0)};
}

} // namespace tenon::tosa
