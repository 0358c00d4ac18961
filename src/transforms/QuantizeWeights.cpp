#include "core/Quantization.h"
#include "core/builder/Builder.h"
#include "interpreter/Interpreter.h"
#include "interpreter/arrays/Arrays.h"
#include "transforms/PassContext.h"
#include "transforms/Passes.h"
#include "transforms/Traversal.h"
#include "transforms/Weights.h"

#include "llvm/ADT/SetVector.h"

#include <array>
#include <bit>

namespace tenon {
namespace {

/// The usual size, which costs 0.5 bits a weight for int8 and 0.75 for int4.
constexpr int64_t groupSize = 32;
/// A smaller weight takes no time to read, and is often one that a model is sensitive to.
constexpr int64_t smallestQuantized = 1 << 12;
/// Neighbouring columns are fitted together, in loops that the C++ compiler vectorises.
constexpr int64_t width = 16;

using Line = std::array<float, width>;
using Group = std::array<Line, groupSize>;

/// For magnitudes below 2^22.
float nearestInteger(float value) { return value + 0x1.8p23F - 0x1.8p23F; }

/// Scales are bf16. They are rounded first, and the codes then make up for it.
float roundedUpScale(float scale) {
  uint32_t bits = std::bit_cast<uint32_t>(std::max(scale, std::numeric_limits<float>::min()));
  return std::bit_cast<float>((bits + 0xffff) & 0xffff0000);
}

/// The values `(code - zero) * scale` that each column of a group can take.
struct Grid {
  Line scales;
  Line zeros{};
  float lowest;
  float highest;

  float codeOf(float value, int64_t column) const {
    return std::clamp(nearestInteger(value / scales[column]) + zeros[column], lowest, highest);
  }

  /// In units of `unit`, so that the squares neither overflow nor vanish.
  Line squaredErrors(const Group &group, const Line &unit) const {
    Line sums{};
    for (const Line &line : group)
      for (int64_t column = 0; column < width; ++column) {
        float stored = (codeOf(line[column], column) - zeros[column]) * scales[column];
        float error = (stored - line[column]) * unit[column];
        sums[column] += error * error;
      }
    return sums;
  }
};

Grid fit(const Group &group, int64_t bits) {
  Line least{}, greatest{};
  for (const Line &line : group)
    for (int64_t column = 0; column < width; ++column) {
      least[column] = std::min(least[column], line[column]);
      greatest[column] = std::max(greatest[column], line[column]);
    }
  if (bits == 8) {
    Grid grid{.lowest = -INT8_MAX, .highest = INT8_MAX};
    for (int64_t column = 0; column < width; ++column)
      grid.scales[column] = roundedUpScale(std::max(-least[column], greatest[column]) / INT8_MAX);
    return grid;
  }

  // Another spacing of the sixteen levels often lies closer to the values than the obvious one.
  auto spanning = [&](float steps) {
    Grid grid{.lowest = 0, .highest = 15};
    for (int64_t column = 0; column < width; ++column) {
      float scale = roundedUpScale(greatest[column] / steps - least[column] / steps);
      float middle = (greatest[column] / scale + least[column] / scale) / 2;
      grid.scales[column] = scale;
      grid.zeros[column] = std::clamp(nearestInteger(7.5F - middle), 0.0F, 15.0F);
    }
    return grid;
  };
  Grid best = spanning(15);
  Line unit;
  for (int64_t column = 0; column < width; ++column)
    unit[column] = 1 / best.scales[column];
  Line smallest = best.squaredErrors(group, unit);
  for (float steps : {14.5F, 14.75F, 15.25F, 15.5F, 15.75F, 16.0F, 16.5F}) {
    Grid grid = spanning(steps);
    Line errors = grid.squaredErrors(group, unit);
    for (int64_t column = 0; column < width; ++column)
      if (errors[column] < smallest[column]) {
        smallest[column] = errors[column];
        best.scales[column] = grid.scales[column];
        best.zeros[column] = grid.zeros[column];
      }
  }
  return best;
}

/// Builds the `tn.dequantize` that is nearest to `values`, or nothing if one is not finite.
Tensor quantize(const Array &values, int64_t bits) {
  int64_t depth = values.shape()[0];
  int64_t columns = values.shape()[1];
  Sizes groupShape = {llvm::divideCeilSigned(depth, groupSize), columns};
  Array codes = Array::zeros(bits == 8 ? DType::I8 : DType::U8, values.shape());
  Array zeros = Array::zeros(DType::U8, groupShape);
  Array scales = Array::zeros(DType::F32, groupShape);
  for (int64_t top = 0; top < depth; top += groupSize)
    for (int64_t left = 0; left < columns; left += width) {
      int64_t height = std::min(groupSize, depth - top);
      int64_t across = std::min(width, columns - left);
      Group group{};
      for (int64_t row : llvm::seq(height)) {
        std::memcpy(group[row].data(),
                    values.data() + ((top + row) * columns + left) * sizeof(float),
                    across * sizeof(float));
        if (!llvm::all_of(group[row], [](float value) { return std::isfinite(value); }))
          return {};
      }
      Grid grid = fit(group, bits);
      for (int64_t column : llvm::seq(across)) {
        int64_t place = top / groupSize * columns + left + column;
        scales.set(place, grid.scales[column]);
        zeros.set(place, static_cast<uint8_t>(grid.zeros[column]));
      }
      for (int64_t row : llvm::seq(height))
        for (int64_t column : llvm::seq(across))
          codes.set((top + row) * columns + left + column,
                    static_cast<int8_t>(grid.codeOf(group[row][column], column)));
    }
  Tensor zero = bits == 8 ? scalar(0, DType::I8) : constant(zeros);
  return dequantizeBytes(constant(codes), {constant(scales), zero, {groupSize, 1}, bits});
}

} // namespace

void quantizeWeights(mlir::func::FuncOp function, const PassContext &context) {
  int64_t wanted = llvm::to_underlying(context.options.weightBits);
  if (wanted == 0)
    return;
  llvm::SetVector<mlir::Value> weights;
  for (mlir::Operation *op : tensorOpsOf(function))
    if (auto multiplication = dyn_cast<MatmulOp>(op)) {
      mlir::Value weight = wholeOf(multiplication.getRight());
      if (isStoredWeight(weight) && accumulatorOf(dtypeOf(weight)) == DType::F32 &&
          shapeOf(weight).size() == 2 && shapeOf(weight)[0].offset() >= groupSize &&
          product(shapeOf(weight)).offset() > smallestQuantized)
        weights.insert(weight);
    }

  Builder builder(function, evaluateOp);
  for (mlir::Value weight : weights) {
    // Errors in an embedding reach every layer, and four bits cost a small model dearly there.
    int64_t bits = llvm::any_of(weight.getUsers(), llvm::IsaPred<GatherOp>) ? 8 : wanted;
    if (std::optional<QuantizedMatrix> given = quantizedMatrixOf(weight);
        given && given->bits <= bits)
      continue;
    // Outside any branch, so that it is defined for every user.
    builder.moveBefore(&function.front().front());
    if (Tensor rounded = quantize(arrays::convert(evaluateWeight(weight), DType::F32), bits))
      weight.replaceAllUsesWith(valueOf(convert(rounded, dtypeOf(weight))));
  }
  removeDeadOps(function);
}

} // namespace tenon
