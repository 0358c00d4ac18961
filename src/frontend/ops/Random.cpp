#include "frontend/ops/Random.h"

#include "frontend/ops/Arithmetic.h"
#include "frontend/ops/Shapes.h"
#include "frontend/ops/Slicing.h"

#include <numbers>

namespace tenon {
namespace {

/// The first `count` outputs of the Mersenne Twister MT19937.
Tensor twister(Dim count, Tensor seed) {
  constexpr int64_t stateSize = 624;
  constexpr int64_t middle = 397;
  Tensor words = broadcastTo(seed, count + stateSize);
  words = update(words, Dim(stateSize - 1), {}, [](Tensor state, Index index) -> Write {
    Tensor word = state.at(index);
    return {{index[0] + 1},
            (word ^ shiftRight(word, 30)) * 1812433253 + fromDim(index[0] + 1, DType::U32)};
  });
  words = update(words, count, {}, [](Tensor state, Index index) -> Write {
    Tensor mixed = (state.at(index) & 0x80000000) | (state.at(index[0] + 1) & 0x7fffffff);
    return {{index[0] + stateSize},
            state.at(index[0] + middle) ^ shiftRight(mixed, 1) ^ ((mixed & 1) * 0x9908b0df)};
  });
  Tensor x = slice(words, 0, stateSize, count);
  x = x ^ shiftRight(x, 11);
  x = x ^ (shiftLeft(x, 7) & 0x9d2c5680);
  x = x ^ (shiftLeft(x, 15) & 0xefc60000);
  return x ^ shiftRight(x, 18);
}

} // namespace

Tensor randomUniform(ArrayRef<Dim> shape, Tensor seed) {
  for (Dim size : shape)
    require(ge(size, 0), "the shape {} has a negative size", shape);
  Dim count = product(shape);
  Tensor words = twister(2 * count, seed);
  Tensor high = convert(shiftRight(slice(words, 0, 0, count, 2), 5), DType::F64);
  Tensor low = convert(shiftRight(slice(words, 0, 1, count, 2), 6), DType::F64);
  return reshape((high * 0x1p26 + low) * 0x1p-53, shape);
}

// The Box-Muller transform.
Tensor randomNormal(ArrayRef<Dim> shape, Tensor seed) {
  Tensor pairs = randomUniform(joined(Dim(2), shape), seed);
  return sqrt(-2 * log(1 - pick(pairs, 0, 0))) * cos(pick(pairs, 0, 1) * (2 * std::numbers::pi));
}

} // namespace tenon
