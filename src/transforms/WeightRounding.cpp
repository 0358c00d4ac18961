#include "transforms/WeightRounding.h"

#include "core/Quantization.h"
#include "interpreter/arrays/Arrays.h"
#include "support/Spill.h"

#include <array>
#include <bit>

namespace tenon {
namespace {

/// Bytes get a scale, for 0.5 bits a weight. Fewer bits get a zero point too, for 0.375: halving
/// their groups would gain less than the same room does in wider codes.
int64_t groupSizeOf(int64_t bits) { return bits == 8 ? 32 : 64; }

/// Neighbouring columns are fitted together, in loops that the C++ compiler vectorises.
constexpr int64_t width = 16;

using Lanes = std::array<float, width>;
using Group = ArrayRef<Lanes>;

/// For magnitudes below 2^22.
float nearestInteger(float value) { return value + 0x1.8p23F - 0x1.8p23F; }

/// Scales are bf16. They are rounded first, and the codes then make up for it.
float roundedUpScale(float scale) {
  uint32_t bits = std::bit_cast<uint32_t>(std::max(scale, std::numeric_limits<float>::min()));
  return std::bit_cast<float>((bits + 0xffff) & 0xffff0000);
}

/// The values `(code - zero) * scale` that each column of a group can take.
struct Grid {
  Lanes scales;
  Lanes zeros{};
  float lowest;
  float highest;

  float codeOf(float value, int64_t column) const {
    return std::clamp(nearestInteger(value / scales[column]) + zeros[column], lowest, highest);
  }

  /// In units of `unit`, so that the squares neither overflow nor vanish.
  Lanes squaredErrors(Group group, const Lanes &unit) const {
    Lanes sums{};
    for (const Lanes &line : group)
      for (int64_t column = 0; column < width; ++column) {
        float stored = (codeOf(line[column], column) - zeros[column]) * scales[column];
        float error = (stored - line[column]) * unit[column];
        sums[column] += error * error;
      }
    return sums;
  }
};

Grid fit(Group group, int64_t bits) {
  Lanes least{}, greatest{};
  for (const Lanes &line : group)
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

  // Another spacing of the levels often lies closer to the values than the obvious one.
  auto top = static_cast<float>((1 << bits) - 1);
  auto spanning = [&](float steps) {
    Grid grid{.lowest = 0, .highest = top};
    for (int64_t column = 0; column < width; ++column) {
      float scale = roundedUpScale(greatest[column] / steps - least[column] / steps);
      float middle = (greatest[column] / scale + least[column] / scale) / 2;
      grid.scales[column] = scale;
      grid.zeros[column] = std::clamp(nearestInteger(top / 2 - middle), 0.0F, top);
    }
    return grid;
  };
  Grid best = spanning(top);
  Lanes unit;
  for (int64_t column = 0; column < width; ++column)
    unit[column] = 1 / best.scales[column];
  Lanes smallest = best.squaredErrors(group, unit);
  for (float more : {-0.5F, -0.25F, 0.25F, 0.5F, 0.75F, 1.0F, 1.5F}) {
    Grid grid = spanning(top + more);
    Lanes errors = grid.squaredErrors(group, unit);
    for (int64_t column = 0; column < width; ++column)
      if (errors[column] < smallest[column]) {
        smallest[column] = errors[column];
        best.scales[column] = grid.scales[column];
        best.zeros[column] = grid.zeros[column];
      }
  }
  return best;
}

} // namespace

Array balancingFactorsOf(const Array &values) {
  // More rounds change little.
  constexpr int rounds = 3;
  // Rows of zeros have no size to go by.
  constexpr double largestFactor = 16;
  int64_t depth = values.shape()[0], columns = values.shape()[1];
  // The inverse mean squares, each under the others.
  std::vector<double> ofRows(depth, 1), ofColumns(columns);
  auto square = [&](int64_t row, int64_t column) {
    double value = values.get<float>(row * columns + column);
    return value * value;
  };
  auto inverse = [](double sum) { return sum > 0 ? 1 / sum : 0; };
  for (int round = 0; round < rounds; ++round) {
    llvm::fill(ofColumns, 0);
    for (int64_t row : llvm::seq(depth))
      for (int64_t column = 0; column < columns; ++column)
        ofColumns[column] += square(row, column) * ofRows[row];
    for (double &sum : ofColumns)
      sum = inverse(sum / static_cast<double>(depth));
    for (int64_t row : llvm::seq(depth)) {
      double sum = 0;
      for (int64_t column = 0; column < columns; ++column)
        sum += square(row, column) * ofColumns[column];
      ofRows[row] = inverse(sum / static_cast<double>(columns));
    }
  }
  for (double &factor : ofRows)
    factor = factor > 0 ? std::clamp(1 / std::sqrt(factor), 1 / largestFactor, largestFactor) : 1;
  return Array::ofReals(DType::F32, depth, ofRows);
}

Tensor roundWeight(const Array &values, int64_t bits, const std::optional<Array> &factors) {
  int64_t depth = values.shape()[0], columns = values.shape()[1];
  int64_t groupSize = groupSizeOf(bits);
  Sizes groupShape = {llvm::divideCeilSigned(depth, groupSize), columns};
  Array codes = Array::zeros(bits == 8 ? DType::I8 : DType::U8, values.shape());
  Array zeros = Array::zeros(DType::U8, groupShape);
  Array scales = Array::zeros(DType::F32, groupShape);
  std::vector<Lanes> group;
  for (int64_t top = 0; top < depth; top += groupSize)
    for (int64_t left = 0; left < columns; left += width) {
      int64_t across = std::min(width, columns - left);
      group.assign(std::min(groupSize, depth - top), Lanes{});
      for (auto [row, line] : llvm::zip(llvm::seq(top, depth), group)) {
        std::memcpy(line.data(), values.data() + (row * columns + left) * sizeof(float),
                    across * sizeof(float));
        if (factors)
          for (float &value : line)
            value /= factors->get<float>(row);
        if (!llvm::all_of(line, [](float value) { return std::isfinite(value); }))
          return {};
      }
      Grid grid = fit(group, bits);
      for (int64_t column : llvm::seq(across)) {
        int64_t place = top / groupSize * columns + left + column;
        scales.set(place, grid.scales[column]);
        zeros.set(place, static_cast<uint8_t>(grid.zeros[column]));
      }
      for (auto [row, line] : llvm::zip(llvm::seq(top, depth), group))
        for (int64_t column : llvm::seq(across))
          codes.set(row * columns + left + column,
                    static_cast<int8_t>(grid.codeOf(line[column], column)));
    }
  Tensor zero = bits == 8 ? scalar(0, DType::I8) : constant(spill(zeros));
  return dequantizeBytes(constant(spill(codes)),
                         {constant(spill(scales)), zero, {groupSize, 1}, bits});
}

} // namespace tenon
