/// Convolutions with dynamic shapes, in the forms that IREE 3.14 compiles.

#include "dim/Joined.h"
#include "exporters/ByteProducts.h"
#include "exporters/patterns/Pools.h"
#include "exporters/stablehlo/Preparation.h"
#include "exporters/whole/Rewriting.h"

namespace tenon::stablehlo {
namespace {

using namespace exporters;

/// The outputs of a tile along each dynamic axis. Small tiles read their borders again, and large
/// ones reach far beyond a small image.
constexpr int64_t tileSide = 8;

/// A convolution whose input has its padding, and whose bytes are widened only to be multiplied.
struct Convolution {
  Tensor input;
  Tensor weights;
  Windows windows;
  int64_t groups;
  Dims shape;
  DType dtype;

  size_t rank() const { return windows.taps.size(); }
  /// What `tap` reads for the output at `position`, which is a batch and then spatial entries.
  Tensor read(Index position, Index tap, Dim channel) const {
    Dims index = {position.front()};
    for (size_t axis : llvm::seq(rank()))
      index.push_back(position[axis + 1] * windows.strides[axis] +
                      tap[axis] * windows.dilations[axis]);
    return input.at(joined(index, channel));
  }
};

Convolution padded(ConvolutionOp op) {
  bool isOfBytes = bytesBehind(op.getInput()) && bytesBehind(op.getWeights());
  auto factor = [&](mlir::Value x) { return tensorOf(isOfBytes ? bytesBehind(x) : x); };
  Tensor input = factor(op.getInput());
  Windows windows = windowsOf(op);
  Dims high;
  for (size_t axis : llvm::seq(windows.taps.size()))
    high.push_back(windows.high(axis, shapeOf(op.getInput())[axis + 1], shapeOf(op)[axis + 1],
                                Builder::current().facts()));
  input = pad(input, joined(Dim(0), windows.low, Dim(0)), joined(Dim(0), high, Dim(0)),
              scalar(0, input.dtype()));
  return {input, factor(op.getWeights()), windows, op.getGroups(), Dims(shapeOf(op)), dtypeOf(op)};
}

/// The image is cut into tiles of a static size, which go into the batch.
Tensor byTiles(const Convolution &op) {
  Dims counts = {op.shape.front()}, sides, spans;
  for (size_t axis : llvm::seq(op.rank())) {
    Dim size = op.shape[axis + 1];
    sides.push_back(size.constant().value_or(tileSide));
    counts.push_back(simplify(ceilDiv(size, sides.back())));
    spans.push_back((sides.back() - 1) * op.windows.strides[axis] + op.windows.span(axis));
  }
  Tensor tiles =
      generateUnchecked(joined(product(counts), spans, op.input.dim(-1)), [&](Index index) {
        Dims source = delinearize(index.front(), counts);
        // What lies beyond the image reaches only outputs that are dropped.
        for (int64_t axis : llvm::seq<int64_t>(1, std::ssize(source)))
          source[axis] =
              min(source[axis] * sides[axis - 1] * op.windows.strides[axis - 1] + index[axis],
                  op.input.dim(axis) - 1);
        return op.input.at(joined(source, index.back()));
      });
  Dims none(op.rank(), 0);
  Tensor sums = convolution(convert(tiles, op.dtype), convert(op.weights, op.dtype),
                            {op.windows.strides, op.windows.dilations, none, none}, 1);
  return generateUnchecked(op.shape, [&](Index index) {
    Dims tile = {index.front()}, inner;
    for (auto [position, side] : llvm::zip(index.drop_front(), sides)) {
      tile.push_back(floorDiv(position, side));
      inner.push_back(mod(position, side));
    }
    return sums.at(joined(linearize(tile, counts), inner, index.back()));
  });
}

/// For a depthwise one.
Tensor byTaps(const Convolution &op) {
  DType wide = accumulatorOf(op.dtype);
  Dim multiplier = simplify(floorDiv(op.shape.back(), op.groups));
  return generateUnchecked(op.shape, [&](Index index) {
    Tensor sum = foldOver(Function::Add, op.windows.taps, scalar(0, wide), [&](Index tap) {
      Tensor element = convert(op.read(index, tap, floorDiv(index.back(), multiplier)), wide);
      return element * convert(op.weights.at(joined(tap, {0, index.back()})), wide);
    });
    return convert(sum, op.dtype);
  });
}

/// Each window is a row of a matrix, and the groups are its batch.
Tensor byRows(const Convolution &op) {
  Dims window = op.weights.shape();
  Dim filters = simplify(floorDiv(window.pop_back_val(), op.groups));
  ArrayRef<Dim> positions = ArrayRef(op.shape).drop_back();
  Tensor rows =
      generateUnchecked({op.groups, product(positions), product(window)}, [&](Index index) {
        Dims tap = delinearize(index[2], window);
        return op.read(delinearize(index[1], positions), tap,
                       index[0] * window.back() + tap.back());
      });
  Tensor columns = moveAxis(reshape(op.weights, {product(window), op.groups, filters}), 1, 0);
  return reshape(moveAxis(matmul(convert(rows, op.dtype), convert(columns, op.dtype)), 0, 1),
                 op.shape);
}

} // namespace

Tensor withStaticWindows(ConvolutionOp op) {
  ArrayRef<Dim> input = shapeOf(op.getInput()), filter = shapeOf(op.getWeights());
  ArrayRef<Dim> taps = filter.drop_back(2);
  bool isPlain = op.getGroups() == 1 && taps.size() <= 3 && isStatic(taps);
  bool hasStaticImage = isStatic(input.drop_front().drop_back()) && isStatic(op.getLow()) &&
                        isStatic(shapeOf(op).drop_front().drop_back());
  if (hasStaticImage && (isPlain || (isStatic(input) && isStatic(filter))))
    return {};
  Convolution parts = padded(op);
  if (isPlain && product(taps) == 1 && parts.input.dim(-1) != 1 &&
      llvm::all_of(op.getStrides(), [](int64_t stride) { return stride == 1; }) &&
      ArrayRef(parts.input.shape()).drop_back() == shapeOf(op).drop_back())
    return matmul(convert(parts.input, parts.dtype),
                  convert(reshape(parts.weights, filter.take_back(2)), parts.dtype));
  return isPlain ? byTiles(parts) : filter[taps.size()] == 1 ? byTaps(parts) : byRows(parts);
}

} // namespace tenon::stablehlo
