/// Reading images on a grid, and by blocks.

#include "frontend/aten/Rules.h"
#include "frontend/aten/memory/Views.h"
#include "frontend/ops/Convolution.h"
#include "frontend/ops/GridSample.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

namespace tenon::aten {
namespace {

Tensor sampleGrid(const Call &call) {
  using enum Sampling::Filter;
  bool alignsCorners = call.flag(4);
  const Sampling::Filter filters[] = {Linear, Nearest, Cubic};
  const Outside outsides[] = {Outside::Zeros, Outside::Border,
                              alignsCorners ? Outside::ReflectAtCentre : Outside::ReflectAtSide};
  for (size_t position : {2, 3})
    check(call.integer(position) >= 0 && call.integer(position) < 3, "there is no mode {0}",
          call.integer(position));
  return sampleOnGrid(call[0], call[1], filters[call.integer(2)], outsides[call.integer(3)],
                      alignsCorners);
}

Tensor gridOfMatrices(const Call &call) {
  // PyTorch puts the one point of an axis of size 1 in the middle.
  Dims shape = call.dims(1);
  check(shape.size() == 4 || shape.size() == 5, "its size must have 4 or 5 entries");
  Tensor theta = call.ranked(0, 3);
  Dims counts{1};
  llvm::append_range(counts, llvm::map_range(llvm::drop_begin(shape, 2),
                                             [](Dim size) { return indicate(ne(size, 1)); }));
  theta = theta * convert(flip(fromDims(counts), 0), theta.dtype());
  return affineGrid(theta, shape, call.flag(2));
}

/// From the arguments `block, dilation, padding, stride`, the first of which is at `first`.
Window windowAt(const Call &call, size_t first) {
  Dims padding = dimsOf(call.integers(first + 2, 2));
  Window window{call.integers(first + 3, 2), call.integers(first + 1, 2), padding, padding};
  Sizes block = call.integers(first, 2);
  for (int64_t step : llvm::concat<int64_t>(block, window.strides, window.dilations))
    check(step >= 1 && step <= INT32_MAX, "blocks, strides and dilations must be positive");
  return window;
}

Tensor blocksOfImage(const Call &call) {
  Tensor x = call[0];
  check(x.rank() == 3 || x.rank() == 4, "its input must have rank 3 or 4");
  Window window = windowAt(call, 1);
  Sizes block = call.integers(1, 2);
  int64_t rows = x.rank() - 2;
  Dims amounts = joined(Dims(rows, 0), window.low);
  Alias blocks = Value(pad(x, amounts, amounts, scalar(0, x.dtype()))).alias();
  for (int64_t axis : {0, 1}) {
    int64_t dilation = window.dilations[axis];
    blocks = unfolded(blocks, rows + axis, (block[axis] - 1) * dilation + 1, window.strides[axis]);
    blocks = sliced(blocks, -1, 0, block[axis], dilation);
  }
  // From [channels, rows, columns, block...] to [channels * block, places].
  x = moveAxis(mergeAxes(mergeAxes(blocks.read(), rows + 2, rows + 4), rows, rows + 2), -1, -2);
  return mergeAxes(x, rows - 1, rows + 1);
}

Tensor imageOfBlocks(const Call &call) {
  Tensor x = call[0];
  check(x.rank() == 2 || x.rank() == 3, "its input must have rank 2 or 3");
  check(call.dims(1).size() == 2, "the image must have two sizes");
  Tensor image = overlapBlocks(x.rank() == 3 ? x : unsqueeze(x, 0), call.dims(1),
                               dimsOf(call.integers(2, 2)), windowAt(call, 2));
  return x.rank() == 3 ? image : squeeze(image, 0);
}

} // namespace

void addSamplingRules(Rules &rules) {
  rules.add("grid_sampler grid_sampler_2d grid_sampler_3d", Strides::Contiguous, sampleGrid);
  rules.add("affine_grid_generator", Strides::Contiguous, gridOfMatrices);
  rules.add("im2col", Strides::Contiguous, blocksOfImage);
  rules.add("col2im", Strides::Contiguous, imageOfBlocks);
}

} // namespace tenon::aten
